#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <string>
#include <utility>

namespace wds::detail {

using Clock = std::chrono::steady_clock;

/// What all instances of a stage have done.
struct Tally {
  explicit Tally(std::string stage, bool runs_on_pool = false)
      : name(std::move(stage)), on_pool(runs_on_pool) {}
  std::string name;
  bool on_pool;
  std::atomic<std::uint64_t> items = 0;
  std::atomic<std::int64_t> nanoseconds = 0;
};

/// The same for a stage's queues.
struct QueueTally {
  std::atomic<std::uint64_t> looks = 0;
  std::atomic<std::uint64_t> percent_ready = 0;  ///< Summed over the looks.
  std::atomic<std::int64_t> starved_nanoseconds = 0;
  std::atomic<std::int64_t> blocked_nanoseconds = 0;
};

/// Times one instance of a stage, less the timed stages and the waits inside it. It adds to the shared
/// tally only now and then, since threads that share a counter slow each other down.
class Meter {
 public:
  explicit Meter(Tally* tally) : tally_(tally) {}
  Meter(Meter&& other) noexcept { *this = std::move(other); }
  Meter& operator=(Meter&& other) noexcept {
    other.flush();
    flush();
    tally_ = other.tally_;
    return *this;
  }
  ~Meter() { flush(); }

  class Timing {
   public:
    explicit Timing(Meter& meter) : meter_(meter) {
      if (meter_.tally_ == nullptr) return;
      outer_inner_ = std::exchange(inner(), {});
      start_ = Clock::now();
    }
    Timing(const Timing&) = delete;
    Timing& operator=(const Timing&) = delete;
    ~Timing() {
      if (meter_.tally_ == nullptr) return;
      const Clock::duration total = Clock::now() - start_;
      meter_.time_ += total - std::exchange(inner(), outer_inner_ + total);
      if (meter_.time_ > std::chrono::milliseconds(1)) meter_.flush();
    }

   private:
    Meter& meter_;
    Clock::time_point start_;
    Clock::duration outer_inner_{};
  };

  /// Leaves a wait out of whichever stage this thread is timing.
  static void exclude(Clock::duration wait) { inner() += wait; }

  void count() { ++items_; }

  void flush() {
    if (tally_ == nullptr) return;
    tally_->items += std::exchange(items_, 0);
    tally_->nanoseconds += std::chrono::nanoseconds(std::exchange(time_, {})).count();
  }

 private:
  static Clock::duration& inner() {
    thread_local Clock::duration inner{};
    return inner;
  }

  Tally* tally_ = nullptr;
  std::uint64_t items_ = 0;
  Clock::duration time_{};
};

}  // namespace wds::detail
