#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <vector>

#include "codec/formats.hpp"

namespace wds::audio {

/// Where a channel is played. The number is that of its bit in a WAV's mask of speakers, and may be higher
/// than those that have names here.
enum class Speaker {
  left,
  right,
  centre,
  low,
  back_left,
  back_right,
  left_of_centre,
  right_of_centre,
  back_centre,
  side_left,
  side_right
};

/// Empty unless the mask has one speaker for each channel.
inline std::vector<Speaker> speakers_of_mask(std::uint64_t mask, int channels) {
  std::vector<Speaker> speakers;
  if (std::popcount(mask) != channels) return speakers;
  for (; mask != 0; mask &= mask - 1) speakers.push_back(static_cast<Speaker>(std::countr_zero(mask)));
  return speakers;
}

/// The speakers of a file that names none, as in FLAC. It is 0 for more than eight channels.
inline std::uint64_t usual_speaker_mask(int channels) {
  constexpr std::array<std::uint64_t, 9> masks{0, 0x4, 0x3, 0x7, 0x33, 0x37, 0x3f, 0x70f, 0x63f};
  return channels < std::ssize(masks) ? masks[channels] : 0;
}

/// Decoded sound, with the channels of each frame side by side.
struct Sound {
  std::vector<float> samples{};
  int channels = 1;
  int rate = 1;
  double start = 0;                 ///< The time of its first frame in its file, in seconds.
  std::vector<Speaker> speakers{};  ///< Of each channel, if the file names them.

  std::int64_t frames() const { return static_cast<std::int64_t>(samples.size()) / channels; }

  /// Makes room for more frames at the end, within the limit, and returns where they go.
  float* grow(std::int64_t more, const Limits& limits);

  /// A copy of some frames, with the shape [channels, count]. Those before the start or past the end are
  /// silent.
  Array planar(std::int64_t first, std::int64_t count, const Limits& limits) const;
};

inline float* Sound::grow(std::int64_t more, const Limits& limits) {
  const std::size_t before = samples.size();
  samples.resize(checked_size(DType::float32, {channels, frames() + more}, limits) / sizeof(float));
  return samples.data() + before;
}

inline Array Sound::planar(std::int64_t first, std::int64_t count, const Limits& limits) const {
  checked_size(DType::float32, {channels, count}, limits);
  Array result(DType::float32, {channels, count});
  float* out = result.values<float>().data();
  const std::int64_t end = frames();
  for (int channel = 0; channel < channels; ++channel) {
    for (std::int64_t frame = first; frame < first + count; ++frame)
      *out++ = frame >= 0 && frame < end ? samples[frame * channels + channel] : 0;
  }
  return result;
}

}  // namespace wds::audio
