#pragma once

#include <chrono>

#include "wds/core/limits.hpp"

namespace wds {

/// How shards, indexes and sidecars are fetched.
struct IoOptions {
  /// How long a server may stay silent while we wait for it.
  std::chrono::duration<double> timeout = std::chrono::seconds(60);
  /// Further attempts after a passing fault. Every new byte renews this budget.
  unsigned retries = 8;
  /// The pause before the second of those attempts, which doubles each time up to 30 s.
  std::chrono::duration<double> backoff = std::chrono::milliseconds(250);
  Limits limits{};
};

}  // namespace wds
