#include "image/codecs/headers.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/text.hpp"

namespace wds::image {
namespace {

using namespace std::string_view_literals;

/// Zero past the end, which makes a size invalid.
std::uint64_t number_at(std::string_view data, std::uint64_t offset, std::size_t size, bool big_endian) {
  if (offset > data.size() || size > data.size() - offset) return 0;
  std::uint64_t number = 0;
  for (std::size_t i = 0; i < size; ++i)
    number = number << 8U | static_cast<unsigned char>(data[offset + (big_endian ? i : size - 1 - i)]);
  return number;
}

/// A short or long value in the first directory of a TIFF structure, or 0.
std::uint64_t tiff_value(std::string_view tiff, std::uint64_t tag) {
  const bool big = tiff.starts_with("MM");
  const bool is_wide = number_at(tiff, 2, 2, big) == 43;  // BigTIFF has offsets of 8 bytes.
  const std::size_t word = is_wide ? 8 : 4;
  const std::uint64_t directory = number_at(tiff, word, word, big);
  const std::uint64_t count =
      std::min<std::uint64_t>(number_at(tiff, directory, is_wide ? 8 : 2, big), UINT16_MAX);
  for (std::uint64_t i = 0; i < count; ++i) {
    const std::uint64_t entry = directory + (is_wide ? 8 : 2) + (4 + 2 * word) * i;
    const std::uint64_t type = number_at(tiff, entry + 2, 2, big);
    if (number_at(tiff, entry, 2, big) == tag)
      return number_at(tiff, entry + 4 + word, type == 3 ? 2 : type == 16 ? 8 : 4, big);
  }
  return 0;
}

Header webp_header(std::string_view file) {
  const auto little = [&](std::uint64_t offset, std::size_t size) {
    return number_at(file, offset, size, false);
  };
  const std::uint64_t size = little(4, 4) + 8;
  if (file.substr(12).starts_with("VP8X")) return {"WebP", little(24, 3) + 1, little(27, 3) + 1, size};
  if (file.substr(12).starts_with("VP8L"))
    return {"WebP", (little(21, 4) & 0x3fffU) + 1, (little(21, 4) >> 14U & 0x3fffU) + 1, size};
  return {"WebP", little(26, 2) & 0x3fffU, little(28, 2) & 0x3fffU, size};
}

Header bmp_header(std::string_view file) {
  const auto little = [&](std::uint64_t offset, std::size_t size) {
    return number_at(file, offset, size, false);
  };
  if (little(14, 4) == 12) return {"BMP", little(18, 2), little(20, 2), little(2, 4)};
  const std::uint64_t width = little(18, 4);
  const auto height =
      static_cast<std::uint64_t>(std::abs(std::int64_t{static_cast<std::int32_t>(little(22, 4))}));
  const bool run_lengths = little(30, 4) == 1 || little(30, 4) == 2;
  return {"BMP", width, height,
          little(10, 4) + (run_lengths ? little(34, 4) : (width * little(28, 2) + 31) / 32 * 4 * height)};
}

Header pnm_header(std::string_view file) {
  std::size_t at = 2;
  const auto next_number = [&] {
    while ((at = file.find_first_not_of(" \t\r\n", at)) < file.size() && file[at] == '#')
      at = file.find('\n', at);
    const std::size_t start = std::min(at, file.size());
    at = std::min(file.find_first_not_of("0123456789", start), file.size());
    return std::uint64_t{parse_number<std::uint32_t>(file.substr(start, at - start)).value_or(0)};
  };
  const int kind = file[1] - '1';  // bitmap, grey and colour as text, then the same as bytes
  const std::uint64_t width = next_number();
  const std::uint64_t height = next_number();
  const std::uint64_t depth = kind % 3 != 0 && next_number() > 255 && kind > 2 ? 2 : 1;
  const std::uint64_t row = kind == 3 ? (width + 7) / 8 : width * depth * (kind % 3 == 2 ? 3 : 1);
  return {"PNM", width, height, at + 1 + row * height};
}

}  // namespace

int exif_orientation(std::string_view tiff) {
  const std::uint64_t orientation = tiff_value(tiff, 0x112);
  return orientation >= 1 && orientation <= 8 ? static_cast<int>(orientation) : 1;
}

bool is_tiff(std::string_view file) {
  const std::string_view start = file.substr(0, 4);
  return start == "II*\0"sv || start == "MM\0*"sv || start == "II+\0"sv || start == "MM\0+"sv;
}

std::optional<Header> read_png_or_gif_header(std::string_view file) {
  if (file.starts_with("GIF8"))
    return Header{"GIF", number_at(file, 6, 2, false), number_at(file, 8, 2, false)};
  if (!file.starts_with("\x89PNG")) return std::nullopt;
  Header header{"PNG", number_at(file, 16, 4, true), number_at(file, 20, 4, true)};
  // A chunk is its length, its name, its data and a checksum.
  for (std::uint64_t at = 8; at + 8 <= file.size() && file.substr(at + 4, 4) != "IDAT";
       at += 12 + number_at(file, at, 4, true)) {
    if (file.substr(at + 4, 4) == "eXIf")
      header.orientation = exif_orientation(file.substr(at + 8, number_at(file, at, 4, true)));
  }
  return header;
}

std::optional<Header> read_header(std::string_view file) {
  if (file.size() >= 12 && file.starts_with("RIFF") && file.substr(8, 4) == "WEBP") return webp_header(file);
  if (file.starts_with("BM")) return bmp_header(file);
  if (is_tiff(file) && (file[2] == '+' || file[3] == '+'))
    return Header{"TIFF", tiff_value(file, 256), tiff_value(file, 257)};
  if (is_tiff(file)) {
    const bool big = file[0] == 'M';
    const std::uint64_t directory = number_at(file, 4, 4, big);
    return Header{"TIFF", tiff_value(file, 256), tiff_value(file, 257),
                  directory + 6 + 12 * number_at(file, directory, 2, big)};
  }
  if (file.size() > 2 && file[0] == 'P' && file[1] >= '1' && file[1] <= '6') return pnm_header(file);
  if (file.starts_with("\0\0\0\x0cjP  "sv) || file.starts_with("\xff\x4f\xff\x51")) {
    const std::size_t stream = std::min(file.find("\xff\x4f\xff\x51"), file.size());
    const bool has_end = file.rfind("\xff\xd9") != std::string_view::npos;
    return Header{"JPEG 2000", number_at(file, stream + 8, 4, true), number_at(file, stream + 12, 4, true),
                  has_end ? 0 : file.size() + 1};
  }
  return std::nullopt;
}

}  // namespace wds::image
