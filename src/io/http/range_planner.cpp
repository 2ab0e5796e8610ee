#include "io/http/range_planner.hpp"

#include <algorithm>

namespace wds {

void RangePlanner::note_latency(std::chrono::duration<double> latency) {
  ++answers_;
  least_latency_ = std::min(least_latency_, latency);
}

void RangePlanner::note_read(std::uint64_t bytes) {
  read_ += bytes;
  forget_the_past();
}

void RangePlanner::note_gap(std::uint64_t bytes) {
  if (is_worth_a_request(bytes)) skipped_ += bytes;
  forget_the_past();
}

void RangePlanner::forget_the_past() {
  constexpr std::uint64_t remembered = std::uint64_t{256} << 20U;
  while (read_ + skipped_ > remembered) {
    read_ /= 2;
    skipped_ /= 2;
  }
}

bool RangePlanner::is_worth_a_request(std::uint64_t gap) const {
  constexpr std::uint64_t smallest = std::uint64_t{32} << 10U;
  constexpr double bytes_per_second = 50e6;  // One connection to an object store gives about this.
  constexpr unsigned enough_answers = 16;    // A few may have been slow by chance.
  if (gap < smallest) return false;
  if (gap >= largest_read_gap || answers_ < enough_answers || least_latency_ < std::chrono::milliseconds(5))
    return true;
  return static_cast<double>(gap) > least_latency_.count() * bytes_per_second;
}

void RangePlanner::note_stream(std::uint64_t bytes, std::chrono::duration<double> time) {
  streamed_ += bytes;
  streaming_time_ += time;
}

// An answer that waits for its turn is copied once more, which counts only where the link is no limit.
bool RangePlanner::prefers_stream(double share) const {
  constexpr double fast_bytes_per_second = 400e6;
  const bool is_slow = streaming_time_ > std::chrono::milliseconds(50) &&
                       static_cast<double>(streamed_) < fast_bytes_per_second * streaming_time_.count();
  return share > (is_slow ? 0.95 : 0.4);
}

// At this size, the requests pass over the file at least as fast as one good connection would stream it.
std::uint64_t RangePlanner::largest_joined_gap(std::size_t requests) const {
  constexpr double bytes_per_second = 1e9;
  constexpr double smallest = 64 << 10;  // Receiving this much costs as much CPU time as a request.
  constexpr double largest = largest_read_gap;
  const double latency = answers_ > 0 ? least_latency_.count() : 0;
  return static_cast<std::uint64_t>(
      std::clamp(latency * bytes_per_second / static_cast<double>(requests), smallest, largest));
}

// A long run takes few requests, since they double. The extra bytes bring the header after a member along.
std::uint64_t RangePlanner::range_size(std::uint64_t wanted, std::uint64_t run) {
  constexpr std::uint64_t headers = 2048;
  return std::max(wanted + headers, run);
}

}  // namespace wds
