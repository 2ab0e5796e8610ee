#pragma once

#include <cstdint>
#include <string_view>

#include "image/planes.hpp"
#include "wds/image.hpp"

namespace wds::image {

/// Interleaved 8-bit pixels with no gaps between rows.
struct Pixels {
  Pixels(int columns, int rows, int channel_count, const Bytes& memory = {});

  std::size_t stride() const { return static_cast<std::size_t>(width) * static_cast<std::size_t>(channels); }
  std::uint8_t* row(int y) const {
    return reinterpret_cast<std::uint8_t*>(bytes.data()) + static_cast<std::size_t>(y) * stride();
  }

  int width;
  int height;
  int channels;
  Bytes bytes;
};

/// Throws `DataError` if an image of this size is empty or past `limits.pixels`.
Size checked_pixels(std::uint64_t width, std::uint64_t height, const Limits& limits = {.pixels = UINT64_MAX});

/// From grey or RGB, with or without alpha, to grey, RGB or RGBA. Alpha is dropped, or added as opaque.
Pixels with_channels(Pixels pixels, int channels);

/// The RGBA colour of each index.
using Palette = std::array<std::array<std::uint8_t, 4>, 256>;

/// The first channels of each index's colour.
Pixels looked_up(const Pixels& indices, const Palette& palette, int channels);

/// The pixels of an HW or HWC array, with each of a pixel's bytes counted as a channel. They share its
/// memory.
Pixels pixels_in(const Array& picture);

/// Pixels of that kind as an array again.
Array array_of(const Pixels& pixels, DType dtype = DType::uint8);

/// Turns and mirrors pixels by an EXIF orientation.
Pixels turned(const Pixels& pixels, int orientation);

/// Gives a picture the format's channels, as HW or HWC. For a float format, one of more than 8 bits comes as
/// float32 from 0 to 1. Any other comes as uint8.
Array in_format(const Array& picture, const Format& format);

/// Decodes any supported image whole. Unless the format is `stored`, it comes as from `in_format`.
Array decode_whole(const Bytes& bytes, const Format& format, const Limits& limits);

/// Writes rows of pixels into an array of any `Format`.
class RowWriter {
 public:
  RowWriter(Array target, const Format& format, const std::optional<Normalization>& normalize);
  explicit RowWriter(const Planes& planes);

  static DType dtype(const Format& format) { return format.floating ? DType::float32 : DType::uint8; }
  static Shape shape(const Format& format, int width, int height);

  void write(int y, const std::uint8_t* row, int width) const;
  void write(int y, const float* row, int width) const;  ///< From values of 0 to 1.
  void write_all(const Array& picture) const;            ///< From `in_format`.
  const Array& array() const { return target_; }

 private:
  Array target_;
  Format format_;
  Normalization scaling_;
  std::array<std::array<float, 256>, 4> levels_{};
};

}  // namespace wds::image
