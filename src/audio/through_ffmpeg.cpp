#include "audio/sound.hpp"
#include "core/shared_library.hpp"

#ifdef WDS_SONAME_avcodec
#include <cmath>

#include "ffmpeg/track.hpp"
#include "wds/core/error.hpp"

namespace wds::audio {
namespace {

/// Turns frames of any sample format into floats with the channels side by side. It keeps the rate.
ffmpeg::Owned<SwrContext> open_converter(AVChannelLayout from, AVSampleFormat format, AVChannelLayout to,
                                         int rate) {
  SwrContext* made = nullptr;
  const int result = ffmpeg::library().swr_alloc_set_opts2(&made, &to, AV_SAMPLE_FMT_FLT, rate, &from, format,
                                                           rate, 0, nullptr);
  ffmpeg::Owned<SwrContext> converter(made, [](SwrContext* own) { ffmpeg::library().swr_free(&own); });
  if (result < 0 || ffmpeg::library().swr_init(made) < 0)
    throw DataError("FFmpeg cannot convert the sound's channels; store it as mono or stereo");
  return converter;
}

void append(Sound& sound, SwrContext* converter, const std::uint8_t** data, int frames,
            const Limits& limits) {
  auto* out = reinterpret_cast<std::uint8_t*>(sound.grow(frames, limits));
  if (ffmpeg::library().swr_convert(converter, &out, frames, data, frames) != frames)
    throw DataError("FFmpeg cannot convert the sound's samples; store it in another format");
}

}  // namespace

std::optional<Sound> read_with_ffmpeg(std::string_view file, const DecodeContext& context, bool fills_gaps) {
  ffmpeg::Track track(file, AVMEDIA_TYPE_AUDIO, context);
  if (!track.exists()) return std::nullopt;
  Sound sound;
  ffmpeg::Owned<SwrContext> converter(nullptr, nullptr);
  int format = 0;
  const auto use = [&](const AVFrame& frame) {
    if (!converter) {
      format = frame.format;
      sound = {.channels = frame.ch_layout.nb_channels,
               .rate = frame.sample_rate,
               .start = frame.pts == AV_NOPTS_VALUE ? 0 : track.seconds(frame.pts)};
      converter =
          open_converter(frame.ch_layout, static_cast<AVSampleFormat>(format), frame.ch_layout, sound.rate);
    }
    if (frame.format != format || frame.sample_rate != sound.rate ||
        frame.ch_layout.nb_channels != sound.channels)
      track.refuse("its rate or channels change");
    constexpr double jitter =
        0.04;  // Smaller steps come from the recorder's clock, and nobody would see them.
    constexpr double longest_gap = 1e6;
    const double gap = frame.pts == AV_NOPTS_VALUE ? 0
                                                   : track.seconds(frame.pts) - sound.start -
                                                         static_cast<double>(sound.frames()) / sound.rate;
    if (fills_gaps && gap > jitter)
      sound.grow(std::llround(std::min(gap, longest_gap) * sound.rate), context.limits);
    append(sound, converter.get(), const_cast<const std::uint8_t**>(frame.extended_data), frame.nb_samples,
           context.limits);
  };
  for (const auto& packet : track.packets()) track.decode(packet.get(), use);
  track.decode(nullptr, use);
  if (!converter) track.refuse("it has no frames");
  return sound;
}

Sound remix_with_ffmpeg(const Sound& sound, int channels, const Limits& limits) {
  const auto layout_of = [](int count) {
    AVChannelLayout layout{};
    ffmpeg::library().av_channel_layout_default(&layout, count);
    return layout;
  };
  const ffmpeg::LogCapture quiet;
  const auto converter =
      open_converter(layout_of(sound.channels), AV_SAMPLE_FMT_FLT, layout_of(channels), sound.rate);
  Sound mixed{.channels = channels, .rate = sound.rate, .start = sound.start};
  constexpr std::int64_t block = 1 << 16;
  for (std::int64_t first = 0; first < sound.frames(); first += block) {
    const auto* data = reinterpret_cast<const std::uint8_t*>(&sound.samples[first * sound.channels]);
    append(mixed, converter.get(), &data, static_cast<int>(std::min(block, sound.frames() - first)), limits);
  }
  return mixed;
}

}  // namespace wds::audio
#else
namespace wds::audio {

std::optional<Sound> read_with_ffmpeg(std::string_view /*file*/, const DecodeContext& /*context*/,
                                      bool /*fills_gaps*/) {
  refuse_format_left_out("sound such as AAC",
                         "FFmpeg (libavformat-dev, libswscale-dev and libswresample-dev on Debian)");
}

Sound remix_with_ffmpeg(const Sound& /*sound*/, int /*channels*/, const Limits& /*limits*/) {
  refuse_format_left_out("mixing surround sound",
                         "FFmpeg (libavformat-dev, libswscale-dev and libswresample-dev on Debian)");
}

}  // namespace wds::audio
#endif
