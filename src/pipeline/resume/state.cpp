// The loader's state as JSON. docs/formats.md describes it.

#include "pipeline/resume/state.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "pipeline/resume/upgrade.hpp"
#include "wds/core/error.hpp"

namespace wds {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SkipCounts, samples, shards, by_stage, samples_in_shards)
}

namespace wds::detail {
namespace {

using nlohmann::json;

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

/// Runs `read`, and reports what it finds amiss in the JSON as damage.
template <class Read>
auto reading_state(Read read) try {
  return read();
} catch (const json::exception& error) {
  throw DataError(
      cat("the loader state is damaged (", printable(error.what()), "); use the file as it was saved"));
}

[[noreturn]] void fail_on_other_value(const json& given) {
  if (given.is_string())
    throw DataError("this is not a loader state, but a text; load the file or parse the JSON first");
  std::vector<std::string> keys;
  for (auto own = given.begin(); given.is_object() && own != given.end() && keys.size() < 5; ++own)
    keys.push_back(quote(own.key()));
  throw DataError(cat("this is not a loader state",
                      keys.empty() ? "" : ", but has keys such as " + join(keys),
                      "; pass just what the loader or --save-state has saved"));
}

State state_from_json(const json& saved, const Program& program) {
  State state{{saved.at("seed"), saved.at("shards"), saved.at("rigid"), saved.at("skips"),
               whole_number(saved, "rank"), std::max<std::uint64_t>(1, whole_number(saved, "world_size")),
               saved.get<Outline>()},
              {{.epoch = whole_number(saved, "epoch"),
                .items = whole_number(saved, "position"),
                .finished = saved.at("finished")}}};
  EpochProgress& progress = state.progress;
  progress.logs_are_complete = saved.at("logs_complete");
  progress.rows_move = saved.at("rows_move");
  progress.position.gaps = whole_number(saved, "gaps");
  progress.skipped = saved.at("skipped");
  if (saved.contains("changes"))
    progress.changes = std::make_shared<const Changes>(saved["changes"].get<Changes>());
  if (saved.contains("changed_in")) progress.changed_in = whole_number(saved, "changed_in");
  progress.repeated = saved.value("repeated", std::set<std::uint64_t>());
  for (const json& entry : saved.at("logs")) {
    if (const std::optional<LogId> id = log_id_of(entry, program))
      progress.logs.by_id[*id] = CheckpointLog::from_json(entry);
  }
  return state;
}

}  // namespace

json state_to_json(const JobIdentity& job, const EpochProgress& progress) {
  // The logs are sorted by name, so that equal states are equal text.
  std::map<std::tuple<std::string, unsigned, std::uint64_t, std::uint64_t>, json> by_name;
  for (const auto& [id, log] : progress.logs.by_id) {
    json& entry = by_name[{id.stage->name, id.stream, id.pass, id.part}];
    entry = log.to_json();
    entry.update({{"stage", id.stage->name}, {"stream", id.stream}, {"pass", id.pass}});
    if (id.part > 0) entry["part"] = id.part;
  }
  json logs = json::array();
  for (auto& [name, entry] : by_name) logs.push_back(std::move(entry));
  json saved{{"wds_state_version", state_version},
             {"seed", job.seed},
             {"shards", job.shards},
             {"rigid", job.fixed_world_size_reason},
             {"skips", job.skips},
             {"rank", job.rank},
             {"world_size", job.world_size},
             {"epoch", progress.position.epoch},
             {"position", progress.position.items},
             {"gaps", progress.position.gaps},
             {"finished", progress.position.finished},
             {"skipped", progress.skipped},
             {"logs_complete", progress.logs_are_complete},
             {"rows_move", progress.rows_move},
             {"logs", std::move(logs)}};
  saved.update(job.outline);
  if (!progress.repeated.empty()) saved["repeated"] = progress.repeated;
  if (progress.changed_in) saved["changed_in"] = *progress.changed_in;
  if (!progress.changes) return saved;
  saved["changes"] = *progress.changes;
  for (const Change& change : progress.changes->list) {
    if (!change.fixed_world_size_reason.empty()) saved["rigid"] = change.fixed_world_size_reason;
  }
  return saved;
}

json newest_states(const json& saved) {
  json states = saved.is_array() ? saved : json::array({saved});
  if (states.empty()) refuse_state("no state was given; pass at least one");
  for (json& state : states) {
    if (!state.is_object() || !state.contains("wds_state_version")) fail_on_other_value(state);
    const std::uint64_t version = whole_number(state, "wds_state_version");
    if (version < 1 || version > state_version) {
      throw DataError(cat("the loader state has version ", version, ", and this release reads 1 to ",
                          state_version, "; upgrade libwds"));
    }
    reading_state([&] {
      if (version < state_version) state = upgraded(std::move(state));
      return whole_number(state, "world_size");
    });
  }
  return states;
}

std::vector<State> states_from_json(const json& states, const Program& program) {
  const auto job_of = [](const State& own) {
    return std::tie(own.job.seed, own.job.world_size, own.job.outline.pipeline);
  };
  const auto step_of = [](const State& own) {
    return std::tie(own.progress.position.epoch, own.progress.position.items);
  };
  std::map<std::uint64_t, State> by_rank;
  for (const json& saved : states) {
    State state = reading_state([&] { return state_from_json(saved, program); });
    const auto known = by_rank.find(state.job.rank);
    if (state.job.rank >= state.job.world_size ||
        (!by_rank.empty() && (job_of(by_rank.begin()->second) != job_of(state) ||
                              !state.job.shards.agrees_on("names", by_rank.begin()->second.job.shards))) ||
        (known != by_rank.end() && step_of(known->second) != step_of(state)))
      refuse_state("the states are of different jobs or steps; pass those of one checkpoint");
    if (known == by_rank.end()) by_rank.emplace(state.job.rank, std::move(state));
  }
  std::vector<State> result;
  result.reserve(by_rank.size());
  for (auto& [rank, state] : by_rank) result.push_back(std::move(state));
  return result;
}

void refuse_state(const std::string& cause) { throw UsageError("cannot resume: " + cause); }

}  // namespace wds::detail
