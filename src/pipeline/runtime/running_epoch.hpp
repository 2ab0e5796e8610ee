#pragma once

#include "pipeline/resume/state.hpp"
#include "pipeline/runtime/ordered_queue.hpp"
#include "pipeline/runtime/padding.hpp"

namespace wds::detail {

/// One run through an epoch. It opens the stages, goes to the saved position, and keeps `progress` true to
/// what has been delivered. Destroying it stops the reading at once.
class RunningEpoch {
 public:
  RunningEpoch(const Program& program, Scope scope, EpochProgress& progress);
  ~RunningEpoch() { queue_.close(); }

  /// Whether `next` has its answer by the deadline. From the first call on, the trainer's thread only waits.
  bool wait_until(Clock::time_point deadline);

  /// After `wait_until` has returned true: the next item, or null at the end or before an error.
  const Item* peek() const { return queue_.peek(); }

  std::optional<Item> next();

 private:
  std::optional<Item> produce();
  std::optional<Item> read();
  void pass_gap();
  void open();
  void take_partial_round(std::uint64_t first, unsigned streams);
  void accept_losses();
  void commit();

  const Program& program_;
  Scope scope_;
  EpochProgress& progress_;
  const std::uint64_t start_;
  const PartialRound round_;
  Journal journal_;                    // What reaches the trainer's thread.
  std::vector<JournalEntry> pending_;  // What waits there for its item to be delivered.
  QueueStats unreported_;
  OrderedQueue queue_;

  // These belong to whichever thread runs `produce`.
  std::optional<Input> input_;
  std::optional<GapFiller> filler_;
  std::optional<std::uint64_t> promised_;
  bool drops_padding_ = false;
  std::deque<Item> partial_round_;
};

}  // namespace wds::detail
