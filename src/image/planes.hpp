#pragma once

#include <array>
#include <cstdint>

#include "wds/core/bytes.hpp"
#include "wds/image_geometry.hpp"

namespace wds::image {

/// 8-bit grey or RGB pixels, with one plane for each channel and no gaps between rows.
struct Planes {
  /// So many bytes after each plane may be read and written, so that loops can take whole vectors.
  static constexpr std::size_t spare = 64;

  Planes(int columns, int rows, int channel_count)
      : width(columns),
        height(rows),
        channels(channel_count),
        bytes(Bytes::allocate_aligned(step() * channels)) {}

  std::size_t area() const { return static_cast<std::size_t>(width) * height; }
  std::size_t step() const { return (area() + 2 * spare - 1) / spare * spare; }
  std::uint8_t* row(int channel, int y = 0) const {
    return reinterpret_cast<std::uint8_t*>(bytes.data()) + channel * step() +
           static_cast<std::size_t>(y) * width;
  }

  int width;
  int height;
  int channels;
  Bytes bytes;
};

/// How the levels of `Planes` are to be written into an array.
struct Layout {
  bool channels_first = false;
  bool floating = false;
  std::array<float, 3> zero{};  ///< A float is its level less `zero`, divided by `unit`.
  std::array<float, 3> unit{};
};

/// Fills `target`, which has room for exactly these pixels.
void write_planes(const Planes& planes, const Layout& layout, std::byte* target);

}  // namespace wds::image
