#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "core/cancel.hpp"
#include "pipeline/runtime/cursor.hpp"
#include "pipeline/runtime/pool.hpp"

namespace wds::detail {

/// Runs a source ahead on a thread of its own, has a pool work on its items, and hands them over in order,
/// each with the journal entries that it depends on. Until it is started, the consumer does all that itself.
///
/// Items move between threads in groups, since waking a thread costs more than a small sample does.
/// A consumer that has waited a moment takes whatever there is, so a stalled source holds nothing back.
class OrderedQueue final : private Pool::Job {
 public:
  /// Works on neighbouring items, of which the first has number `position`. It must not throw.
  using Task = std::function<void(std::span<Item* const> items, std::uint64_t position)>;

  struct Settings {
    std::function<std::optional<Item>(Access)> source;
    Journal* journal = nullptr;  ///< The consumer's.
    std::stop_token stop{};
    Task task{};
    Pool* pool = nullptr;
    std::size_t least_items = 1;        ///< It has room for this many items,
    std::size_t bytes = 0;              ///< and for more while they fit in this many bytes.
    std::size_t most_bytes = SIZE_MAX;  ///< But beyond one item, it never holds more than this.
    Unit input = Unit::other;
    Unit output = Unit::other;
    bool groups_items = true;  ///< Without it, the consumer holds no item beyond the one that it takes.
    bool is_limited = false;   ///< Whether it reads only as far as `allow` has said.
    QueueStats* stats = nullptr;
    std::atomic<double>* cpu_seconds = nullptr;  ///< Where its thread's CPU time is added.
  };

  explicit OrderedQueue(Settings settings);
  ~OrderedQueue() { close(); }

  /// The journal and the stop token that the source must use.
  Journal& source_journal() { return source_journal_; }
  std::stop_token source_stop() const { return stop_.get_token(); }

  void start();
  bool started() const { return started_; }

  /// Lets a limited queue read so many items from `position` on.
  void allow(std::uint64_t items);

  /// For the source: how many items it may be asked for from that one on. It is at least 1.
  std::uint64_t allowed_from(std::uint64_t number) const {
    return std::max<std::uint64_t>(limit_, number + 1) - number;
  }

  /// Stops the thread and the tasks, and waits for them. The source may be destroyed afterwards.
  void close();

  /// Starts the queue, and returns whether `next` has its answer by the deadline.
  bool wait_until(Clock::time_point deadline);

  /// After `wait_until` has returned true: the next item, or null at the end or before an error.
  const Item* peek() const { return taken_.empty() ? nullptr : &taken_.back(); }

  /// An error of the source is thrown after the items before it.
  std::optional<Item> next(Access access);

  /// The number of the next item. It can be set only before the start.
  std::uint64_t position = 0;

 private:
  struct Slot {
    Item item;
    std::size_t bytes = 0;
    bool done = false;
  };
  struct Entry {
    std::uint64_t item = 0;  ///< The number of the first item that depends on it.
    JournalEntry entry;
  };

  void feed() noexcept;
  void pass_on(std::unique_lock<std::mutex>& lock);
  void queue_entries();
  void hand_over_backlog();
  template <class HasRoom>
  void await_room(std::unique_lock<std::mutex>& lock, HasRoom has_room);
  void run_some() noexcept override;
  bool take_group(std::optional<Clock::time_point> deadline);
  bool await_items(std::unique_lock<std::mutex>& lock, std::optional<Clock::time_point> deadline);
  void forward_entries();
  void dispatch();
  std::size_t count_new_tasks();
  void advance_finished();
  bool is_consumer_due() const;
  void widen_first_window(std::size_t input_bytes);
  void resize_window(const Slot& slot);
  void await_allowance();
  bool has_finished_all() const {
    return (ended_ || (at_limit_ && finished_ > 0)) && finished_ == slots_.size();
  }
  bool is_over_budget() const { return held_bytes_ > settings_.most_bytes && finished_ > 0; }
  /// How many items change hands at once. A queue with tasks takes smaller groups, to keep the pool fed.
  std::size_t group() const {
    return settings_.groups_items ? std::max<std::size_t>(1, window_ / (settings_.task ? 4 : 2)) : 1;
  }
  bool has_room_for_a_group() const { return slots_.size() + group() <= window_ && !is_over_budget(); }

  Settings settings_;
  std::stop_source stop_;
  StopLink link_;
  Journal source_journal_;

  // Only the consumer uses these.
  bool started_ = false;
  std::vector<Item> taken_;  // The next item is the last.
  std::vector<Entry> taken_entries_;
  std::size_t forwarded_ = 0;
  bool drained_ = false;

  std::mutex mutex_;
  std::condition_variable room_;
  std::condition_variable ready_;
  std::deque<Slot> slots_;
  std::deque<Entry> entries_;
  std::uint64_t first_ = 0;   // The number of the first slot's item.
  std::size_t claimed_ = 0;   // The slots that the pool has started on.
  std::size_t finished_ = 0;  // The leading slots that are done.
  std::size_t submitted_ = 0;
  std::size_t window_;
  std::size_t item_bytes_ = 0;
  std::size_t held_bytes_ = 0;
  std::size_t task_size_ = 1;
  std::atomic<std::uint64_t> limit_ = 0;  // The first item that a limited queue may not read yet.
  bool at_limit_ = false;
  bool feeder_waits_ = false;
  bool consumer_waits_ = false;
  bool urgent_ = false;
  bool ended_ = false;
  std::exception_ptr failure_;

  std::stop_callback<std::function<void()>> wake_;
  std::thread feeder_;
};

}  // namespace wds::detail
