#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "wds/codec/recording.hpp"
#include "wds/core/sample.hpp"

namespace wds {

/// Where windows lie in a recording, or in one of its ranges.
enum class WindowStart {
  random,     ///< Each lies in a part of its own, so several cover the recording evenly.
  beginning,  ///< For one window, or one in each range.
  spread      ///< Evenly from the beginning to the end. A single one lies in the middle.
};

/// Gives the time ranges that a sample names. The sample has its other fields, but not its recordings.
using RangesOf = std::function<std::vector<TimeRange>(const Sample&)>;

struct WindowOptions {
  /// The length of each window. Without it, a window is one of the `ranges`.
  std::optional<double> seconds{};
  /// So many windows come from each sample, and lengths and equal steps survive. By default there is one, or
  /// one for each of the `ranges`.
  std::optional<std::size_t> count{};
  WindowStart start = WindowStart::random;
  /// In place of a count: a window starts every so many seconds, until one has reached the end.
  std::optional<double> step{};
  /// Windows lie inside these. Each has the field "__range__", with the index of its range.
  RangesOf ranges{};
  /// Windows lie inside the shortest recording. If another is longer by more seconds than this, they cannot
  /// be in step, and that is an error of the sample.
  double tolerance = 1;
};

/// The ranges in a field: an array of the shape [n, 2], or a JSON list of pairs or of objects with a "start"
/// and an "end", such as the segments of a transcript.
RangesOf ranges_in(std::string field);

/// The same for a value.
std::vector<TimeRange> time_ranges(const Value& value);

}  // namespace wds
