#pragma once

#include <vector>

#include "wds/codec/recording.hpp"

/// Finding the frames of a video, or the rows of an array, by their times.
namespace wds {

/// Times that differ by less are the same. Matroska stores them in whole milliseconds.
inline constexpr double time_rounding = 1e-3;

/// The frame that is current at a time, or else the first. `times` ascend, and there is at least one.
std::size_t frame_at(const std::vector<double>& times, double time);

/// The last frame that begins inside a range, or else the one that is current throughout it.
std::size_t last_frame_in(const std::vector<double>& times, const TimeRange& range);

/// The part of a range that lies in a recording of that length. Throws if there is none.
TimeRange inside_recording(const TimeRange& range, double seconds);

}  // namespace wds
