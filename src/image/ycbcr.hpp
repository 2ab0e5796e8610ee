#pragma once

#include <cstdint>
#include <vector>

#include "image/planes.hpp"

namespace wds::image {

/// A part of one component's samples.
struct Plane {
  const std::uint8_t* samples = nullptr;  ///< `Planes::spare` bytes may be read from any of them.
  std::size_t stride = 0;
  int left = 0;  ///< The place of the first sample in the whole component.
  int top = 0;
};

/// A region of a JPEG or a lossy WebP, before its colours are converted.
struct YCbCr {
  Size size;         ///< Of the whole picture.
  Size subsampling;  ///< The pixels that share a colour sample: 1 or 2 in each direction.
  /// Whether luma runs from 16 to 235 and colour from 16 to 240, as in video, rather than from 0 to 255.
  bool has_studio_range = false;
  std::vector<Plane> planes{};  ///< Luma alone, or luma, blue and red.
  Bytes memory{};
};

}  // namespace wds::image
