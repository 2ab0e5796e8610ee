#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "wds/core/value.hpp"

namespace wds {

struct DecodeContext;

/// Seconds from the first frame of a recording. The end is not part of the range.
struct TimeRange {
  double start = 0;
  double end = std::numeric_limits<double>::infinity();
};

/// The part of a sample's recordings that is to be read.
struct Window {
  TimeRange range{};
  /// The seconds of every window, if they are fixed. A shorter range is padded to them.
  std::optional<double> length{};

  double seconds() const { return length.value_or(range.end - range.start); }

  /// Throws a `UsageError` if `what`, which lasts that long, can never fit.
  void require_room(const char* what, double own_seconds) const;
};

/// A field that runs in time: a video, a sound, or an array with a row for each moment.
struct Recording {
  std::string field{};
  double seconds = 0;           ///< When it ends.
  std::vector<double> times{};  ///< When each frame or row begins. Sound has none.
  double start = 0;             ///< Above zero if its own times say that it began late.
};

/// The recordings that a decoder has opened, and how it reads a window of them.
struct Timeline {
  std::vector<Recording> recordings{};
  /// Gives the window's fields. It is called from several threads at once.
  std::function<Fields(const Window&, DecodeContext&)> read{};
};

}  // namespace wds
