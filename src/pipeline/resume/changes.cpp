#include "pipeline/resume/changes.hpp"

#include <nlohmann/json.hpp>

#include "pipeline/plan/check.hpp"

namespace wds::detail {

bool in_lockstep(const Facts& facts, const Changes* changes) {
  return facts.in_lockstep() && (changes == nullptr || !changes->streams_are_unequal);
}

// There is one for each stream, so it has the short form of an array.
void to_json(nlohmann::json& saved, const Point& point) { saved = {point.pass, point.part, point.position}; }
void from_json(const nlohmann::json& saved, Point& point) { point = {saved.at(0), saved.at(1), saved.at(2)}; }

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Settings, number, names, weights)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SourceOutline, names, places, counts, sizes, contents, listing)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StageChange, before, points)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ShardChange, runs, pass_of, pass)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Change, epoch, stages, sources, fixed_world_size_reason)

void to_json(nlohmann::json& saved, const Outline& outline) {
  saved = {{"chains", outline.chains}, {"stages", outline.stages}, {"sources", outline.sources}};
}

void from_json(const nlohmann::json& saved, Outline& outline) {
  saved.at("chains").get_to(outline.chains);
  saved.at("stages").get_to(outline.stages);
  saved.at("sources").get_to(outline.sources);
}

void to_json(nlohmann::json& saved, const Changes& changes) {
  saved = {{"list", changes.list}, {"retired", changes.retired}};
  if (changes.streams_are_unequal) saved["unequal_streams"] = true;
}

void from_json(const nlohmann::json& saved, Changes& changes) {
  saved.at("list").get_to(changes.list);
  saved.at("retired").get_to(changes.retired);
  changes.streams_are_unequal = saved.value("unequal_streams", false);
}

}  // namespace wds::detail
