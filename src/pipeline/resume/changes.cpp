#include "pipeline/resume/changes.hpp"

namespace wds::detail {

bool in_lockstep(const Facts& facts, const Changes* changes) {
  return facts.in_lockstep() && (changes == nullptr || !changes->streams_are_unequal);
}

// There is one for each stream, so it has the short form of an array.
void to_json(nlohmann::json& saved, const Point& point) { saved = {point.pass, point.part, point.position}; }
void from_json(const nlohmann::json& saved, Point& point) { point = {saved.at(0), saved.at(1), saved.at(2)}; }

void to_json(nlohmann::json& saved, const Tally& tally) { saved = {tally.least, tally.most, tally.total}; }
void from_json(const nlohmann::json& saved, Tally& tally) { tally = {saved.at(0), saved.at(1), saved.at(2)}; }

// Its samples are given by how many are left out, how many are taken, how many are left out, and so on.
void to_json(nlohmann::json& saved, const Piece& piece) {
  std::vector<std::uint64_t> runs;
  std::uint64_t last = 0;
  for (const auto& [begin, end] : piece.samples.ranges())
    runs.insert(runs.end(), {begin - std::exchange(last, end), end - begin});
  saved = {piece.shard, runs, piece.padding, piece.is_surplus};
}

void from_json(const nlohmann::json& saved, Piece& piece) {
  piece = {saved.at(0), {}, saved.at(2), saved.at(3)};
  const auto runs = saved.at(1).get<std::vector<std::uint64_t>>();
  for (std::uint64_t i = 1, end = 0; i < runs.size(); i += 2) {
    const std::uint64_t begin = end + std::min(runs[i - 1], never - end);
    end = begin + std::min(runs[i], never - begin);
    piece.samples.add(begin, end);
  }
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Restart, number, epoch, steps, pieces, tallies)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StageChange, before, points)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ShardChange, runs, pass_of, pass)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Change, epoch, stages, sources, fixed_world_size_reason)

void to_json(nlohmann::json& saved, const Outline& outline) {
  saved = {{"pipeline", outline.pipeline}, {"sources", outline.sources}};
}

void from_json(const nlohmann::json& saved, Outline& outline) {
  saved.at("pipeline").get_to(outline.pipeline);
  saved.at("sources").get_to(outline.sources);
}

void to_json(nlohmann::json& saved, const Changes& changes) {
  saved = {{"list", changes.list}, {"retired", changes.retired}};
  if (changes.streams_are_unequal) saved["unequal_streams"] = true;
  if (changes.restart) saved["restart"] = *changes.restart;
}

void from_json(const nlohmann::json& saved, Changes& changes) {
  saved.at("list").get_to(changes.list);
  saved.at("retired").get_to(changes.retired);
  changes.streams_are_unequal = saved.value("unequal_streams", false);
  if (saved.contains("restart")) changes.restart = saved["restart"].get<Restart>();
}

}  // namespace wds::detail
