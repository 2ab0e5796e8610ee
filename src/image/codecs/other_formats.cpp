// PNM and JPEG 2000, whose pixels OpenCV decodes. Their headers are read here, since OpenCV would allocate
// the picture before we could refuse it, and reports a truncated one on standard error.

#include <algorithm>

#include "core/stored_numbers.hpp"
#include "core/text.hpp"
#include "image/codecs/codec.hpp"
#include "wds/core/error.hpp"

namespace wds::image {
namespace {

struct Header {
  const char* format = "";
  std::uint64_t width = 0;
  std::uint64_t height = 0;
  bool is_cut = false;
};

constexpr std::string_view jpeg_2000_stream = "\xff\x4f\xff\x51";

bool is_pnm(std::string_view file) {
  return file.size() > 2 && file[0] == 'P' && file[1] >= '1' && file[1] <= '6';
}

bool is_other_format(std::string_view file) {
  using namespace std::string_view_literals;
  return is_pnm(file) || file.starts_with("\0\0\0\x0cjP  "sv) || file.starts_with(jpeg_2000_stream);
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
  return {"PNM", width, height, file.size() < at + 1 + row * height};
}

Header header_of(std::string_view file) {
  if (is_pnm(file)) return pnm_header(file);
  const std::size_t stream = std::min(file.find(jpeg_2000_stream), file.size());
  return {"JPEG 2000", big_endian_at(file, stream + 8, 4), big_endian_at(file, stream + 12, 4),
          file.rfind("\xff\xd9") == std::string_view::npos};
}

Size other_size(std::string_view file) {
  const Header header = header_of(file);
  return checked_pixels(header.width, header.height);
}

Array decode_other(std::string_view file, const Format& /*format*/, const Limits& limits) {
  const Header header = header_of(file);
  if (header.width * header.height > 0 || !header.is_cut) checked_pixels(header.width, header.height, limits);
  if (header.is_cut) throw DataError(cat("the ", header.format, " image is truncated; replace it"));
  return decode_with_opencv(file, header.format);
}

}  // namespace

const Codec other_codec{is_other_format, other_size, always_upright, decode_other};

}  // namespace wds::image
