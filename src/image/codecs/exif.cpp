#include "image/codecs/exif.hpp"

#include <algorithm>

#include "core/stored_numbers.hpp"

namespace wds::image {

std::optional<TiffEntry> TiffEntry::find(std::string_view tiff, std::uint64_t tag) {
  const bool big = tiff.starts_with("MM");
  const bool is_wide = number_at(tiff, 2, 2, big) == 43;  // BigTIFF has offsets of 8 bytes.
  const std::size_t word = is_wide ? 8 : 4;
  const std::uint64_t directory = number_at(tiff, word, word, big);
  const std::uint64_t entries =
      std::min<std::uint64_t>(number_at(tiff, directory, is_wide ? 8 : 2, big), UINT16_MAX);
  for (std::uint64_t i = 0; i < entries; ++i) {
    const std::uint64_t entry = directory + (is_wide ? 8 : 2) + (4 + 2 * word) * i;
    if (number_at(tiff, entry, 2, big) != tag) continue;
    const std::uint64_t type = number_at(tiff, entry + 2, 2, big);
    const std::uint64_t count = number_at(tiff, entry + 4, word, big);
    const std::size_t size = count > 1 || type == 16 ? word : type == 1 ? 1 : type == 3 ? 2 : 4;
    return TiffEntry{count, number_at(tiff, entry + 4 + word, size, big)};
  }
  return std::nullopt;
}

int orientation_in(std::string_view exif, std::string_view xmp) {
  using namespace std::string_view_literals;
  constexpr std::uint64_t orientation_tag = 0x112;
  while (exif.starts_with("Exif\0"sv)) exif.remove_prefix(std::min<std::size_t>(6, exif.size()));
  std::uint64_t orientation = 0;
  for (const std::string_view before : {"tiff:Orientation=\"", "tiff:Orientation='", "tiff:Orientation>"}) {
    if (const std::size_t at = xmp.find(before); at != std::string_view::npos)
      orientation = big_endian_at(xmp, at + before.size(), 1) - '0';
  }
  if (const auto entry = TiffEntry::find(exif, orientation_tag)) orientation = entry->value;
  return orientation >= 1 && orientation <= 8 ? static_cast<int>(orientation) : 1;
}

}  // namespace wds::image
