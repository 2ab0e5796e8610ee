#pragma once

#include "wds/audio.hpp"

namespace wds::audio {

/// Decoded sound, with the channels of each frame side by side.
struct Sound {
  std::vector<float> samples{};
  int channels = 1;
  int rate = 1;
  double start = 0;  ///< The time of its first frame in its file, in seconds.

  std::int64_t frames() const { return static_cast<std::int64_t>(samples.size()) / channels; }

  /// Makes room for more frames at the end, within the limit, and returns where they go.
  float* grow(std::int64_t more, const Limits& limits);

  /// A copy of some frames, with the shape [channels, count]. Those before the start or past the end are
  /// silent.
  Array planar(std::int64_t first, std::int64_t count, const Limits& limits) const;
};

/// Nothing if libsndfile does not know the format.
std::optional<Sound> read_with_sndfile(std::string_view file, const DecodeContext& context);

/// libsndfile stops at the length that it guesses for an MP3 with no length header, so libmpg123 reads these.
Sound read_mp3(std::string_view file, const DecodeContext& context);

/// Whether a frame of MPEG layer III comes first, after any tag. libsndfile would print warnings on some.
bool starts_like_mp3(std::string_view file);

/// Nothing if the file has no sound track. With `fills_gaps`, silence stands where a recording dropped out.
std::optional<Sound> read_with_ffmpeg(std::string_view file, const DecodeContext& context,
                                      bool fills_gaps = false);

/// Mixes surround sound by the usual layouts of both numbers of channels.
Sound remix_with_ffmpeg(const Sound& sound, int channels, const Limits& limits);

Sound converted(Sound sound, const Conversion& conversion, const Limits& limits);

/// Checks the settings, and returns them as text for a decoder's name.
std::string checked_settings(const Conversion& conversion);

}  // namespace wds::audio
