#include "pipeline/loader/engine.hpp"

#include <malloc.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/machine_share.hpp"
#include "core/text.hpp"
#include "format/shard_relations.hpp"
#include "pipeline/loader/source_reports.hpp"
#include "pipeline/resume/continuation.hpp"
#include "pipeline/resume/differences.hpp"
#include "pipeline/runtime/skip_policy.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"

namespace wds::detail {

const Program& Engine::program() {
  leave_parents_threads();
  if (!program_) {
    rank_ = discover_rank(options_.rank, options_.world_size);
    CheckedPlan checked = check(plan_, rank_.world_size);
    if (rank_.rank == 0) std::ranges::for_each(checked.warnings, warn);
    Program program = optimise(std::move(checked), rank_);
    listed_.clear();
    for (const std::shared_ptr<Source>& source : program.facts().sources) {
      source->options.tolerant = may_skip(options_);
      listed_.push_back(
          std::make_shared<const ShardList>(catalog_shards(source->shards, source->options, options_.io)));
      source->draws = std::ranges::any_of(*listed_.back(), draw_of);
    }
    program_ = std::move(program);
    use_shards(listed_);
  }
  if (!resources_) {
    const MachineShare share = machine_share(rank_.local_size);
    resources_ = std::make_unique<Resources>(options_, options_.threads != 0 ? options_.threads : share.cpus);
    resources_->memory = MemoryPlan(*program_, options_, share.memory);
  }
  return *program_;
}

const RankInfo& Engine::rank() {
  program();
  return rank_;
}

void Engine::use_shards(ShardLists lists) {
  in_use_ = std::move(lists);
  for (std::size_t i = 0; i < in_use_.size(); ++i) program_->facts().sources[i]->list = in_use_[i];
  agreed_identity_.reset();
  saved_identity_.reset();
}

// A forked child has none of the parent's threads, and their locks may be held for ever. So what they used
// can be neither run nor destroyed.
void Engine::leave_parents_threads() {
  if (forks_ == fork_count()) return;
  forks_ = fork_count();
  options_.store = nullptr;  // Its connection is the parent's.
  is_forked_ = true;
  forked_while_running_ = forked_while_running_ || running_ != nullptr;
  [[maybe_unused]] const std::pair abandoned(running_.release(), resources_.release());
}

void Engine::require_own_threads() {
  leave_parents_threads();
  if (!forked_while_running_) return;
  throw UsageError(
      "this process was forked while the loader ran an epoch, and its threads stayed in the parent; fork "
      "between epochs, or make a new loader here and resume it from state()");
}

Scope Engine::probe_scope(std::uint64_t epoch) {
  program();
  Scope scope;
  scope.rank = rank_.rank;
  scope.world_size = rank_.world_size;
  scope.epoch = epoch;
  scope.seed = options_.seed;
  scope.resources = resources_.get();
  const bool is_this_run = program_->epochs_continue || epoch == progress_.position.epoch;
  if (is_this_run) scope.changes = progress_.changes;
  scope.rows_move = is_this_run ? progress_.rows_move : !options_.pad_batches;
  return scope;
}

std::optional<std::uint64_t> Engine::length(std::uint64_t epoch) {
  return Input(program().last(), probe_scope(epoch)).length().count;
}

// A loop that stops after exactly `length()` steps never sees the end, but it has finished the epoch.
bool Engine::has_given_all() {
  const Position& position = progress_.position;
  if (position.finished || position.items == 0) return position.finished;
  return position.items + position.gaps >= length(position.epoch).value_or(UINT64_MAX);
}

bool Engine::was_only_looked_at() {
  const Position& position = progress_.position;
  return before_start_ && given_ <= 1 && !position.finished && !(position.items == 1 && has_given_all());
}

std::uint64_t Engine::next_epoch() {
  const bool is_over = before_start_ ? !was_only_looked_at() : progress_.position.finished;
  return progress_.position.epoch + (is_over ? 1 : 0);
}

void Engine::begin_progress(std::uint64_t epoch) {
  const Position before = progress_.position;
  const bool follows = epoch == before.epoch + 1;
  if (!follows || !before.finished) resources_->drop(Resources::Until::epochs_stop_following);
  if (resumes_in(epoch)) return;

  const bool continues = program_->epochs_continue;
  const bool follows_whole_epoch = follows && (resumed_ || continues) && has_given_all();
  if (resumed_ && !follows_whole_epoch) {
    warn(cat("the loader was resumed in epoch ", before.epoch, ", whose rest is left out since epoch ", epoch,
             " is started; to finish it, start the loop at the loader's current_epoch"));
  }
  const auto changes =
      continues && progress_.changes && !progress_.changes->list.empty() ? progress_.changes : nullptr;
  // Only the logs know what a source that has been removed had given.
  const bool needs_logs = changes && !changes->retired.chains.empty();
  if (!(follows && continues) && !needs_logs)
    progress_ = {.changes = changes, .rows_move = !options_.pad_batches};
  if (!follows_whole_epoch) progress_.logs_are_complete = epoch == 0 || !continues;
  progress_.partial_round = {};
  progress_.position = {.epoch = epoch};
  progress_.skipped = {};
}

std::uint64_t Engine::start(std::uint64_t epoch) {
  require_own_threads();
  const bool has_changes = program().epochs_continue && progress_.changes && !progress_.changes->list.empty();
  if (has_changes && epoch < progress_.changes->list.back().epoch) {
    throw UsageError(cat("the run was changed in epoch ", progress_.changes->list.back().epoch, ", so epoch ",
                         epoch, " cannot be run again; start the loop at the loader's current_epoch"));
  }
  running_.reset();
  failure_ = nullptr;
  if (epoch <= progress_.position.epoch && was_only_looked_at() && before_start_) {
    progress_ = std::move(before_start_->progress);
    resumed_ = before_start_->resumed;
    before_start_.reset();
  }
  if (resumed_ && epoch < progress_.position.epoch) {
    throw UsageError(
        cat("the loader was given a state of epoch ", progress_.position.epoch, ", but epoch ", epoch,
            " is started, which would repeat data; start the loop at the loader's current_epoch, or "
            "load no state"));
  }
  Start unstarted{progress_, resumed_};
  resources_->forget_shared();
  begin_progress(epoch);
  before_start_ = std::move(unstarted);
  resumed_ = false;
  given_ = 0;
  agreement_.reset();
  store_ = options_.store || options_.rank || is_forked_ ? options_.store : store_of_job().lock();
  if (rank_.world_size == 1 || !program_->facts().partition.by_rank()) store_ = nullptr;

  Scope scope = probe_scope(epoch);
  Logs saved = progress_.logs;
  saved.by_id.insert(progress_.migrated_logs.by_id.begin(), progress_.migrated_logs.by_id.end());
  scope.saved = std::make_shared<const Logs>(std::move(saved));
  if (!progress_.position.finished) running_ = std::make_unique<RunningEpoch>(*program_, scope, progress_);
  return ++ticket_;
}

template <class Action>
auto Engine::run_step(std::uint64_t ticket, Action action) {
  require_own_threads();
  if (ticket != ticket_)
    throw UsageError(
        "this epoch was ended when the loader started or resumed another; use one loader for each");
  if (failure_) std::rethrow_exception(failure_);
  const auto start = Clock::now();
  try {
    auto result = action();
    waited_ += Clock::now() - start;
    return result;
  } catch (...) {
    failure_ = std::current_exception();
    running_.reset();
    throw;
  }
}

// It begins when a second item is wanted or there is none, since one rank may well look at a first item
// alone.
void Engine::check_ranks() {
  if (!store_ || (given_ == 0 && !progress_.position.finished)) return;
  if (agreement_) return agreement_->poll();
  const Position& position = progress_.position;
  Terms terms = identity();
  terms.emplace_back("epoch", cat(position.epoch));
  // Elsewhere each rank may have been saved at a step of its own.
  if (program_->facts().in_lockstep()) terms.emplace_back("position", cat(position.items - given_));
  agreement_.emplace(store_, rank_, position.epoch, terms);
}

bool Engine::wait_until(std::uint64_t ticket, Clock::time_point deadline) {
  return run_step(ticket, [&] {
    check_ranks();
    return !running_ || running_->wait_until(deadline);
  });
}

// A rank that had no item does not wait, since the others may be waiting for it in their first step.
bool Engine::wait_for_ranks(std::uint64_t ticket, Clock::time_point deadline) {
  return run_step(ticket, [&] {
    check_ranks();
    return !agreement_ || given_ == 0 || agreement_->wait_until(deadline);
  });
}

std::optional<Item> Engine::next(std::uint64_t ticket) {
  std::optional<Item> item = run_step(ticket, [&] {
    if (peek() == nullptr) check_ranks();
    return running_ ? running_->next() : std::nullopt;
  });
  if (item) {
    ++given_;
    real_samples_ = item->real_samples;
    weight_ = weight_of(*item);
  }
  if (item || !running_) return item;
  running_.reset();
  if (progress_.position.items == 0 && rank_.world_size > 1) {
    warn(cat("rank ", rank_.rank, " of ", rank_.world_size, " has no data in epoch ",
             progress_.position.epoch,
             " and stays idle; it needs a shard of its own, or under the even split a sample"));
  }
  return std::nullopt;
}

void Engine::stop(std::uint64_t ticket) {
  leave_parents_threads();
  if (ticket != ticket_) return;
  running_.reset();
  failure_ = nullptr;
  // An idle loader has no threads, unless the next epoch goes on with this one's input.
  if (!progress_.position.finished || !program_->epochs_continue) stop_all();
}

void Engine::stop_all() {
  leave_parents_threads();
  running_.reset();
  failure_ = nullptr;
  ++ticket_;
  if (!resources_) return;
  resources_->drop(Resources::Until::epochs_stop_following);
  resources_->pool.end_threads();
  resources_->waiting_pool.end_threads();
#ifdef __GLIBC__
  // The next epoch's threads get other arenas, so every arena would come to keep a shuffle buffer's memory.
  ::malloc_trim(0);
#endif
}

Terms Engine::identity() {
  // Only the even split lets counts decide who reads what; elsewhere a rank may simply lack a sidecar.
  const bool even = program().facts().partition.method == Partition::Method::even;
  const ShardIdentity& shards =
      agreed_identity_ ? *agreed_identity_ : agreed_identity_.emplace(identify(in_use_));
  return {{"seed", cat(options_.seed)},
          {"shards", shards.names},
          {"pipeline", program_->description},
          {"sample counts", even ? shards.counts : ""},
          {"order of the shards that share a file name", shards.places},
          {"option pad_batches", options_.pad_batches ? "it on" : "it off"}};
}

ShardLists Engine::described(const ShardLists& lists) const {
  const bool uses_sidecars = std::ranges::all_of(program_->facts().sources, [](const auto& source) {
    return source->shards.uses_sidecars() && !source->options.read.rename;
  });
  return uses_sidecars ? with_remote_indexes(lists, options_.io) : lists;
}

JobIdentity Engine::job_identity(const ShardLists& described_lists) const {
  return {cat(options_.seed),  // It is text, since many JSON tools round large numbers.
          identify(described_lists),
          program_->description,
          program_->facts().fixed_world_size_reason,
          may_skip(options_),
          rank_.rank,
          rank_.world_size,
          outline_of(*program_, described_lists, rank_.world_size)};
}

nlohmann::json Engine::state() {
  program();
  if (!saved_identity_) saved_identity_ = job_identity(described(in_use_));
  return state_to_json(*saved_identity_, progress_);
}

std::vector<std::string> Engine::resume(const nlohmann::json& saved, bool accepts_changes) {
  std::vector<State> states = states_from_json(saved, program());
  remove_replicas(states);
  require_own_threads();
  running_.reset();
  ++ticket_;
  resources_->drop(Resources::Until::next_resume);
  resources_->forget_shared();
  const ShardIdentity& old_shards = states[0].job.shards;
  const bool same_shards = !accepts_changes || identify(listed_).names == old_shards.names;
  const ShardLists lists =
      may_skip(options_) && same_shards ? with_saved_counts(listed_, old_shards) : listed_;
  const ShardLists described_lists = described(lists);
  JobIdentity job = job_identity(described_lists);
  for (const State& state : states) require_movable(state.job, job, program_->facts());
  std::vector<std::string> changes;
  if (accepts_changes) changes = record_changes(states, job, *program_, described_lists);
  progress_ = progress_from(std::move(states), job, *program_, described_lists);
  resumed_ = true;
  before_start_.reset();
  // Between epochs no position depends on the saved counts, so a shard that has been mended can come back.
  const bool starts_afresh =
      progress_.position.finished && program_->facts().in_lockstep() && !program_->epochs_continue;
  use_shards(starts_afresh ? listed_ : lists);
  if (!starts_afresh) saved_identity_ = std::move(job);
  return changes;
}

std::vector<SourceReport> Engine::sources() {
  Scope scope = probe_scope(progress_.position.epoch);
  scope.saved = {std::shared_ptr<void>(), &progress_.logs};  // Nothing keeps this pointer.
  return report_sources(*program_, scope);
}

LoaderStats Engine::stats() {
  const auto seconds = [](std::int64_t nanoseconds) { return static_cast<double>(nanoseconds) * 1e-9; };
  LoaderStats stats;
  for (const Node& node : program().nodes) {
    if (!node.spec.timed_as.empty())
      stats.stages.push_back({node.spec.timed_as, node.stats.items, seconds(node.stats.nanoseconds), false});
    for (const FusedMap& map : node.maps)
      stats.stages.push_back(
          {map.spec.kind, map.stats->items, seconds(map.stats->nanoseconds), node.spec.prefetches});
    if (const QueueStats& queue = node.queue_stats; queue.looks > 0) {
      stats.queues.push_back(
          {node.maps.empty() ? node.spec.kind : node.maps.back().spec.kind,
           static_cast<double>(queue.percent_ready) / 100 / static_cast<double>(queue.looks),
           seconds(queue.starved_nanoseconds), seconds(queue.blocked_nanoseconds)});
    }
  }
  stats.threads = resources_->pool.size();
  stats.wait_seconds = std::chrono::duration<double>(waited_).count();
  stats.pool_cpu_seconds = resources_->pool.cpu_seconds() + resources_->waiting_pool.cpu_seconds();
  stats.serial_cpu_seconds = resources_->serial_cpu_seconds;
  return stats;
}

}  // namespace wds::detail
