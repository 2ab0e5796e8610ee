#include "audio/sound.hpp"

#include <soxr.h>

#include <cmath>
#include <numeric>

#include "codec/formats.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds::audio {
namespace {

Sound remixed(const Sound& sound, int channels, const Limits& limits) {
  if (channels > 1 && sound.channels > 1) return remix_with_ffmpeg(sound, channels, limits);
  Sound mixed{.channels = channels, .rate = sound.rate, .start = sound.start};
  float* out = mixed.grow(sound.frames(), limits);
  for (auto frame = sound.samples.begin(); frame != sound.samples.end(); frame += sound.channels)
    out = std::fill_n(
        out, channels,
        std::accumulate(frame, frame + sound.channels, 0.0F) / static_cast<float>(sound.channels));
  return mixed;
}

Sound resampled(const Sound& sound, int rate, const Limits& limits) {
  Sound result{.channels = sound.channels, .rate = rate, .start = sound.start, .speakers = sound.speakers};
  const std::int64_t frames = std::llround(static_cast<double>(sound.frames()) * rate / sound.rate);
  float* out = result.grow(frames, limits);
  if (frames == 0) return result;
  const soxr_quality_spec_t quality = soxr_quality_spec(SOXR_HQ, 0);
  const soxr_runtime_spec_t one_thread = soxr_runtime_spec(1);
  const soxr_error_t error =
      soxr_oneshot(sound.rate, rate, sound.channels, sound.samples.data(), sound.frames(), nullptr, out,
                   frames, nullptr, nullptr, &quality, &one_thread);
  if (error != nullptr)
    throw DataError(cat("sound at a rate of ", sound.rate, " cannot be resampled (", error, "); replace it"));
  return result;
}

}  // namespace

Sound converted(Sound sound, const Conversion& conversion, const Limits& limits) {
  const int channels = conversion.channels.value_or(sound.channels);
  const int rate = conversion.rate.value_or(sound.rate);
  if (channels < sound.channels) sound = remixed(sound, channels, limits);  // Fewer channels resample faster.
  if (rate != sound.rate) sound = resampled(sound, rate, limits);
  return channels == sound.channels ? sound : remixed(sound, channels, limits);
}

std::string checked_settings(const Conversion& conversion) {
  constexpr int highest_rate = 1'000'000;
  constexpr int most_channels = 8;
  const auto [rate, channels] = conversion;
  if (rate.value_or(1) < 1 || rate > highest_rate || channels.value_or(1) < 1 || channels > most_channels)
    throw UsageError(cat("sound can be converted to a rate of 1 to ", highest_rate, ", and to 1 to ",
                         most_channels, " channels"));
  return cat(rate ? cat(" at ", *rate) : "", channels ? cat(" in ", *channels, " channels") : "");
}

}  // namespace wds::audio
