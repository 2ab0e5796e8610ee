#include "pipeline/resume/restore.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "pipeline/resume/continuation.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"

namespace wds::detail {
namespace {

/// How many shards at least are known to have another size than when the state was saved.
std::size_t resized_shards(const ShardIdentity& saved, const ShardIdentity& own) {
  std::size_t resized = 0;
  for (std::size_t i = 0; i < std::min(saved.each_size.size(), own.each_size.size()); ++i) {
    if (saved.each_size[i] != 0 && own.each_size[i] != 0 && saved.each_size[i] != own.each_size[i]) ++resized;
  }
  return resized;
}

/// Refuses the differences that `continue_from` would accept, and says so.
void require_no_changes(const std::vector<State>& states, const JobIdentity& own, const Program& program,
                        const ShardLists& lists) {
  const JobIdentity& saved = states[0].job;
  const bool same_pipeline = difference_between(saved.outline.pipeline, own.outline.pipeline).empty();
  if (saved.seed != own.seed || (same_pipeline && saved.shards.agrees_on("names", own.shards))) return;
  std::vector<std::string> changes;
  try {
    changes = Continuation(states, own, program, lists).sentences;
  } catch (const UsageError&) {  // The caller names the difference, since `continue_from` would not help.
    return;
  }
  if (changes.empty()) return;
  refuse_state(cat("the state was saved with another ", same_pipeline ? "list of shards" : "pipeline", ": ",
                   join(changes, ", and "),
                   "; to go on where each source was, use continue_from (--continue-from) instead"));
}

void require_same(const JobIdentity& saved, const JobIdentity& own) {
  const auto refuse = [](const char* what, const std::string& before, const std::string& now) {
    refuse_state(cat("the state was saved with another ", what, ": it has ", before, ", and this loader has ",
                     now, "; use the same, or start afresh"));
  };
  const auto require = [&](const char* what, const std::string& digest) {
    if (!saved.shards.agrees_on(digest, own.shards))
      refuse(what, saved.shards.describe(digest), own.shards.describe(digest));
  };
  if (saved.seed != own.seed) refuse("seed", printable(saved.seed), own.seed);
  require("list of shards", "names");
  require("view, or another begin or end of some shards", "ranges");
  require("order of the shards that share a file name", "places");
  require("number of samples in the shards", "counts");
  // A few shards of another size have been cut short or mended, which a loader that skips can deal with.
  const std::size_t resized = resized_shards(saved.shards, own.shards);
  if (!own.skips || resized == 0 || 2 * resized > own.shards.each_size.size() + 1) {
    require("size of the shards", "sizes");
    if (resized > 0)
      refuse_state(cat(resized, " shards have another size now; restore them, or start afresh"));
  }
  require("content of the shards", "contents");
  if (const std::string found = difference_between(saved.outline.pipeline, own.outline.pipeline);
      !found.empty())
    refuse_state(
        cat("the state was saved with another pipeline: ", found, "; use the same, or start afresh"));
  if (saved.skips && !own.skips) {
    refuse_state(
        "the state was saved by a loader that skips errors, and counts without them; skip errors here too");
  }
}

bool was_in_lockstep(const Facts& facts, const State& state) {
  return in_lockstep(facts, state.progress.changes.get());
}

/// The position of the rank that has come furthest. Only ranks that have run out may lie behind it.
Position common_position(const std::vector<State>& states, const Facts& facts) {
  const State& leader = *std::ranges::max_element(states, {}, [](const State& state) {
    return std::pair(state.progress.position.epoch, state.progress.position.items);
  });
  Position furthest = states[0].progress.position;
  furthest.epoch = leader.progress.position.epoch;
  furthest.items = leader.progress.position.items;
  for (const State& state : states) furthest.finished = furthest.finished && state.progress.position.finished;
  for (const State& state : states) {
    const Position& own = state.progress.position;
    const std::uint64_t may_lag = own.finished && !was_in_lockstep(facts, state)  ? UINT64_MAX
                                  : facts.in_lockstep() || facts.partition.global ? 0
                                                                                  : 1;
    if (own.epoch != furthest.epoch || furthest.items - own.items > may_lag) {
      refuse_state(cat("the states were saved at different steps: rank ", state.job.rank, " at step ",
                       own.items, " of epoch ", own.epoch, ", and rank ", leader.job.rank, " at step ",
                       furthest.items, " of epoch ", furthest.epoch, "; pass those of one checkpoint"));
    }
  }
  return furthest;
}

/// Takes the logs of the streams that a rank now has. Of those that all ranks keep, it takes the longest.
void inherit_logs(const Logs& from, Logs& to, const Share& own) {
  for (const auto& [id, log] : from.by_id) {
    if (id.stage->by_rank && (id.stage->merged || !own.contains(id.stream))) continue;
    if (!to.by_id.contains(id) || to.by_id[id].passed() < log.passed()) to.by_id[id] = log;
  }
}

/// Where a change began in the streams that this rank now has, or in the rank itself.
std::map<unsigned, Point> inherit_points(const std::vector<State>& states, std::size_t change,
                                         const std::string& stage, const RankInfo& job,
                                         const Program& program) {
  const auto node = std::ranges::find(program.nodes, stage, &Node::name);
  const JobIdentity& saved = states[0].job;
  const bool is_merged = node != program.nodes.end() && node->facts.partition.merged();
  const bool is_alike = is_merged && is_alike_on_all_ranks(*node, saved);
  if (!is_alike && (saved.world_size == job.world_size || states.size() < saved.world_size))
    refuse_state(
        "a run that has been changed needs the states of all the old ranks; pass them all to each rank");
  const Share own(program.facts().partition.streams, job.rank, job.world_size);
  std::map<unsigned, Point> points;
  for (const State& state : states) {
    const Changes* changes = state.progress.changes.get();
    if (changes == nullptr || change >= changes->list.size() || !changes->list[change].stages.contains(stage))
      refuse_state("the states are of different jobs; pass those of one checkpoint");
    for (const auto& [stream, point] : changes->list[change].stages.at(stage).points) {
      const bool by_rank = node == program.nodes.end() || node->progress.by_rank;
      if (by_rank && !is_merged && !own.contains(stream)) continue;
      // Ranks that had run out have the point `never`, and all the others have the same.
      Point& kept = points.try_emplace(is_merged ? job.rank : stream, point).first->second;
      kept = is_merged ? std::min(kept, point) : std::max(kept, point);
    }
  }
  return points;
}

std::shared_ptr<const Changes> inherit_changes(const std::vector<State>& states, const RankInfo& job,
                                               const Program& program) {
  if (!states[0].progress.changes) return nullptr;
  if (states[0].progress.changes->restart)
    refuse_state(
        "a run that has changed its size needs the states of all its ranks; pass them all to each rank");
  Changes changes = *states[0].progress.changes;
  for (std::size_t number = 0; number < changes.list.size(); ++number) {
    for (auto& [stage, change] : changes.list[number].stages)
      change.points = inherit_points(states, number, stage, job, program);
  }
  return std::make_shared<const Changes>(std::move(changes));
}

/// Where a rank goes on whose own state is not among `states`.
EpochProgress progress_from_others(const std::vector<State>& states, const RankInfo& job,
                                   const Program& program) {
  const Facts& facts = program.facts();
  const JobIdentity& saved = states[0].job;
  const bool resized = saved.world_size != job.world_size;
  if (!was_in_lockstep(facts, states[0]) && facts.partition.by_rank() &&
      !(resized && states.size() == saved.world_size)) {
    refuse_state(resized ? "ranks run different numbers of steps here; pass the states of all the old ranks"
                         : cat("ranks run different numbers of steps here, and none of the states is rank ",
                               job.rank, "'s; pass each rank its own"));
  }
  if (!states[0].progress.repeated.empty())
    refuse_state("this step differs between the ranks; pass each rank its own state");
  EpochProgress progress{.position = common_position(states, facts),
                         .skipped = inherited_skips(job.rank, job.world_size, states),
                         .logs_are_complete = false,
                         .changes = inherit_changes(states, job, program),
                         .rows_move = states[0].progress.rows_move};
  if (facts.partition.by_rank()) progress.position.gaps = 0;
  const Share own(resized ? facts.partition.streams : 0, job.rank, job.world_size);
  for (const State& state : states) inherit_logs(state.progress.logs, progress.logs, own);
  if (states.size() < saved.world_size && !progress.position.finished &&
      (!seeks_by_arithmetic(program, saved.skips) || !saved.shards.digests.contains("counts"))) {
    warn(cat("resuming from the states of ", states.size(), " of ", saved.world_size, " ranks, so rank ",
             job.rank, " must reread the data behind up to ", progress.position.items, " items of epoch ",
             progress.position.epoch, facts.epochs_continue ? " and the epochs before it" : "",
             saved.skips ? ", and does not know what it had skipped" : "",
             "; pass every rank's state to avoid that"));
  }
  return progress;
}

}  // namespace

void require_fixed_steps(const JobIdentity& saved, const JobIdentity& own, const Facts& facts) {
  if (saved.world_size == own.world_size) return;
  if (!facts.partition.global) {
    refuse_state(cat("the state was saved at world size ", saved.world_size, ", not ", own.world_size,
                     "; use that size, or pass all ranks' states to continue_from (--continue-from), which "
                     "shares out the samples that are left"));
  }
  const std::string& reason =
      own.fixed_world_size_reason.empty() ? saved.fixed_world_size_reason : own.fixed_world_size_reason;
  if (reason.empty()) return;
  refuse_state(cat("the state was saved at world size ", saved.world_size,
                   ", and the order depends on that because ", printable(reason), "; use that size"));
}

void require_same_job(const std::vector<State>& states, const JobIdentity& job, const Program& program,
                      const ShardLists& lists) {
  require_no_changes(states, job, program, lists);
  for (const State& state : states) require_same(state.job, job);
  if (program.facts().in_lockstep()) common_position(states, program.facts());
  if (const std::size_t resized = resized_shards(states[0].job.shards, job.shards); resized > 0)
    warn(cat(resized, " shards have another size than when the loader's state was saved"));
}

bool is_alike_on_all_ranks(const Node& node, const JobIdentity& saved) {
  return node.facts.partition.global && saved.fixed_world_size_reason.empty();
}

EpochProgress progress_of(unsigned rank, unsigned world_size, const std::vector<State>& states,
                          const Program& program) {
  const auto own =
      std::ranges::lower_bound(states, rank, {}, [](const State& state) { return state.job.rank; });
  if (own != states.end() && own->job.rank == rank && own->job.world_size == world_size) return own->progress;
  return progress_from_others(states, {rank, world_size}, program);
}

SkipCounts inherited_skips(unsigned rank, unsigned world_size, const std::vector<State>& states) {
  SkipCounts sum;
  for (const State& state : states) {
    if (state.job.rank % world_size != rank) continue;
    const SkipCounts& skipped = state.progress.skipped;
    sum.samples += skipped.samples;
    sum.shards += skipped.shards;
    sum.samples_in_shards += skipped.samples_in_shards;
    for (const auto& [stage, count] : skipped.by_stage) sum.by_stage[stage] += count;
  }
  return sum;
}

}  // namespace wds::detail
