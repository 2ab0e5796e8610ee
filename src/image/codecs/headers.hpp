#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace wds::image {

/// The orientation, from 1 to 8, in EXIF data that starts at its TIFF header. 1 means none.
int exif_orientation(std::string_view tiff);

/// The same for a whole image file. Throws `DataError` if its header cannot be read.
int orientation_of(std::string_view file);

/// What the header of an image says.
struct Header {
  const char* format = "";
  std::uint64_t width = 0;
  std::uint64_t height = 0;
  std::uint64_t least_bytes = 0;  ///< A shorter file is truncated.
  int orientation = 1;
};

bool is_tiff(std::string_view file);

/// Reads the size of a PNG or a GIF, for those who decode nothing.
std::optional<Header> read_png_or_gif_header(std::string_view file);

/// Reads the header of a WebP, BMP, TIFF, JPEG 2000 or PNM file. OpenCV would allocate the picture before we
/// could refuse it, and reports a truncated one on standard error.
std::optional<Header> read_header(std::string_view file);

}  // namespace wds::image
