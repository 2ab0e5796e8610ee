#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "wds/codec/decoder.hpp"
#include "wds/codec/encoder.hpp"

/// Sound. Link `wds::audio`. The content of a field decides its format, not its name: WAV, FLAC, Ogg, Opus,
/// MP3, AIFF and the others of libsndfile, and where FFmpeg is installed also AAC, m4a and all that it reads.
namespace wds::audio {

/// What a sound is converted to. By default it keeps its own rate and channels.
struct Conversion {
  std::optional<int> rate{};      ///< In frames a second. soxr resamples to it.
  std::optional<int> channels{};  ///< One is the mean of all, and a single channel is copied to all.
};

/// Decodes every field with the extension of a sound to two named values: "waveform", float32 from -1 to 1
/// with shape [channels, frames], and "rate", in frames a second.
Decoder decoder(const Conversion& conversion = {});

/// The same values for a range of time in a sound, or from the first picture of a video. It ends early if the
/// sound does. In WAV, FLAC, MP3 and Opus, little more than that range is decoded.
Fields decode(const Bytes& file, const TimeRange& range = {}, const Conversion& conversion = {},
              const Limits& limits = {});

/// The length of a sound in seconds. In those formats, it decodes next to nothing.
double duration(const Bytes& file, const Limits& limits = {});

/// Where a crop of a longer sound begins.
enum class Start { random, beginning, middle };

struct WaveformOptions {
  int channels = 1;
  std::optional<double> seconds{};  ///< A longer sound is cropped to this length.
  Start start = Start::random;
  bool pad =
      true;  ///< With `seconds`, a shorter sound is filled up with silence, so that all have one shape.
};

/// For batching: decodes `field` (or the alternatives in "wav;flac"), which may also be a video, to a plain
/// float32 array at `rate`. Its shape is [frames] for one channel, and otherwise [channels, frames]. If it
/// pads, the sample gains "<field>.length", the number of frames that are real. All fields that it matches
/// are cropped at the same time. In `Pipeline::windows` it starts with the window, and by default is as long.
Decoder waveform(std::string_view field, int rate, const WaveformOptions& options = {});

/// Writes what `decoder` gives: wav as float, flac with 24 bits, aiff and au as float.
std::vector<Encoder> encoders();

}  // namespace wds::audio
