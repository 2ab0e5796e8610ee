#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

/// What a picture's metadata says. EXIF data has the structure of a TIFF file.
namespace wds::image {

/// An entry in the first directory of a TIFF structure.
struct TiffEntry {
  static std::optional<TiffEntry> find(std::string_view tiff, std::uint64_t tag);

  std::uint64_t count;
  std::uint64_t value;  ///< Its one whole number, or where its longer data starts.
};

/// From 1 to 8. As in Pillow, XMP data counts only if the EXIF data has no orientation. Both may be empty.
int orientation_in(std::string_view exif, std::string_view xmp);

}  // namespace wds::image
