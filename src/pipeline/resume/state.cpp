// The loader's state as JSON. docs/formats.md describes it.

#include "pipeline/resume/state.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SkipCounts, samples, shards, by_stage, samples_in_shards)
}

namespace wds::detail {
namespace {

using nlohmann::json;

constexpr std::uint64_t state_version = 2;

std::uint64_t whole_number(const json& state, const char* name) {
  const json& number = state.at(name);
  if (!number.is_number_integer() || (!number.is_number_unsigned() && number < 0)) {
    throw DataError(
        cat("\"", name, "\" in the loader state is not a whole number; use the file as it was saved"));
  }
  return number.get<std::uint64_t>();
}

const LogSpec* stage_named(const std::string& name, const Program& program) {
  for (const Node& node : program.nodes) {
    for (const LogSpec* stage : {&node.counts, &node.labels, &node.progress, &node.parts}) {
      if (!name.empty() && name == stage->name) return stage;
    }
  }
  const bool is_of_named_source = name.find('/') != std::string::npos;
  return is_of_named_source ? &program.retired_logs.try_emplace(name, LogSpec{name}).first->second : nullptr;
}

std::optional<LogId> log_id_of(const json& entry, const Program& program) {
  const LogSpec* stage = stage_named(entry.at("stage"), program);
  if (stage == nullptr) return std::nullopt;
  return LogId{stage, static_cast<unsigned>(whole_number(entry, "stream")), whole_number(entry, "pass"),
               entry.contains("part") ? whole_number(entry, "part") : 0};
}

/// A landmark of version 1 is an output's number, followed by numbers whose meaning depends on the stage.
void add_landmark(std::vector<std::uint64_t> mark, const LogSpec& stage, CheckpointLog& log) {
  const bool is_packed = stage.name.starts_with("packed");
  if (mark.size() < (stage.counts_shards ? 5U : is_packed ? 3U : 2U))
    throw DataError("a landmark in the loader state is cut short; use the file as it was saved");
  const std::uint64_t output = mark[0];
  const std::uint64_t input = mark[1];
  if (stage.counts_shards) {
    const std::uint64_t sample_in_shard = mark[2];
    // A piece of the even split may begin inside a shard, but those are counted and need no boundary.
    if (!stage.splits_shards && sample_in_shard <= output)
      log.add_migrated({input, output - sample_in_shard});
    mark.push_back(0);  // The shard's size is unknown.
  } else if (is_packed) {
    const std::uint64_t tokens_in_earlier_rows = mark[2];
    return log.add_migrated({input, output * stage.outputs_per_item - tokens_in_earlier_rows});
  } else if (!stage.name.starts_with("mix") && !stage.name.starts_with("bucketed")) {
    return log.add_migrated({input, output});
  }
  log.add(Checkpoint{output, {mark.begin() + 1, mark.end()}}, {});
}

Logs logs_from_landmarks(const json& state, const Program& program) {
  // Version 1 numbered a repeat anew when a split came after it, so those names cannot be matched.
  const auto pipeline = state.at("pipeline").get<std::string>();
  const std::size_t repeat = pipeline.find("repeat");
  const bool renumbered =
      repeat != std::string::npos && pipeline.find("split_by", repeat) != std::string::npos;
  Logs logs;
  for (const json& entry : state.at("landmarks")) {
    const std::optional<LogId> id = log_id_of(entry, program);
    if (!id || (renumbered && id->stage->name.starts_with("repeat"))) continue;
    CheckpointLog& log = logs.by_id[*id];
    log.migrated = true;
    for (const json& mark : entry.at("marks")) add_landmark(mark, *id->stage, log);
  }
  return logs;
}

State state_from_json(const json& saved, const Program& program) {
  if (!saved.is_object() || !saved.contains("wds_state_version"))
    throw DataError("this is not a loader state; pass what the loader or --save-state has saved");
  const std::uint64_t version = whole_number(saved, "wds_state_version");
  if (version < 1 || version > state_version) {
    throw DataError(cat("the loader state has version ", version, ", and this release reads 1 to ",
                        state_version, "; upgrade libwds"));
  }
  const json& shards = saved.at("shards");
  const auto numbers = [&](const char* name) { return shards.value(name, std::vector<std::uint64_t>()); };
  State state{{saved.at("seed"),
               {shards.at("names"), shards.value("places", ""), shards.at("counts"), shards.at("sizes"),
                shards.at("contents"), shards.value("sources", std::vector<std::string>()),
                numbers("each_count"), numbers("each_size"), numbers("damaged")},
               saved.at("pipeline"),
               saved.at("rigid"),
               saved.at("skips"),
               whole_number(saved, "rank"),
               std::max<std::uint64_t>(1, whole_number(saved, "world_size"))},
              {{.epoch = whole_number(saved, "epoch"),
                .items = whole_number(saved, "position"),
                .finished = saved.at("finished")}}};
  EpochProgress& progress = state.progress;
  progress.logs_are_complete = saved.value("logs_complete", false);
  progress.rows_move = saved.value("rows_move", false);
  if (version == 1) {
    progress.migrated_logs = logs_from_landmarks(saved, program);
    return state;
  }
  progress.position.gaps = whole_number(saved, "gaps");
  progress.skipped = saved.at("skipped");
  state.job.outline = saved.value("outline", Outline());
  if (saved.contains("changes"))
    progress.changes = std::make_shared<const Changes>(saved["changes"].get<Changes>());
  if (saved.contains("partial_round"))
    progress.partial_round = {whole_number(saved["partial_round"], "number"),
                              saved["partial_round"].at("streams")};
  for (const json& entry : saved.at("logs")) {
    CheckpointLog log = CheckpointLog::from_json(entry);
    Logs& logs = log.migrated ? progress.migrated_logs : progress.logs;
    if (const std::optional<LogId> id = log_id_of(entry, program)) logs.by_id[*id] = std::move(log);
  }
  return state;
}

}  // namespace

json state_to_json(const JobIdentity& job, const EpochProgress& progress) {
  // The logs are sorted by name, so that equal states are equal text.
  std::map<std::tuple<std::string, unsigned, std::uint64_t, std::uint64_t>, json> by_name;
  for (const Logs* logs : {&progress.logs, &progress.migrated_logs}) {
    for (const auto& [id, log] : logs->by_id) {
      json& entry = by_name[{id.stage->name, id.stream, id.pass, id.part}];
      entry = log.to_json();
      entry.update({{"stage", id.stage->name}, {"stream", id.stream}, {"pass", id.pass}});
      if (id.part > 0) entry["part"] = id.part;
    }
  }
  json logs = json::array();
  for (auto& [name, entry] : by_name) logs.push_back(std::move(entry));
  const ShardIdentity& shards = job.shards;
  json saved{{"wds_state_version", state_version},
             {"seed", job.seed},
             {"shards",
              {{"names", shards.names},
               {"places", shards.places},
               {"counts", shards.counts},
               {"sizes", shards.sizes},
               {"contents", shards.contents},
               {"sources", shards.sources},
               {"each_count", shards.each_count},
               {"each_size", shards.each_size},
               {"damaged", shards.damaged}}},
             {"pipeline", job.pipeline},
             {"rigid", job.fixed_world_size_reason},
             {"skips", job.skips},
             {"rank", job.rank},
             {"world_size", job.world_size},
             {"epoch", progress.position.epoch},
             {"position", progress.position.items},
             {"gaps", progress.position.gaps},
             {"finished", progress.position.finished},
             {"skipped", progress.skipped},
             {"outline", job.outline},
             {"logs_complete", progress.logs_are_complete},
             {"rows_move", progress.rows_move},
             {"logs", std::move(logs)}};
  if (const PartialRound& round = progress.partial_round; !round.streams.empty())
    saved["partial_round"] = {{"number", round.number}, {"streams", round.streams}};
  if (!progress.changes) return saved;
  saved["changes"] = *progress.changes;
  for (const Change& change : progress.changes->list) {
    if (!change.fixed_world_size_reason.empty()) saved["rigid"] = change.fixed_world_size_reason;
  }
  return saved;
}

std::vector<State> states_from_json(const json& saved, const Program& program) {
  std::vector<State> states;
  try {
    if (!saved.is_array()) states.push_back(state_from_json(saved, program));
    for (std::size_t i = 0; saved.is_array() && i < saved.size(); ++i)
      states.push_back(state_from_json(saved[i], program));
  } catch (const json::exception& error) {
    throw DataError(
        cat("the loader state is damaged (", printable(error.what()), "); use the file as it was saved"));
  }
  if (states.empty()) throw UsageError("cannot resume: no state was given; pass at least one");
  return states;
}

}  // namespace wds::detail
