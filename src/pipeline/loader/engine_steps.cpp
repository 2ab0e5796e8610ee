// The part of the engine that goes to a step without giving those before it.

#include "core/text.hpp"
#include "pipeline/loader/engine.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"

namespace wds::detail {

bool Engine::is_inside_epoch() {
  return running_ != nullptr || (before_start_ && !was_only_looked_at() && !has_given_all());
}

std::uint64_t Engine::skip(std::uint64_t steps, std::optional<std::uint64_t> epoch) {
  require_own_threads();
  const bool is_running =
      running_ != nullptr && epoch.value_or(progress_.position.epoch) == progress_.position.epoch;
  if (!is_running && !epoch && is_inside_epoch()) {  // The epoch goes on, as if its state had been loaded.
    before_start_.reset();
    resumed_ = true;
  }
  if (!is_running) start(epoch ? *epoch : next_epoch());
  running_.reset();
  resources_->drop(Resources::Until::epochs_stop_following);
  EpochProgress moved = progress_;  // An error on the way must leave the loader where it was.
  std::exception_ptr failure;
  std::uint64_t passed = 0;
  try {
    if (!moved.position.finished)
      passed = RunningEpoch(*program_, scope_of_run(), moved, Access::in_order).skip(steps);
    progress_ = std::move(moved);
  } catch (...) {
    failure = std::current_exception();
  }
  resources_->drop(Resources::Until::epochs_stop_following);
  before_start_.reset();
  resumed_ = !is_running;
  if (is_running) {
    before_start_ = {progress_, true};
    has_just_skipped_ = true;
    running_ = std::make_unique<RunningEpoch>(*program_, scope_of_run(), progress_, Access::prefetch);
  }
  if (failure) std::rethrow_exception(failure);
  if (passed < steps)
    warn(cat("skip(", steps, ") has passed only ", passed, " steps, since epoch ", progress_.position.epoch,
             " ends there"));
  return passed;
}

Item Engine::item_at(std::uint64_t step, const PeekOptions& options) {
  const std::uint64_t epoch = options.epoch.value_or(progress_.position.epoch);
  Scope scope = probe_scope(epoch);
  scope.rank = options.rank.value_or(rank_.rank);
  if (scope.rank >= rank_.world_size) {
    throw UsageError(cat("there is no rank ", scope.rank, " at world size ", rank_.world_size,
                         "; give the loader the world size of the run that you want to look at"));
  }
  if (const auto& last = progress_.changed_in;
      last && (epoch < *last || (epoch == *last && !scope.changes))) {
    throw UsageError(
        cat("the run was changed in epoch ", *last, ", and this loader no longer knows epoch ", epoch,
            "; load states of that epoch into a loader with the pipeline and the size that saved them"));
  }
  // Only its own state tells where another rank's changes began.
  if (scope.changes && scope.rank != rank_.rank) {
    LoaderOptions of_rank = options_;
    of_rank.rank = scope.rank;
    of_rank.world_size = rank_.world_size;
    Engine other(plan_, std::move(of_rank));
    other.resume(changed_states_, true);
    return other.item_at(step, {.epoch = epoch});
  }
  require_no_later_change(epoch);
  const bool is_this_run =
      scope.rank == rank_.rank && (program_->facts().epochs_continue || epoch == progress_.position.epoch);
  EpochProgress progress = is_this_run ? progress_ : EpochProgress();
  if (epoch != progress.position.epoch || step < progress.position.items) {
    progress.position = {.epoch = epoch};
    progress.position.items = progress.steps_before_restart();
    progress.repeated.clear();
  }
  if (step < progress.position.items) {
    throw UsageError(cat("step ", step, " came before the run changed its size at step ",
                         progress.position.items, "; look at it with a loader of the old size"));
  }
  progress.skipped = {};
  Resources resources(options_, 1);  // What the loader has read ahead must stay its own.
  scope.resources = &resources;
  scope.saved = std::make_shared<const Logs>(progress.logs);
  RunningEpoch run(*program_, scope, progress, Access::in_order);
  run.skip(step - progress.position.items);
  std::optional<Item> item = progress.position.items == step ? run.next() : std::nullopt;
  if (!item) {
    throw UsageError(cat("epoch ", epoch, " has only ", progress.position.items, " steps on rank ",
                         scope.rank, ", so there is no step ", step, "; steps count from 0 in each epoch"));
  }
  return std::move(*item);
}

}  // namespace wds::detail
