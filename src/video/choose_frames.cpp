#include <algorithm>
#include <cmath>

#include "codec/frame_times.hpp"
#include "core/text.hpp"
#include "video/video_file.hpp"
#include "wds/core/error.hpp"

namespace wds::video {

std::vector<std::size_t> choose_frames(const std::vector<double>& times, const ClipOptions& clip,
                                       Random& random) {
  const std::size_t count = times.size();
  const auto steps = static_cast<std::size_t>(clip.frames - 1);
  const double duration =
      count == 1 ? 0
                 : (times.back() - times[0]) * static_cast<double>(count) / static_cast<double>(count - 1);
  const auto frames_up_to = [&](double time) -> std::size_t {
    return std::ranges::upper_bound(times, time + time_rounding) - times.begin();
  };
  const double rate = clip.rate.value_or(1);

  // How many frames a whole clip could start at.
  const std::size_t starts = clip.start == Start::spread ? count - std::min(count, steps)
                             : clip.rate ? frames_up_to(times.back() - static_cast<double>(steps) / rate)
                                         : count - std::min(count, steps * clip.stride);
  if (starts == 0 && clip.when_short == WhenShort::fail) {
    throw DataError(
        cat("the video's ", count, " frames (", fixed(duration, 2),
            " s) are too few for the clip; skip such samples, or choose another rule for short videos"));
  }
  const std::size_t first = starts == 0                   ? 0
                            : clip.start == Start::random ? random.below(starts)
                            : clip.start == Start::middle ? (starts - 1) / 2
                                                          : 0;
  const bool loops = starts == 0 && clip.when_short == WhenShort::loop;

  std::vector<std::size_t> frames;
  for (std::size_t step = 0; step <= steps; ++step) {
    if (clip.start == Start::spread) {
      frames.push_back(steps == 0 ? count / 2 : (2 * step * (count - 1) + steps) / (2 * steps));
    } else if (clip.rate) {
      const double later = static_cast<double>(step) / rate;
      const double in_video =
          loops && duration > 0 ? std::fmod(later + time_rounding, duration) - time_rounding : later;
      frames.push_back(std::max<std::size_t>(1, frames_up_to(times[first] + in_video)) - 1);
    } else {
      const std::size_t frame = first + step * clip.stride;
      frames.push_back(loops ? frame % count : std::min(frame, count - 1));
    }
  }
  return frames;
}

std::vector<std::size_t> frames_in_window(const std::vector<double>& times, const ClipOptions& clip,
                                          const Window& window) {
  window.require_room("a clip", seconds_of(clip, window));
  const double step = seconds_of(clip, window) / clip.frames;
  const double seconds = window.range.end - window.range.start;
  const std::size_t last = last_frame_in(times, window.range);
  std::vector<std::size_t> frames;
  for (int i = 0; i < clip.frames; ++i) {
    double later = i * step;
    if (i > 0 && later + time_rounding > seconds && clip.when_short == WhenShort::fail) {
      throw DataError(cat("the window has only ", fixed(seconds, 2),
                          " s of video; skip such samples, or choose another rule for short videos"));
    }
    if (clip.when_short == WhenShort::loop && seconds > 0)
      later = std::fmod(later + time_rounding, seconds) - time_rounding;
    frames.push_back(std::min(last, frame_at(times, window.range.start + later)));
  }
  return frames;
}

}  // namespace wds::video
