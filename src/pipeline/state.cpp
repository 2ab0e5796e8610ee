// The loader's saved state. docs/formats.md describes it.

#include <nlohmann/json.hpp>
#include <set>

#include "core/text.hpp"
#include "pipeline/engine.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"

namespace wds::detail {
namespace {

using nlohmann::json;

constexpr int state_version = 1;

[[noreturn]] void refuse_state(const std::string& cause) { throw UsageError("cannot resume: " + cause); }

std::uint64_t whole_number(const json& state, const char* name) {
  const json& number = state.at(name);
  if (!number.is_number_integer() || (!number.is_number_unsigned() && number < 0)) {
    throw DataError(
        cat("\"", name, "\" in the loader state is not a whole number; use the file as it was saved"));
  }
  return number.get<std::uint64_t>();
}

void require_same_job(Job& job, const json& state) {
  if (!state.is_object() || !state.contains("wds_state_version")) {
    throw DataError("this is not a loader state; pass what state() or --save-state gave");
  }
  if (whole_number(state, "wds_state_version") != state_version) {
    throw DataError(cat("the loader state has version ", printable(state["wds_state_version"].dump()),
                        ", and this release reads ", state_version, "; upgrade libwds"));
  }
  const auto require = [](const char* what, const std::string& saved, const std::string& own) {
    if (saved.empty() || own.empty() || saved == own) return;
    refuse_state(cat("the state was saved with another ", what, ": it has ", printable(saved),
                     ", and this loader has ", own, "; use the same, or start afresh"));
  };
  const json& shards = state.at("shards");
  require("seed", state.at("seed"), cat(job.run.options.seed));
  require("list of shards", shards.at("names"), job.digests().names);
  require("number of samples in the shards", shards.at("counts"), job.digests().counts);
  require("size of the shards", shards.at("sizes"), job.digests().sizes);
  require("content of the shards", shards.at("contents"), job.digests().contents);
  if (whole_number(state, "world_size") != job.rank.world_size && job.program.flow.streams == 0) {
    refuse_state(cat("the state was saved at world size ", whole_number(state, "world_size"), ", not ",
                     job.rank.world_size,
                     "; use that size, or start jobs with streams in place of workers to make them elastic"));
  }
  require("pipeline", state.at("pipeline"), job.program.description());
  if (state.at("skips") == true && !job.program.skips()) {
    refuse_state(
        "the state was saved by a loader that skips errors, and counts without them; skip errors here too");
  }
}

Position position_in(const json& state) {
  return {whole_number(state, "epoch"), whole_number(state, "position"), state.at("finished").get<bool>()};
}

/// Where a rank goes on whose own state is not among `states`.
Position position_from_others(Job& job, const json& states, std::uint64_t old_world, bool have_all) {
  const Flow& flow = job.program.flow;
  const bool resized = old_world != job.rank.world_size;
  for (const json& state : states) {
    const std::string rigid =
        flow.rigid_because.empty() ? state.at("rigid").get<std::string>() : flow.rigid_because;
    if (resized && !rigid.empty()) {
      refuse_state(cat("the state was saved at world size ", old_world,
                       ", and the order depends on that because ", printable(rigid), "; use that size"));
    }
  }
  if (!flow.equal_steps && !flow.endless && flow.by_rank && !(resized && have_all)) {
    refuse_state(resized ? "ranks run different numbers of steps here; pass the states of all the old ranks"
                         : cat("ranks run different numbers of steps here, and none of the states is rank ",
                               job.rank.rank, "'s; pass each rank its own"));
  }
  Position position = position_in(states[0]);
  for (const json& state : states) {
    const Position other = position_in(state);
    if (other.epoch != position.epoch || (flow.equal_steps && other.items != position.items)) {
      refuse_state("the states were saved at different steps; pass those of one checkpoint");
    }
    position.items = std::max(position.items, other.items);
    position.finished = position.finished && other.finished;
  }
  if (resized && flow.per_stream) {
    const std::uint64_t old_workers = std::max<std::uint64_t>(1, flow.streams / old_world);
    if (position.items % old_workers != 0 && !position.finished) {
      refuse_state(cat("the state was saved after ", position.items, " items, in the middle of a round of ",
                       old_workers, " streams; to change the world size, save after a multiple of that"));
    }
    position.items = position.items / old_workers * (flow.streams / job.rank.world_size);
  }
  return position;
}

Position load_checked(Job& job, const json& states) {
  if (states.empty()) refuse_state("no state was given; pass at least one");
  std::set<std::uint64_t> ranks;
  const json* own = nullptr;
  for (const json& state : states) {
    require_same_job(job, state);
    if (state.at("world_size") != states[0].at("world_size") ||
        !ranks.insert(whole_number(state, "rank")).second) {
      refuse_state("the states are of different jobs or repeat a rank; pass those of one checkpoint");
    }
    if (state.at("rank") == job.rank.rank && state.at("world_size") == job.rank.world_size) own = &state;
  }
  const std::uint64_t old_world = std::max<std::uint64_t>(1, whole_number(states[0], "world_size"));
  const bool have_all = ranks.size() == old_world;
  const Position position =
      own != nullptr ? position_in(*own) : position_from_others(job, states, old_world, have_all);

  job.run.landmarks.clear();
  if (own != nullptr) {
    job.run.landmarks.inherit(own->at("landmarks"), {});
    return position;
  }
  std::vector<std::string> merged_stages;  // their landmarks belong to a rank, not to a stream
  for (const auto& node : job.program.nodes()) {
    if (node->flow.merged) merged_stages.push_back(node->name);
  }
  for (const json& state : states) job.run.landmarks.inherit(state.at("landmarks"), merged_stages);
  if (!have_all && !position.finished && (job.program.flow.data_dependent || job.digests().counts.empty())) {
    warn(cat("resuming from the states of ", ranks.size(), " of ", old_world, " ranks, so rank ",
             job.rank.rank, " must reread the data behind up to ", position.items, " items of epoch ",
             position.epoch, job.program.epochs_continue ? " and the epochs before it" : "",
             "; pass every rank's state to avoid that"));
  }
  return position;
}

}  // namespace

json save_state(Job& job, const Position& position) {
  const ShardDigests& digests = job.digests();
  return {{"wds_state_version", state_version},
          {"seed", cat(job.run.options.seed)},  // as text, since many JSON tools round large numbers
          {"shards",
           {{"names", digests.names},
            {"counts", digests.counts},
            {"sizes", digests.sizes},
            {"contents", digests.contents}}},
          {"pipeline", job.program.description()},
          {"rigid", job.program.flow.rigid_because},
          {"skips", job.program.skips()},
          {"rank", job.rank.rank},
          {"world_size", job.rank.world_size},
          {"epoch", position.epoch},
          {"position", position.items},
          {"finished", position.finished},
          {"landmarks", job.run.landmarks.save()}};
}

Position load_state(Job& job, const json& states) {
  try {
    return load_checked(job, states.is_array() ? states : json::array({states}));
  } catch (const json::exception& error) {
    throw DataError(
        cat("the loader state is damaged (", printable(error.what()), "); use the file as it was saved"));
  }
}

}  // namespace wds::detail
