#include "image/png/plain_png.hpp"

#include <isa-l/crc.h>

#include <algorithm>
#include <cstring>

#include "core/stored_numbers.hpp"
#include "image/png/filters.hpp"
#include "image/png/zlib_stream.hpp"

namespace wds::image {

std::optional<PngChunk> PngChunk::take(std::string_view& rest) {
  constexpr std::size_t frame = 12;  // A length and a name come before the data, and a checksum after it.
  const std::size_t length = big_endian_at(rest, 0, 4);
  if (rest.size() < frame + length) return std::nullopt;
  const PngChunk chunk{rest.substr(4, 4), rest.substr(8, length)};
  rest.remove_prefix(frame + length);
  return chunk;
}

bool PngChunk::has_right_checksum() const {
  return crc32_gzip_refl(0, reinterpret_cast<const unsigned char*>(name.data()), name.size() + data.size()) ==
         big_endian_at({data.data() + data.size(), 4}, 0, 4);
}

std::optional<PlainPng> PlainPng::of(std::string_view file) {
  using namespace std::string_view_literals;
  constexpr std::array channels_by_colour_type{1, 0, 3, 0, 2, 0, 4};
  constexpr std::uint64_t longest_side = 1U << 16U;  // The filters keep 17 rows.
  if (!file.starts_with(png_signature)) return std::nullopt;
  std::string_view rest = file.substr(png_signature.size());
  const std::optional<PngChunk> header = PngChunk::take(rest);
  if (!header || header->name != "IHDR" || header->data.size() != 13 || !header->has_right_checksum())
    return std::nullopt;
  const std::uint64_t width = big_endian_at(header->data, 0, 4);
  const std::uint64_t height = big_endian_at(header->data, 4, 4);
  const std::uint64_t colour_type = big_endian_at(header->data, 9, 1);
  if (std::max(width, height) > longest_side || header->data[8] != 8 || !header->data.ends_with("\0\0\0"sv) ||
      colour_type >= channels_by_colour_type.size() || channels_by_colour_type[colour_type] == 0)
    return std::nullopt;

  PlainPng png;
  png.size_ = {static_cast<int>(width), static_cast<int>(height)};
  png.channels_ = channels_by_colour_type[colour_type];
  while (const std::optional<PngChunk> chunk = PngChunk::take(rest)) {
    if (chunk->name == "IEND") return png;
    const bool is_optional = chunk->name[0] >= 'a' && chunk->name != "tRNS";
    if (is_optional) continue;
    if (chunk->name != "IDAT" || !chunk->has_right_checksum()) break;
    png.packed_.push_back(chunk->data);
  }
  return std::nullopt;
}

std::optional<Pixels> PlainPng::decode(const Rect& region, const Bytes& memory) const {
  // A filter looks only up and to the left, so the rest of each row needs no work.
  RowFilters filters(region.x + region.width, channels_);
  const Pixels pixels(region.width, region.height, channels_, memory);
  const int end = region.y + region.height;

  // Each row starts with the number of its filter. A strip stays in the processor's cache.
  constexpr std::size_t strip_bytes = 1U << 17U;
  const std::size_t stride = 1 + static_cast<std::size_t>(size_.width) * channels_;
  const int strip_height =
      std::min(end, RowFilters::rows * static_cast<int>(strip_bytes / RowFilters::rows / stride + 1));
  const Bytes strip = Bytes::allocate(stride * strip_height);
  ZlibStream stream(packed_);
  for (int top = 0; top < end; top += RowFilters::rows) {
    const std::size_t wanted = stride * std::min(strip_height, end - top);
    if (top % strip_height == 0 && stream.read({strip.data(), wanted}) != wanted) return std::nullopt;
    const int count = std::min(RowFilters::rows, end - top);
    if (!filters.undo(strip.data() + top % strip_height * stride, stride, count)) return std::nullopt;
    for (int y = std::max(top, region.y); y < top + count; ++y) {
      std::memcpy(pixels.row(y - region.y),
                  filters.row(y - top) + static_cast<std::size_t>(region.x) * channels_, pixels.stride());
    }
  }
  if (end == size_.height && !stream.ends_here()) return std::nullopt;
  return pixels;
}

}  // namespace wds::image
