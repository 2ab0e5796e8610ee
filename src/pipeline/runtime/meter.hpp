#pragma once

#include <chrono>
#include <cstdint>
#include <utility>

#include "pipeline/plan/program.hpp"

namespace wds::detail {

using Clock = std::chrono::steady_clock;

/// Times one instance of a stage, less the timed stages and the waits inside it. It adds to the shared
/// statistics only now and then, since threads that share a counter slow each other down.
class Meter {
 public:
  explicit Meter(StageStats* stats) : stats_(stats) {}
  Meter(Meter&& other) noexcept { *this = std::move(other); }
  Meter& operator=(Meter&& other) noexcept {
    other.flush();
    flush();
    stats_ = other.stats_;
    return *this;
  }
  ~Meter() { flush(); }

  class Timing {
   public:
    explicit Timing(Meter& meter) : meter_(meter) {
      if (meter_.stats_ == nullptr) return;
      outer_inner_ = std::exchange(inner(), {});
      start_ = Clock::now();
    }
    Timing(const Timing&) = delete;
    Timing& operator=(const Timing&) = delete;
    ~Timing() {
      if (meter_.stats_ == nullptr) return;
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
    if (stats_ == nullptr) return;
    stats_->items += std::exchange(items_, 0);
    stats_->nanoseconds += std::chrono::nanoseconds(std::exchange(time_, {})).count();
  }

 private:
  static Clock::duration& inner() {
    thread_local Clock::duration inner{};
    return inner;
  }

  StageStats* stats_ = nullptr;
  std::uint64_t items_ = 0;
  Clock::duration time_{};
};

}  // namespace wds::detail
