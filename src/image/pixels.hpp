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
void check_size(std::uint64_t width, std::uint64_t height, const Limits& limits);

/// Between grey, RGB and RGBA. Alpha is dropped, or added as opaque.
Pixels with_channels(Pixels pixels, int channels);

/// The pixels of an HW or HWC array, with each of a pixel's bytes counted as a channel. They share its
/// memory.
Pixels pixels_in(const Array& picture);

/// Pixels of that kind as an array again.
Array array_of(const Pixels& pixels, DType dtype = DType::uint8);

/// Turns and mirrors pixels by an EXIF orientation.
Pixels turned(const Pixels& pixels, int orientation);

/// How much of a file's own form a decoder keeps.
enum class Keep {
  colours,  ///< It gives 1, 3 or 4 channels of uint8, whichever suits the file.
  depth,    ///< The same, but in uint16 or float32 where the file has more than 8 bits.
  all       ///< The file's own type and channels.
};

/// Decodes any supported image whole, to HW or HWC. For a float format, a picture of more than 8 bits comes
/// as float32 from 0 to 1. Unless the format is `stored`, any other comes as uint8. It has the format's
/// channels.
Array decode_whole(const Bytes& bytes, const Format& format, const Limits& limits);

/// `orientation` receives the EXIF value, if there is one.
Array decode_png(std::string_view file, Keep keep, const Limits& limits, int& orientation);
Array decode_gif(std::string_view file, Keep keep, const Limits& limits);
Array decode_avif(std::string_view file, Keep keep, const Limits& limits, int& orientation);
Array decode_tiff(std::string_view file, Keep keep, const Limits& limits);

bool is_avif(std::string_view file);
Size avif_dimensions(std::string_view file, int& orientation);

/// Whether `decode_other_format` knows more than WebP.
bool has_opencv();

/// Decodes a file whose header has been checked, and gives nothing if it is damaged. `format` is the
/// header's.
std::optional<Array> decode_other_format(std::string_view file, std::string_view format, Keep keep);

/// Each gives no bytes if the format cannot hold the picture. `format` is a file extension.
Bytes encode_jpeg(const Pixels& pixels, int quality);
Bytes encode_png(const Pixels& pixels);
Bytes encode_16_bit_png(const Array& picture);
Bytes encode_other_format(const Pixels& pixels, const std::string& format);

/// Writes rows of pixels into an array of any `Format`.
class RowWriter {
 public:
  RowWriter(Array target, const Format& format, const std::optional<Normalization>& normalize);
  explicit RowWriter(const Planes& planes);

  static DType dtype(const Format& format) { return format.floating ? DType::float32 : DType::uint8; }
  static Shape shape(const Format& format, int width, int height);

  void write(int y, const std::uint8_t* row, int width) const;
  void write(int y, const float* row, int width) const;  ///< From values of 0 to 1.
  const Array& array() const { return target_; }

 private:
  Array target_;
  Format format_;
  Normalization scaling_;
  std::array<std::array<float, 256>, 4> levels_{};
};

}  // namespace wds::image
