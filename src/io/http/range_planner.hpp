#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

namespace wds {

/// Decides whether a reader that passes over some members asks for the others by range, or streams them all.
/// One planner serves a worker's shards in turn, since they are much alike.
class RangePlanner {
 public:
  /// Reading through a gap of this size takes about as long as a new request.
  static constexpr std::uint64_t largest_read_gap = std::uint64_t{1} << 20U;

  /// Notes how long the server took to begin an answer.
  void note_latency(std::chrono::duration<double> latency);
  void note_read(std::uint64_t bytes);
  void note_gap(std::uint64_t bytes);

  /// Whether a new request is quicker than reading through a gap of this size.
  bool is_worth_a_request(std::uint64_t gap) const;

  /// Whether such gaps have lately been larger than all that was read.
  bool uses_ranges() const { return skipped_ > read_; }

  /// Notes how long one answer took to advance by that many bytes.
  void note_stream(std::uint64_t bytes, std::chrono::duration<double> time);

  /// Whether one stream is quicker than many requests, if those would fetch this share of its bytes.
  bool prefers_stream(double share) const;

  /// The largest gap that is better read than passed over, when that many requests are in flight at once.
  std::uint64_t largest_joined_gap(std::size_t requests) const;

  /// How many bytes to ask for, when `wanted` are needed now and `run` have been read since the last gap.
  static std::uint64_t range_size(std::uint64_t wanted, std::uint64_t run);

 private:
  void forget_the_past();

  std::uint64_t read_ = 0;
  std::uint64_t skipped_ = 0;
  unsigned answers_ = 0;
  std::uint64_t streamed_ = 0;
  std::chrono::duration<double> streaming_time_{};
  std::chrono::duration<double> least_latency_ = std::chrono::hours(1);
};

}  // namespace wds
