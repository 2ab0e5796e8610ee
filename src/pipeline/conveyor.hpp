#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "core/cancel.hpp"
#include "pipeline/pool.hpp"
#include "pipeline/stream.hpp"

namespace wds::detail {

/// Runs a stream ahead on a thread of its own, has the pool work on its items, and hands them over in order.
///
/// Items move between threads in groups, since waking a thread costs more than a small sample does.
/// A consumer that has waited a moment takes whatever there is, so a stalled source holds nothing back.
class Conveyor final : public Cursor, private Pool::Job {
 public:
  /// Works on neighbouring items, of which the first has number `position`. It must not throw.
  using Task = std::function<void(std::span<Item* const> items, std::uint64_t position)>;

  /// Opens what comes before `node` in `scope`. `least_ahead` raises the number of batches in flight.
  Conveyor(const Node& node, const Scope& scope, Task task = {}, std::size_t least_ahead = 0);
  ~Conveyor() override;

  std::optional<Item> next() override;
  std::uint64_t seek(std::uint64_t target) override;
  Length length() override;

  /// Starts reading ahead, which otherwise waits for the first `next`.
  void start();

 private:
  struct Slot {
    Item item;
    std::size_t bytes = 0;
    bool done = false;
  };

  void feed() noexcept;
  bool await_room(std::unique_lock<std::mutex>& lock);
  void run_some() noexcept override;
  bool take_group();
  void dispatch();
  void advance_finished();
  void resize_window(std::size_t item_bytes);
  std::size_t group() const { return std::max<std::size_t>(1, window_ / 4); }

  const Node& node_;
  Run& run_;
  Task task_;
  std::stop_source stop_;
  StopLink link_;
  Stream upstream_;
  std::uint64_t given_ = 0;  // the consumer's position
  std::deque<Item> taken_;   // the consumer's own
  std::optional<Length> length_;

  std::mutex mutex_;
  std::condition_variable room_;
  std::condition_variable ready_;
  std::deque<Slot> slots_;
  std::uint64_t first_ = 0;   // the number of the first slot's item
  std::size_t claimed_ = 0;   // slots that the pool has started on
  std::size_t finished_ = 0;  // leading slots that are done
  std::size_t submitted_ = 0;
  std::size_t least_window_;
  std::size_t window_;
  std::size_t item_bytes_ = 0;
  std::size_t task_size_ = 1;
  bool feeder_waits_ = false;
  bool consumer_waits_ = false;
  bool urgent_ = false;
  bool ended_ = false;
  std::exception_ptr failure_;

  std::stop_callback<std::function<void()>> wake_;
  std::thread feeder_;
};

}  // namespace wds::detail
