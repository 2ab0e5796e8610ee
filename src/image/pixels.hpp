#pragma once

#include <cstdint>
#include <string_view>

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
void check_size(std::uint64_t width, std::uint64_t height, const Limits& limits);

/// Between grey, RGB and RGBA. Alpha is dropped, or added as opaque.
Pixels with_channels(Pixels pixels, int channels);

/// Decodes any supported image whole.
Pixels decode_pixels(const Bytes& bytes, const Format& format, const Limits& limits);

/// Each gives 1, 3 or 4 channels, whichever suits the file. `orientation` receives the EXIF value, if any.
Pixels decode_png(std::string_view file, const Limits& limits, int& orientation);
Pixels decode_gif(std::string_view file, const Limits& limits);

/// Decodes a file whose header has been checked, and gives nothing if it is damaged. `format` is the
/// header's.
std::optional<Pixels> decode_other_format(std::string_view file, std::string_view format);

/// Each gives no bytes if the format cannot hold the picture. `format` is a file extension.
Bytes encode_jpeg(const Pixels& pixels, int quality);
Bytes encode_png(const Pixels& pixels);
Bytes encode_other_format(const Pixels& pixels, const std::string& format);

/// Writes rows of 8-bit pixels into an array of any `Format`.
class RowWriter {
 public:
  RowWriter(Array target, const Format& format, const std::optional<Normalization>& normalize);

  static DType dtype(const Format& format) { return format.floating ? DType::float32 : DType::uint8; }
  static Shape shape(const Format& format, int width, int height);

  void write(int y, const std::uint8_t* row, int width) const;
  const Array& array() const { return target_; }

 private:
  Array target_;
  Format format_;
  std::array<std::array<float, 256>, 4> levels_{};
};

}  // namespace wds::image
