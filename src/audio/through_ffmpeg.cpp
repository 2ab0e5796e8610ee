#include <algorithm>
#include <atomic>
#include <cmath>

#include "audio/sound.hpp"
#include "audio/speakers.hpp"
#include "ffmpeg/backend.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"

namespace wds::audio {
namespace {

/// Any damaged sound ends up with FFmpeg, so its absence must not stop a job that skips bad samples. The
/// warning reaches the user even if a handler skips them quietly.
const ffmpeg::Backend& ffmpeg_for_sample(std::string_view purpose) {
  try {
    return ffmpeg::backend(purpose);
  } catch (const UsageError& error) {
    static std::atomic_flag has_warned;
    if (!has_warned.test_and_set()) warn(error.what());
    throw DataError(error.what());
  }
}

}  // namespace

std::optional<Sound> read_with_ffmpeg(std::string_view file, const DecodeContext& context, bool fills_gaps) {
  std::optional<Sound> sound = ffmpeg_for_sample("sound such as AAC").read_sound(file, context, fills_gaps);
  if (sound) sound = in_speaker_order(std::move(*sound));
  return sound;
}

std::optional<Sound> read_in_step_with_video(std::string_view file, const DecodeContext& context) {
  std::optional<double> first_frame;
  if (const auto video = ffmpeg_for_sample("sound such as AAC").open_video(file, context)) {
    for (const ffmpeg::Packet& packet : video->packets()) {
      if (!packet.is_hidden && packet.pts != ffmpeg::no_timestamp)
        first_frame = std::min(first_frame.value_or(HUGE_VAL), video->seconds(packet.pts));
    }
  }
  std::optional<Sound> sound = read_with_ffmpeg(file, context, first_frame.has_value());
  if (!sound || !first_frame) return sound;
  constexpr double farthest = 1e15;
  const std::int64_t delay =
      std::llround(std::clamp((sound->start - *first_frame) * sound->rate, -farthest, farthest));
  const std::int64_t kept = std::clamp<std::int64_t>(sound->frames() + delay, 0, sound->frames());
  Sound moved{.channels = sound->channels, .rate = sound->rate, .speakers = sound->speakers};
  moved.grow(std::max<std::int64_t>(0, delay), context.limits);
  std::copy_n(sound->samples.end() - kept * sound->channels, kept * sound->channels,
              moved.grow(kept, context.limits));
  return moved;
}

Sound remix_with_ffmpeg(const Sound& sound, int channels, const Limits& limits) {
  return ffmpeg_for_sample("mixing surround sound").remix(sound, channels, limits);
}

}  // namespace wds::audio
