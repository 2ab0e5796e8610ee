#pragma once

#include "pipeline/resume/state.hpp"
#include "pipeline/runtime/ordered_queue.hpp"
#include "pipeline/runtime/padding.hpp"

namespace wds::detail {

/// One run through an epoch. It opens the stages, goes to the saved position, and keeps `progress` true to
/// what has been delivered. Destroying it stops the reading at once.
class RunningEpoch {
 public:
  RunningEpoch(const Program& program, Scope scope, EpochProgress& progress, Access access);
  ~RunningEpoch() { queue_.close(); }

  /// Whether `next` has its answer by the deadline. From the first call on, the trainer's thread only waits.
  bool wait_until(Clock::time_point deadline);

  /// After `wait_until` has returned true: the next item, or null at the end or before an error.
  const Item* peek() const { return queue_.peek(); }

  std::optional<Item> next();

  /// Before any other call: passes so many steps, or as many as are left, and returns their number.
  std::uint64_t skip(std::uint64_t steps);

 private:
  std::optional<Item> produce();
  void pass_gap();
  void open(Access access);
  void accept_losses();
  void commit();

  const Program& program_;
  Scope scope_;
  EpochProgress& progress_;
  const std::uint64_t start_;
  const std::set<std::uint64_t> repeated_;
  const Access access_;
  Journal journal_;                    // What reaches the trainer's thread.
  std::vector<JournalEntry> pending_;  // What waits there for its item to be delivered.
  QueueStats unreported_;
  OrderedQueue queue_;

  // These belong to whichever thread runs `produce`.
  std::optional<Input> input_;
  std::optional<GapFiller> filler_;
  std::optional<std::uint64_t> promised_;
  bool drops_padding_ = false;
};

}  // namespace wds::detail
