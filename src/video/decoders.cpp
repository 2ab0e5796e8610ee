// Whole videos, and ranges of time in them.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "codec/dispatch.hpp"
#include "codec/formats.hpp"
#include "codec/frame_times.hpp"
#include "core/text.hpp"
#include "video/frames.hpp"
#include "video/verifier.hpp"
#include "wds/core/error.hpp"

namespace wds::video {
namespace {

std::vector<std::size_t> all_frames(const VideoFile& video) {
  std::vector<std::size_t> numbers(video.times().size());
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

std::vector<std::size_t> frames_in_range(const Recording& own, const TimeRange& range,
                                         std::optional<double> rate, const Limits& limits) {
  const TimeRange inside = inside_recording(range, own.seconds);
  std::vector<std::size_t> numbers;
  if (rate) {
    const double frames = std::ceil((inside.end - inside.start - time_rounding) * *rate);
    checked_size(DType::uint64, {static_cast<std::int64_t>(std::clamp(frames, 1.0, 1e15))}, limits);
    numbers = frames_in_window(
        own.times, {.frames = static_cast<int>(std::clamp(frames, 1.0, 1e9)), .rate = rate}, {inside});
  } else {
    numbers.resize(last_frame_in(own.times, inside) + 1 - frame_at(own.times, inside.start));
    std::iota(numbers.begin(), numbers.end(), frame_at(own.times, inside.start));
  }
  return numbers;
}

}  // namespace

Decoder decoder(image::Format format, std::optional<audio::Conversion> sound) {
  Decoder whole{
      cat("video(", checked_name(format), sound ? ", sound" + audio::checked_settings(*sound) : "", ")"),
      video_extensions(), [format, sound](const Bytes& bytes, DecodeContext& context) {
        VideoFile video(bytes.view(), context);
        const Frames frames = video.with_true_frames(
            [&] { return decode_frames(video, all_frames(video), {.format = format}, nullptr, context); });
        Fields named{{"frames", frames.pixels}, {"times", Array::of(video.times())}};
        if (!sound) return named;
        const audio::Sound track = sound_track(bytes, *sound, context);
        named.set("waveform", sound_between(track, video.times()[0],
                                            std::max(video.end_of(video.times().size() - 1),
                                                     track.start + static_cast<double>(track.frames()) /
                                                                       std::max(1, track.rate)),
                                            context.limits));
        named.set("rate", track.rate);
        return named;
      }};
  return refused_in_windows(std::move(whole), "video.clip() or a crop");
}

Decoder verifier() {
  return {"verify video", video_extensions(), [](const Bytes& bytes, DecodeContext& context) {
            const ffmpeg::Backend& ffmpeg = ffmpeg::backend("video");
            // Browsers record speech as webm or mp4 with no picture.
            const bool has_sound = ffmpeg.read_sound(bytes.view(), context, false).has_value();
            if (has_sound && !ffmpeg.open_video(bytes.view(), context)) return Value();
            VideoFile video(bytes.view(), context);
            video.with_true_frames([&] { video.decode(all_frames(video), [](std::size_t) {}); });
            return Value();
          }};
}

Fields decode(const Bytes& file, const TimeRange& range, std::optional<double> rate, image::Format format,
              const Limits& limits) {
  constexpr double highest_rate = 1e4;
  checked_name(format);
  if (rate && !(*rate > 0 && *rate <= highest_rate))
    throw UsageError(
        cat("frames cannot be taken at a rate of ", *rate, "; give one above 0, up to ", highest_rate));
  const DecodeContext context{.limits = limits};
  VideoFile video(file.view(), context);
  return video.with_true_frames([&] {
    const Recording own = video.recording();
    const std::vector<std::size_t> numbers = frames_in_range(own, range, rate, limits);
    return Fields{{"frames", decode_frames(video, numbers, {.format = format}, nullptr, context).pixels},
                  {"times", times_of(own.times, numbers)}};
  });
}

double duration(const Bytes& file, const Limits& limits) {
  const DecodeContext context{.limits = limits};
  return VideoFile(file.view(), context).recording().seconds;
}

}  // namespace wds::video
