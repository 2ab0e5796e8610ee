// Whether saved states fit a job, and where each of its ranks goes on.

#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "pipeline/resume/state.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"

namespace wds::detail {
namespace {

[[noreturn]] void refuse_state(const std::string& cause) { throw UsageError("cannot resume: " + cause); }

/// How many shards are known to have another size than when the state was saved.
std::size_t resized_shards(const ShardIdentity& saved, const ShardIdentity& own) {
  std::size_t resized = 0;
  for (std::size_t i = 0; i < std::min(saved.each_size.size(), own.each_size.size()); ++i) {
    if (saved.each_size[i] != 0 && own.each_size[i] != 0 && saved.each_size[i] != own.each_size[i]) ++resized;
  }
  return resized;
}

void require_same_job(const JobIdentity& saved, const JobIdentity& own, const Facts& facts) {
  const auto require = [](const char* what, const std::string& before, const std::string& now) {
    if (before.empty() || now.empty() || before == now) return;
    refuse_state(cat("the state was saved with another ", what, ": it has ", printable(before),
                     ", and this loader has ", now, "; use the same, or start afresh"));
  };
  require("seed", saved.seed, own.seed);
  require("list of shards", saved.shards.names, own.shards.names);
  require("order of the shards that share a file name", saved.shards.places, own.shards.places);
  require("number of samples in the shards", saved.shards.counts, own.shards.counts);
  // A few shards of another size have been cut short or mended, which a loader that skips can deal with.
  const std::size_t resized = resized_shards(saved.shards, own.shards);
  if (!own.skips || resized == 0 || 2 * resized > own.shards.each_size.size() + 1) {
    require("size of the shards", saved.shards.sizes, own.shards.sizes);
    if (resized > 0)
      refuse_state(cat(resized, " shards have another size now; restore them, or start afresh"));
  }
  require("content of the shards", saved.shards.contents, own.shards.contents);
  if (saved.world_size != own.world_size && facts.partition.streams == 0) {
    refuse_state(cat("the state was saved at world size ", saved.world_size, ", not ", own.world_size,
                     "; use that size, or start jobs with streams in place of workers to make them elastic"));
  }
  require("pipeline", saved.pipeline, own.pipeline);
  if (saved.skips && !own.skips) {
    refuse_state(
        "the state was saved by a loader that skips errors, and counts without them; skip errors here too");
  }
}

/// The position of the rank that has come furthest. Only ranks that have run out may lie behind it.
Position common_position(const std::vector<State>& states, const Facts& facts) {
  Position furthest = states[0].progress.position;
  for (const State& state : states) {
    furthest.items = std::max(furthest.items, state.progress.position.items);
    furthest.finished = furthest.finished && state.progress.position.finished;
  }
  for (const State& state : states) {
    const Position& own = state.progress.position;
    const std::uint64_t may_lag = facts.in_lockstep() ? 0 : own.finished ? UINT64_MAX : 1;
    if (own.epoch != furthest.epoch || furthest.items - own.items > may_lag) {
      refuse_state(cat("the states were saved at different steps: rank ", state.job.rank, " at step ",
                       own.items, " of epoch ", own.epoch, ", and another at step ", furthest.items,
                       " of epoch ", furthest.epoch, "; pass those of one checkpoint"));
    }
  }
  return furthest;
}

/// Where a rank goes on whose own state is not among `states`.
Position position_from_others(const std::vector<State>& states, const JobIdentity& job, const Facts& facts) {
  const std::uint64_t old_world = states[0].job.world_size;
  const bool resized = old_world != job.world_size;
  for (const State& state : states) {
    const std::string& reason =
        job.fixed_world_size_reason.empty() ? state.job.fixed_world_size_reason : job.fixed_world_size_reason;
    if (resized && !reason.empty()) {
      refuse_state(cat("the state was saved at world size ", old_world,
                       ", and the order depends on that because ", printable(reason), "; use that size"));
    }
  }
  if (!facts.in_lockstep() && facts.partition.by_rank() && !(resized && states.size() == old_world)) {
    refuse_state(resized ? "ranks run different numbers of steps here; pass the states of all the old ranks"
                         : cat("ranks run different numbers of steps here, and none of the states is rank ",
                               job.rank, "'s; pass each rank its own"));
  }
  Position position = common_position(states, facts);
  if (facts.partition.by_rank()) position.gaps = 0;
  if (resized && facts.one_item_per_stream) {
    const std::uint64_t old_workers = std::max<std::uint64_t>(1, facts.partition.streams / old_world);
    if (position.items % old_workers != 0 && !position.finished) {
      refuse_state(cat("the state was saved after ", position.items, " items, in the middle of a round of ",
                       old_workers, " streams; to change the world size, save after a multiple of that"));
    }
    position.items = position.items / old_workers * (facts.partition.streams / job.world_size);
  }
  return position;
}

/// Takes the logs of the streams that `rank` now has. Of those that all ranks keep, it takes the longest.
void inherit_logs(Logs& from, Logs& to, std::uint64_t rank) {
  for (auto& [id, log] : from.by_id) {
    const unsigned streams = id.stage->streams_per_rank;
    if (streams > 0 && (id.stage->merged || id.stream / streams != rank)) continue;
    if (!to.by_id.contains(id) || to.by_id[id].passed() < log.passed()) to.by_id[id] = std::move(log);
  }
}

EpochProgress progress_from_others(std::vector<State>& states, const JobIdentity& job,
                                   const Program& program) {
  EpochProgress progress{position_from_others(states, job, program.facts())};
  const std::uint64_t old_world = states[0].job.world_size;
  for (State& state : states) {
    inherit_logs(state.progress.logs, progress.logs, job.rank);
    inherit_logs(state.progress.migrated_logs, progress.migrated_logs, job.rank);
    if (state.job.rank % job.world_size != job.rank) continue;  // Each old rank's losses are counted once.
    const SkipCounts& skipped = state.progress.skipped;
    progress.skipped.samples += skipped.samples;
    progress.skipped.shards += skipped.shards;
    progress.skipped.samples_in_shards += skipped.samples_in_shards;
    for (const auto& [stage, count] : skipped.by_stage) progress.skipped.by_stage[stage] += count;
  }
  const bool depends_on_data = std::ranges::any_of(program.nodes, [&](const Node& node) {
    return !node.inputs.empty() && node.facts.unit != Unit::shard &&
           (node.spec.preserves.count == Preserves::Count::unknown || node.spec.role == Role::unbatch ||
            (job.skips && !node.facts.pads_gaps));
  });
  if (states.size() < old_world && !progress.position.finished &&
      (depends_on_data || job.shards.counts.empty())) {
    warn(cat("resuming from the states of ", states.size(), " of ", old_world, " ranks, so rank ", job.rank,
             " must reread the data behind up to ", progress.position.items, " items of epoch ",
             progress.position.epoch, program.epochs_continue ? " and the epochs before it" : "",
             job.skips ? ", and does not know what it had skipped" : "",
             "; pass every rank's state to avoid that"));
  }
  return progress;
}

}  // namespace

EpochProgress progress_from(std::vector<State> states, const JobIdentity& job, const Program& program) {
  std::set<std::uint64_t> ranks;
  State* own = nullptr;
  for (State& state : states) {
    require_same_job(state.job, job, program.facts());
    if (state.job.world_size != states[0].job.world_size || !ranks.insert(state.job.rank).second)
      refuse_state("the states are of different jobs or repeat a rank; pass those of one checkpoint");
    if (state.job.rank == job.rank && state.job.world_size == job.world_size) own = &state;
  }
  if (program.facts().in_lockstep()) common_position(states, program.facts());
  const std::size_t resized = resized_shards(states[0].job.shards, job.shards);
  EpochProgress progress =
      own != nullptr ? std::move(own->progress) : progress_from_others(states, job, program);
  if (resized > 0) warn(cat(resized, " shards have another size than when the loader's state was saved"));
  if (progress.skipped.samples + progress.skipped.shards > 0 && !progress.position.finished) {
    warn(cat("the resumed epoch has skipped ", progress.skipped.samples, " samples and the rest of ",
             progress.skipped.shards, " shards so far; they stay skipped, even if they have been mended"));
  }
  return progress;
}

}  // namespace wds::detail
