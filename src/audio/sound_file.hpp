#pragma once

#include "audio/sound.hpp"

namespace wds::audio {

/// Where time starts in the sound track of a video: with its own first frame, or with the first picture.
enum class Clock { of_sound, of_video };

/// Decodes all of a file, and converts it.
Sound read_sound(std::string_view file, const Conversion& conversion, const DecodeContext& context,
                 Clock clock = Clock::of_sound);

/// A sound of which parts are read as if all of it had been decoded and converted. Where its format cannot
/// seek, that is what happens, once. It may be read from several threads.
class SoundFile {
 public:
  SoundFile(Bytes file, const Conversion& conversion, Clock clock, const DecodeContext& context);

  int rate() const { return rate_; }
  std::int64_t frames() const { return frames_; }
  double seconds() const { return static_cast<double>(frames_) / rate_; }

  /// Those frames, which it must have, with the shape [channels, count].
  Array read(std::int64_t first, std::int64_t count, const DecodeContext& context) const;

 private:
  Bytes file_;
  Conversion conversion_;
  std::optional<Seekable> seekable_;
  Sound whole_;
  int rate_ = 1;
  std::int64_t frames_ = 0;
};

}  // namespace wds::audio
