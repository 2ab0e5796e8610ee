#include <algorithm>
#include <bit>
#include <cmath>

#include "ffmpeg/versioned/readers.hpp"
#include "ffmpeg/versioned/track.hpp"
#include "wds/core/error.hpp"

namespace wds::ffmpeg::WDS_FFMPEG_NAMESPACE {
namespace {

using audio::Sound;
using audio::Speaker;

#if LIBAVCODEC_VERSION_MAJOR >= 60
using Layout = AVChannelLayout;

Layout layout_of(const AVFrame& frame) { return frame.ch_layout; }

Layout usual_layout(int channels) {
  Layout layout{};
  library().av_channel_layout_default(&layout, channels);
  return layout;
}

Layout layout_of_mask(std::uint64_t mask) {
  Layout layout{};
  library().av_channel_layout_from_mask(&layout, mask);
  return layout;
}

std::vector<Speaker> speakers_of(const Layout& layout) {
  std::vector<Speaker> speakers;
  for (int channel = 0; channel < layout.nb_channels; ++channel) {
    const int number = library().av_channel_layout_channel_from_index(&layout, channel);
    if (number < 0 || number > 63 || std::ranges::count(speakers, Speaker{number}) > 0) return {};
    speakers.push_back(Speaker{number});
  }
  return speakers;
}

SwrContext* new_converter(Layout from, AVSampleFormat format, Layout to, int rate) {
  SwrContext* made = nullptr;  // It stays null if the call fails.
  library().swr_alloc_set_opts2(&made, &to, AV_SAMPLE_FMT_FLT, rate, &from, format, rate, 0, nullptr);
  return made;
}
#else
/// AVChannelLayout came with FFmpeg 5.1, which has the sonames of 5.0.
struct Layout {
  int nb_channels;
  std::int64_t mask;  // 0 if the channels have no names.
};

Layout layout_of(const AVFrame& frame) {
  const bool fits = std::popcount(frame.channel_layout) == frame.channels;
  return {frame.channels, fits ? static_cast<std::int64_t>(frame.channel_layout) : 0};
}

Layout usual_layout(int channels) { return {channels, library().av_get_default_channel_layout(channels)}; }

Layout layout_of_mask(std::uint64_t mask) { return {std::popcount(mask), static_cast<std::int64_t>(mask)}; }

std::vector<Speaker> speakers_of(const Layout& layout) {
  return audio::speakers_of_mask(layout.mask, layout.nb_channels);
}

SwrContext* new_converter(Layout from, AVSampleFormat format, Layout to, int rate) {
  SwrContext* made = library().swr_alloc_set_opts(nullptr, to.mask, AV_SAMPLE_FMT_FLT, rate, from.mask,
                                                  format, rate, 0, nullptr);
  if (made == nullptr) return nullptr;
  library().av_opt_set_int(made, "ich", from.nb_channels, 0);
  library().av_opt_set_int(made, "och", to.nb_channels, 0);
  return made;
}
#endif

/// Turns frames of any sample format into floats with the channels side by side. It keeps the rate.
Owned<SwrContext> open_converter(Layout from, AVSampleFormat format, Layout to, int rate) {
  Owned<SwrContext> converter(new_converter(from, format, to, rate),
                              [](SwrContext* own) { library().swr_free(&own); });
  if (!converter || library().swr_init(converter.get()) < 0)
    throw DataError("FFmpeg cannot convert the sound's channels; store it as mono or stereo");
  return converter;
}

void append(Sound& sound, SwrContext* converter, const std::uint8_t** data, int frames,
            const Limits& limits) {
  auto* out = reinterpret_cast<std::uint8_t*>(sound.grow(frames, limits));
  if (library().swr_convert(converter, &out, frames, data, frames) != frames)
    throw DataError("FFmpeg cannot convert the sound's samples; store it in another format");
}

}  // namespace

std::optional<Sound> read_sound_track(std::string_view file, const DecodeContext& context, bool fills_gaps) {
  Track track(file, AVMEDIA_TYPE_AUDIO, context);
  if (!track.exists()) return std::nullopt;
  Sound sound;
  Owned<SwrContext> converter(nullptr, nullptr);
  int format = 0;
  const auto use = [&](const AVFrame& frame) {
    const Layout layout = layout_of(frame);
    if (!converter) {
      format = frame.format;
      sound = {.channels = layout.nb_channels,
               .rate = frame.sample_rate,
               .start = frame.pts == AV_NOPTS_VALUE ? 0 : track.seconds(frame.pts),
               .speakers = layout.nb_channels > 2 ? speakers_of(layout) : std::vector<Speaker>()};
      const Layout unchanged = usual_layout(sound.channels);
      converter = open_converter(unchanged, static_cast<AVSampleFormat>(format), unchanged, sound.rate);
    }
    if (frame.format != format || frame.sample_rate != sound.rate || layout.nb_channels != sound.channels)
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

Sound remix_sound(const Sound& sound, int channels, const Limits& limits) {
  const LogCapture quiet;
  std::uint64_t mask = sound.speakers.empty() ? audio::usual_speaker_mask(sound.channels) : 0;
  for (const Speaker speaker : sound.speakers) mask |= std::uint64_t{1} << static_cast<unsigned>(speaker);
  const auto converter = open_converter(mask != 0 ? layout_of_mask(mask) : usual_layout(sound.channels),
                                        AV_SAMPLE_FMT_FLT, usual_layout(channels), sound.rate);
  Sound mixed{.channels = channels, .rate = sound.rate, .start = sound.start};
  constexpr std::int64_t block = 1 << 16;
  for (std::int64_t first = 0; first < sound.frames(); first += block) {
    const auto* data = reinterpret_cast<const std::uint8_t*>(&sound.samples[first * sound.channels]);
    append(mixed, converter.get(), &data, static_cast<int>(std::min(block, sound.frames() - first)), limits);
  }
  return mixed;
}

}  // namespace wds::ffmpeg::WDS_FFMPEG_NAMESPACE
