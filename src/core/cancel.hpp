#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>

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
