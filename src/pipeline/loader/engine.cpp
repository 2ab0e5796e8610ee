#include "pipeline/loader/engine.hpp"

#include <algorithm>

#include "core/heap.hpp"
#include "core/machine_share.hpp"
#include "core/text.hpp"
#include "format/shard_relations.hpp"
#include "pipeline/loader/division.hpp"
#include "pipeline/loader/optimiser.hpp"
#include "pipeline/runtime/skip_policy.hpp"
#include "pipeline/stages/map_stage.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"

namespace wds::detail {

const Program& Engine::program() {
  leave_parents_threads();
  if (!program_) {
    rank_ = discover_rank(options_.rank, options_.world_size);
    const Chain chain = check(plan_, {.world_size = rank_.world_size});
    if (rank_.rank == 0) std::ranges::for_each(chain.warnings, warn);
    Program program = optimise(chain, rank_);
    listed_.clear();
    for (const std::shared_ptr<Source>& source : program.facts().sources) {
      source->options.tolerant = may_skip(options_);
      listed_.push_back(
          std::make_shared<const ShardList>(catalog_shards(source->shards, source->options, options_.io)));
    }
    use_program(std::move(program));
    if (options_.process.count > 1) divide_among_processes();
  }
  if (!resources_) {
    const MachineShare share = machine_share(rank_.local_size);
    const unsigned threads =
        options_.threads != 0 ? options_.threads : std::max(1U, share.cpus / sharing_processes_);
    resources_ = std::make_unique<Resources>(options_, threads + options_.waiting_threads);
    resources_->memory = MemoryPlan(*program_, options_, share.memory / sharing_processes_);
  }
  return *program_;
}

void Engine::use_program(Program program) {
  program_ = std::move(program);
  for (std::size_t i = 0; i < listed_.size(); ++i)
    program_->facts().sources[i]->draws = std::ranges::any_of(*listed_[i], draw_of);
  use_shards(listed_);
}

void Engine::divide_among_processes() try {
  const auto [index, count] = options_.process;
  const std::optional<Division> division =
      divide(*program_, Input(program_->last(), probe_scope(0)).length(), options_);
  resources_.reset();
  if (!division && index == 0) {
    warn(cat(
        "this pipeline cannot be divided among ", count,
        " DataLoader workers without changing its steps, so the first one reads it all; use num_workers=0, "
        "and processes= for slow Python functions"));
    return;
  }
  if (division) sharing_processes_ = count;
  if (division && division->way == Division::Way::draws) seed_ = Random::key(seed_, index);
  const PlanPtr plan = division ? plan_ : extend(plan_, slice_step(0, 0, 1));
  use_program(optimise(
      check(plan, {.world_size = rank_.world_size, .division = division.value_or(Division())}), rank_));
} catch (...) {  // The undivided pipeline must never run in its place.
  resources_.reset();
  program_.reset();
  throw;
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
  scope.seed = seed_;
  scope.resources = resources_.get();
  const bool is_this_run = program_->facts().epochs_continue || epoch == progress_.position.epoch;
  if (is_this_run) scope.changes = progress_.changes;
  scope.rows_move = is_this_run ? progress_.rows_move : !options_.pad_batches;
  return scope;
}

std::optional<std::uint64_t> Engine::length(std::uint64_t epoch) {
  const Scope scope = probe_scope(epoch);
  const std::optional<std::uint64_t> items = Input(program_->last(), scope).length().count;
  const Restart* restart = scope.restart();
  return items && restart != nullptr && restart->epoch == epoch ? *items + restart->steps : items;
}

// A loop that stops after exactly `length()` steps never sees the end, but it has finished the epoch.
bool Engine::has_given_all() {
  const Position& position = progress_.position;
  if (position.finished || position.items == 0) return position.finished;
  return position.items + position.gaps >= length(position.epoch).value_or(UINT64_MAX);
}

bool Engine::was_only_looked_at() {
  const Position& position = progress_.position;
  if (!before_start_ || position.finished) return false;
  // Like a start, a skip is a place from which the next loop goes on.
  if (has_just_skipped_) return !has_given_all();
  return given_ <= 1 && !(position.items == 1 && has_given_all());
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

  const bool continues = program_->facts().epochs_continue;
  const bool follows_whole_epoch = follows && (resumed_ || continues) && has_given_all();
  if (resumed_ && !follows_whole_epoch) {
    warn(cat("a state or a skip has put the loader in epoch ", before.epoch,
             ", whose rest is left out since epoch ", epoch,
             " is started; to finish it, start the loop at the loader's current_epoch"));
  }
  const auto changes = continues ? progress_.changes : nullptr;
  // Only the logs know what a source that has been removed had given.
  const bool needs_logs = changes && !changes->retired.pipeline.empty();
  const auto changed_in = epoch > progress_.changed_in ? progress_.changed_in : std::nullopt;
  if (!(follows && continues) && !needs_logs)
    progress_ = {.changes = changes, .rows_move = !options_.pad_batches, .changed_in = changed_in};
  if (!follows_whole_epoch) progress_.logs_are_complete = epoch == 0 || !continues;
  progress_.repeated.clear();
  progress_.position = {.epoch = epoch};
  progress_.position.items = progress_.steps_before_restart();
  progress_.skipped = {};
}

void Engine::require_no_later_change(std::uint64_t epoch) const {
  const Changes* changes = program_->facts().epochs_continue ? progress_.changes.get() : nullptr;
  if (changes == nullptr) return;
  const std::uint64_t last = !changes->list.empty() ? changes->list.back().epoch
                             : changes->restart     ? changes->restart->epoch
                                                    : 0;
  if (epoch >= last) return;
  throw UsageError(cat("the run was changed in epoch ", last, ", so epoch ", epoch,
                       " cannot be run again; start the loop at the loader's current_epoch"));
}

Scope Engine::scope_of_run() {
  Scope scope = probe_scope(progress_.position.epoch);
  scope.saved = std::make_shared<const Logs>(progress_.logs);
  return scope;
}

std::uint64_t Engine::start(std::uint64_t epoch) {
  require_own_threads();
  program();
  require_no_later_change(epoch);
  running_.reset();
  failure_ = nullptr;
  if (epoch <= progress_.position.epoch && was_only_looked_at() && before_start_) {
    progress_ = std::move(before_start_->progress);
    resumed_ = before_start_->resumed;
    before_start_.reset();
  }
  if (resumed_ && epoch < progress_.position.epoch) {
    throw UsageError(
        cat("a state or a skip has put the loader in epoch ", progress_.position.epoch, ", but epoch ", epoch,
            " is started, which would repeat data; start the loop at the loader's current_epoch"));
  }
  Start unstarted{progress_, resumed_};
  resources_->forget_shared();
  begin_progress(epoch);
  // Counts move the padding, so the epochs after a change of size must have only those of a fresh loader.
  if (const ShardLists& due = progress_.restart() != nullptr ? counted_ : listed_;
      !counted_.empty() && due != in_use_)
    use_shards(due);
  before_start_ = std::move(unstarted);
  resumed_ = false;
  given_ = 0;
  has_just_skipped_ = false;
  agreement_.reset();
  store_ = options_.store || options_.rank || is_forked_ ? options_.store : store_of_job().lock();
  if (rank_.world_size == 1 || !program_->facts().partition.by_rank()) store_ = nullptr;
  for (const Node& node : program_->nodes) {
    for (const FusedMap& map : node.maps) {
      if (const auto& hook = map.stage->map()->on_epoch_start) hook();
    }
  }
  if (!progress_.position.finished)
    running_ = std::make_unique<RunningEpoch>(*program_, scope_of_run(), progress_, Access::prefetch);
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
    has_just_skipped_ = false;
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
  if (!progress_.position.finished || !program_->facts().epochs_continue) stop_all();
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
  // The next epoch's threads get other arenas, so every arena would come to keep a shuffle buffer's memory.
  trim_heap();
}

std::vector<SourceReport> Engine::sources() {
  Scope scope = probe_scope(progress_.position.epoch);
  scope.saved = {std::shared_ptr<void>(), &progress_.logs};  // Nothing keeps this pointer.
  std::vector<SourceReport> reports;
  for (const Node& node : program_->nodes) node.stage->report(node, scope, reports);
  return reports;
}

LoaderStats Engine::stats() {
  const auto seconds = [](std::int64_t nanoseconds) { return static_cast<double>(nanoseconds) * 1e-9; };
  LoaderStats stats;
  for (const Node& node : program().nodes) {
    if (!node.timed_as.empty())
      stats.stages.push_back({node.timed_as, node.stats.items, seconds(node.stats.nanoseconds), false});
    for (const FusedMap& map : node.maps)
      stats.stages.push_back(
          {map.stage->kind, map.stats->items, seconds(map.stats->nanoseconds), node.prefetches});
    if (const QueueStats& queue = node.queue_stats; queue.looks > 0) {
      stats.queues.push_back(
          {node.maps.empty() ? node.stage->kind : node.maps.back().stage->kind,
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
