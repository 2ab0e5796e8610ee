#pragma once

#include "codec/sound.hpp"
#include "wds/audio.hpp"

namespace wds::audio {

/// Nothing if libsndfile does not know the format.
std::optional<Sound> read_with_sndfile(std::string_view file, const DecodeContext& context);

/// A sound whose length is known, and of which any part can be decoded without the rest.
struct Seekable {
  int rate = 1;
  std::int64_t frames = 0;
  /// Decodes frames that the sound has. The file's bytes must still be there.
  std::function<Sound(std::int64_t first, std::int64_t count, const DecodeContext&)> read{};
};

/// Nothing if the format cannot seek exactly, or if the file may be damaged. Decoding all of it then tells.
std::optional<Seekable> seek_with_sndfile(std::string_view file);
std::optional<Seekable> seek_in_mp3(std::string_view file);

/// libsndfile stops at the length that it guesses for an MP3 with no length header, so libmpg123 reads these.
Sound read_mp3(std::string_view file, const DecodeContext& context);

/// Whether a frame of MPEG layer III comes first. libsndfile would print warnings on some.
bool starts_like_mp3(std::string_view file);

/// Nothing if the file has no sound track. With `fills_gaps`, silence stands where a recording dropped out.
std::optional<Sound> read_with_ffmpeg(std::string_view file, const DecodeContext& context,
                                      bool fills_gaps = false);

/// The same, but the sound track of a video starts with its first frame, and keeps in step with it.
std::optional<Sound> read_in_step_with_video(std::string_view file, const DecodeContext& context);

/// Mixes surround sound to the usual layout of that many channels.
Sound remix_with_ffmpeg(const Sound& sound, int channels, const Limits& limits);

Sound converted(Sound sound, const Conversion& conversion, const Limits& limits);

/// Checks the settings, and returns them as text for a decoder's name.
std::string checked_settings(const Conversion& conversion);

}  // namespace wds::audio
