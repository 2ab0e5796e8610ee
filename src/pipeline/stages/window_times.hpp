#pragma once

#include "wds/core/random.hpp"
#include "wds/pipeline/windows.hpp"

namespace wds::detail {

/// A window, and the index of the range that it lies in.
struct PlacedWindow {
  Window window;
  std::size_t range = 0;
};

/// Throws `UsageError` for settings that contradict each other.
void check_window_options(const WindowOptions& options);

/// Chooses the windows of a sample. Where there is a choice, they start at one of the `frame_times`.
std::vector<PlacedWindow> place_windows(const Sample& sample, const std::vector<Recording>& recordings,
                                        const std::vector<double>& frame_times, const WindowOptions& options,
                                        Random& random);

}  // namespace wds::detail
