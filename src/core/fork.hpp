#pragma once

#include <pthread.h>

namespace wds {

/// A number that differs between a process and its forked child. It is much cheaper than `getpid`.
inline unsigned fork_count() {
  static unsigned count = 0;
  [[maybe_unused]] static const int registered = ::pthread_atfork(nullptr, nullptr, [] { ++count; });
  return count;
}

}  // namespace wds
