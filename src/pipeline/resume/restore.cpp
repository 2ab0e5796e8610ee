// Whether saved states fit a job, and where each of its ranks goes on.

#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "pipeline/resume/differences.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"

namespace wds::detail {
namespace {

/// How many shards are known to have another size than when the state was saved.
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
  const bool same_pipeline = saved.pipeline == own.pipeline;
  if (saved.seed != own.seed || (same_pipeline && saved.shards.names == own.shards.names)) return;
  const Differences found = differences_from(outline_with_retired(states), own, program, lists);
  if (!found.obstacle.empty() || found.sentences.empty()) return;
  refuse_state(cat("the state was saved with another ", same_pipeline ? "list of shards" : "pipeline", ": ",
                   join(found.sentences, ", and "),
                   "; to go on where each source was, use continue_from (--continue-from) instead"));
}

void require_same_job(const JobIdentity& saved, const JobIdentity& own) {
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
  if (!saved.pipeline.empty() && saved.pipeline != own.pipeline) {
    refuse_state(cat("the state was saved with another pipeline: ",
                     difference_between(saved.pipeline, own.pipeline), "; use the same, or start afresh"));
  }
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
  Position furthest = states[0].progress.position;
  for (const State& state : states) {
    furthest.items = std::max(furthest.items, state.progress.position.items);
    furthest.finished = furthest.finished && state.progress.position.finished;
  }
  for (const State& state : states) {
    const Position& own = state.progress.position;
    const std::uint64_t may_lag = own.finished && !was_in_lockstep(facts, state)  ? UINT64_MAX
                                  : facts.in_lockstep() || facts.partition.global ? 0
                                                                                  : 1;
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
  if (!was_in_lockstep(facts, states[0]) && facts.partition.by_rank() &&
      !(resized && states.size() == old_world)) {
    refuse_state(resized ? "ranks run different numbers of steps here; pass the states of all the old ranks"
                         : cat("ranks run different numbers of steps here, and none of the states is rank ",
                               job.rank, "'s; pass each rank its own"));
  }
  Position position = common_position(states, facts);
  if (facts.partition.by_rank()) position.gaps = 0;
  return position;
}

/// Converts a position that counts the items of a rank's streams, which it takes in turn, to another world
/// size. In the middle of a round, it notes the streams that have given their item.
void convert_rounds(const State& saved, const JobIdentity& job, const Facts& facts, EpochProgress& progress) {
  const unsigned streams = facts.partition.streams;
  const std::uint64_t before = std::max<std::uint64_t>(1, streams / saved.job.world_size);
  const std::uint64_t now = streams / job.world_size;
  Position& position = progress.position;
  const std::uint64_t given = position.finished ? 0 : position.items % before;
  PartialRound round{position.items / before};
  if (saved.progress.partial_round.number == round.number)
    round.streams = saved.progress.partial_round.streams;
  if (given > 0 && !was_in_lockstep(facts, saved)) {
    refuse_state(cat("the state was saved after ", position.items, " items, in the middle of a round of ",
                     before,
                     " streams of unequal lengths; save after a multiple of that, or pad the remainder"));
  }
  const auto done_from = [&](std::uint64_t first, std::uint64_t count) -> std::uint64_t {
    return std::distance(round.streams.lower_bound(first), round.streams.lower_bound(first + count));
  };
  for (std::uint64_t first = 0; first < streams; first += before) {
    for (std::uint64_t stream = first; done_from(first, before) < given; ++stream)
      round.streams.insert(stream);
  }
  std::uint64_t done_on_every_rank = now;
  for (std::uint64_t first = 0; first < streams; first += now)
    done_on_every_rank = std::min(done_on_every_rank, done_from(first, now));
  position.items = round.number * now + done_on_every_rank;
  progress.partial_round = std::move(round);
}

/// Takes the logs of the streams that a rank now has. Of those that all ranks keep, it takes the longest.
void inherit_logs(Logs& from, Logs& to, const StreamShare& own) {
  for (auto& [id, log] : from.by_id) {
    if (id.stage->by_rank && (id.stage->merged || !own.contains(id.stream))) continue;
    if (!to.by_id.contains(id) || to.by_id[id].passed() < log.passed()) to.by_id[id] = std::move(log);
  }
}

/// Where a change began in the streams that this rank now has, or in the rank itself.
std::map<unsigned, Point> inherit_points(const std::vector<State>& states, std::size_t change,
                                         const std::string& stage, const JobIdentity& job,
                                         const Program& program) {
  const auto node = std::ranges::find(program.nodes, stage, &Node::name);
  const JobIdentity& saved = states[0].job;
  const bool is_merged = node != program.nodes.end() && node->facts.partition.merged();
  const bool is_alike = is_merged && is_alike_on_all_ranks(*node, saved, program);
  if (!is_alike && (saved.world_size == job.world_size || states.size() < saved.world_size))
    refuse_state(
        "a run that has been changed needs the states of all the old ranks; pass them all to each rank");
  const StreamShare own(program.facts().partition.streams, job.rank, job.world_size);
  std::map<unsigned, Point> points;
  for (const State& state : states) {
    const Changes* changes = state.progress.changes.get();
    if (changes == nullptr || change >= changes->list.size() || !changes->list[change].stages.contains(stage))
      refuse_state("the states are of different jobs; pass those of one checkpoint");
    for (auto [stream, point] : changes->list[change].stages.at(stage).points) {
      const bool by_rank = node == program.nodes.end() || node->progress.by_rank;
      if (by_rank && !is_merged && !own.contains(stream)) continue;
      if (is_merged && node->facts.one_item_per_stream && point.position != never)
        point.position = (point.position * saved.world_size + job.world_size - 1) / job.world_size;
      // Ranks that had run out have the point `never`, and all the others have the same.
      Point& kept = points.try_emplace(is_merged ? job.rank : stream, point).first->second;
      kept = is_merged ? std::min(kept, point) : std::max(kept, point);
    }
  }
  return points;
}

std::shared_ptr<const Changes> inherit_changes(const std::vector<State>& states, const JobIdentity& job,
                                               const Program& program) {
  if (!states[0].progress.changes) return nullptr;
  Changes changes = *states[0].progress.changes;
  for (std::size_t number = 0; number < changes.list.size(); ++number) {
    for (auto& [stage, change] : changes.list[number].stages)
      change.points = inherit_points(states, number, stage, job, program);
  }
  return std::make_shared<const Changes>(std::move(changes));
}

EpochProgress progress_from_others(std::vector<State>& states, const JobIdentity& job,
                                   const Program& program) {
  EpochProgress progress{position_from_others(states, job, program.facts())};
  const std::uint64_t old_world = states[0].job.world_size;
  progress.partial_round = states[0].progress.partial_round;
  progress.rows_move = states[0].progress.rows_move;
  if (old_world != job.world_size && program.facts().one_item_per_stream)
    convert_rounds(states[0], job, program.facts(), progress);
  progress.logs_are_complete = false;
  progress.changes = inherit_changes(states, job, program);
  const StreamShare own(old_world != job.world_size ? program.facts().partition.streams : 0, job.rank,
                        job.world_size);
  for (State& state : states) {
    inherit_logs(state.progress.logs, progress.logs, own);
    inherit_logs(state.progress.migrated_logs, progress.migrated_logs, own);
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

void refuse_state(const std::string& cause) { throw UsageError("cannot resume: " + cause); }

void require_movable(const JobIdentity& saved, const JobIdentity& own, const Facts& facts) {
  if (saved.world_size == own.world_size) return;
  if (facts.partition.streams == 0) {
    refuse_state(cat("the state was saved at world size ", saved.world_size, ", not ", own.world_size,
                     "; use that size; ", advice_on_fixed_world_size(facts)));
  }
  const std::string& reason =
      own.fixed_world_size_reason.empty() ? saved.fixed_world_size_reason : own.fixed_world_size_reason;
  if (reason.empty()) return;
  refuse_state(cat("the state was saved at world size ", saved.world_size,
                   ", and the order depends on that because ", printable(reason), "; use that size",
                   own.fixed_world_size_reason.empty() ? "" : "; ",
                   own.fixed_world_size_reason.empty() ? "" : advice_on_fixed_world_size(facts)));
}

bool is_alike_on_all_ranks(const Node& node, const JobIdentity& saved, const Program& program) {
  return node.facts.partition.merged() && program.facts().partition.streams > 0 &&
         saved.fixed_world_size_reason.empty();
}

void remove_replicas(std::vector<State>& states) {
  std::map<std::uint64_t, State> by_rank;
  const std::uint64_t world_size = states[0].job.world_size;
  for (State& state : states) {
    const auto known = by_rank.find(state.job.rank);
    const auto facts_of = [](const State& own) {
      const Position& position = own.progress.position;
      return std::tie(own.job.seed, own.job.pipeline, own.job.shards.names, position.epoch, position.items);
    };
    if (state.job.world_size != world_size || state.job.rank >= world_size ||
        (known != by_rank.end() && facts_of(known->second) != facts_of(state)))
      refuse_state("the states are of different jobs or steps; pass those of one checkpoint");
    if (known == by_rank.end()) by_rank.emplace(state.job.rank, std::move(state));
  }
  states.clear();
  for (auto& [rank, state] : by_rank) states.push_back(std::move(state));
}

EpochProgress progress_from(std::vector<State> states, const JobIdentity& job, const Program& program,
                            const ShardLists& lists) {
  require_no_changes(states, job, program, lists);
  State* own = nullptr;
  for (State& state : states) {
    require_same_job(state.job, job);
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
