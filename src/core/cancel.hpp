#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <utility>

namespace wds {

/// Unwinds a thread whose work is no longer wanted. It is no `std::exception`, so that no error
/// handler, ours or a user's, mistakes it for bad data. It never reaches the consumer.
struct Cancelled {};

inline void throw_if_stopped(const std::stop_token& stop) {
  if (stop.stop_requested()) throw Cancelled{};
}

/// Sleeps, but throws `Cancelled` as soon as a stop is requested.
inline void sleep_for(std::chrono::duration<double> time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
  throw_if_stopped(stop);
}

/// While it lives, `stop` ends the waits of the calls on this thread that take no token of their own, such as
/// listing shards or writing an index. This is how a binding for another language handles Ctrl-C.
class Interruptible {
 public:
  explicit Interruptible(std::stop_token stop) : outer_(std::exchange(current(), std::move(stop))) {}
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible() { current() = std::move(outer_); }

  /// This thread's token, which is empty outside any such scope.
  static std::stop_token token() { return current(); }

 private:
  static std::stop_token& current() {
    thread_local std::stop_token stop;
    return stop;
  }

  std::stop_token outer_;
};

/// While it lives, a stop requested of `from` is requested of `to` as well.
class StopLink {
 public:
  StopLink(const std::stop_token& from, const std::stop_source& to) : callback_(from, Forward{to}) {}

 private:
  struct Forward {
    std::stop_source to;
    void operator()() const { to.request_stop(); }
  };
  std::stop_callback<Forward> callback_;
};

}  // namespace wds
