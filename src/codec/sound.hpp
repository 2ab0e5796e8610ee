#pragma once

#include <cstdint>
#include <vector>

#include "codec/formats.hpp"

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
