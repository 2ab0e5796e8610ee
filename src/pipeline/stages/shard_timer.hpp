#pragma once

#include <algorithm>
#include <optional>

#include "pipeline/runtime/meter.hpp"

namespace wds::detail {

/// Tells when to ask a server for the next shard, from how long shards have taken to arrive and how fast this
/// one is being used up. It decides no order.
class ShardTimer {
 public:
  /// Notes the wait for a shard's first sample.
  void start_shard(Clock::duration waited, bool was_asked_early, std::uint64_t index, std::uint64_t offset) {
    const bool was_too_late = was_asked_early && waited > std::chrono::milliseconds(20);
    lead_ = std::clamp<Seconds>(2 * waited + (was_too_late ? lead_ : Seconds()), lead_, longest_lead);
    start_ = Clock::now();
    first_index_ = index;
    first_offset_ = offset;
  }

  /// Whether it is time, by the number of samples that are left or else by the bytes.
  bool is_due(std::uint64_t index, std::optional<std::uint64_t> end, std::uint64_t offset,
              std::uint64_t size) const {
    const auto done = static_cast<double>(end ? index - first_index_ : offset - first_offset_);
    const auto left = static_cast<double>(end ? *end - index : size - std::min(size, offset));
    return done > 0 && Seconds(Clock::now() - start_) * left / done <= lead_;
  }

 private:
  using Seconds = std::chrono::duration<double>;
  static constexpr Seconds longest_lead{30};

  Seconds lead_{};
  Clock::time_point start_;
  std::uint64_t first_index_ = 0;
  std::uint64_t first_offset_ = 0;
};

}  // namespace wds::detail
