#include "codec/frame_times.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

/// Sensors may run at thousands of rows a second.
double rounding_of(const std::vector<double>& times) {
  const double step = (times.back() - times[0]) / static_cast<double>(times.size());
  return std::min(time_rounding, step / 4);
}

}  // namespace

void Window::require_room(const char* what, double own_seconds) const {
  if (!length || own_seconds <= *length + time_rounding) return;
  throw UsageError(cat(what, " of ", own_seconds, " s does not fit into windows of ", *length,
                       " s; shorten it, or make the windows longer"));
}

std::size_t frame_at(const std::vector<double>& times, double time) {
  return std::upper_bound(times.begin() + 1, times.end(), time + rounding_of(times)) - times.begin() - 1;
}

std::size_t last_frame_in(const std::vector<double>& times, const TimeRange& range) {
  const auto later = std::lower_bound(times.begin() + 1, times.end(), range.end - rounding_of(times));
  return std::max<std::size_t>(later - times.begin() - 1, frame_at(times, range.start));
}

TimeRange inside_recording(const TimeRange& range, double seconds) {
  if (!(range.start >= 0 && range.end > range.start)) {
    throw UsageError(cat("a range of time cannot run from ", range.start, " to ", range.end,
                         " s; give a start of 0 or more, and a later end"));
  }
  if (range.start > 0 && range.start >= seconds) {
    throw DataError(cat("the range starts at ", range.start, " s, and the recording ends at ",
                        fixed(seconds, 3), " s; give the times in seconds from its start"));
  }
  return {range.start, std::min(range.end, seconds)};
}

}  // namespace wds
