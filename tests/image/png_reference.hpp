#pragma once

#include <isa-l/crc.h>

#include <algorithm>

#include "core/text.hpp"
#include "image/codecs/png.hpp"
#include "image/png/plain_png.hpp"

/// Holds our own PNG decoder against libpng, for the tests and the fuzzer.
namespace test {

inline std::string four_bytes(std::size_t number) {
  return {static_cast<char>(number >> 24U), static_cast<char>(number >> 16U), static_cast<char>(number >> 8U),
          static_cast<char>(number)};
}

inline std::string png_chunk(std::string_view name, std::string_view data) {
  const std::string both = wds::cat(name, data);
  return four_bytes(data.size()) + both +
         four_bytes(crc32_gzip_refl(0, reinterpret_cast<const unsigned char*>(both.data()), both.size()));
}

/// A PNG whose rows are exactly these bytes, which it does not compress. Its chunks hold up to `piece` bytes.
inline std::string png_of_rows(wds::image::Size size, int channels, std::string_view rows,
                               std::size_t piece) {
  std::uint32_t low = 1;
  std::uint32_t high = 0;
  std::string stream = "\x78\x01";
  for (std::size_t at = 0; at < rows.size(); at += UINT16_MAX) {
    const std::string_view block = rows.substr(at, UINT16_MAX);
    const std::string length = four_bytes(block.size() << 16U | (~block.size() & UINT16_MAX));
    stream += wds::cat(at + block.size() == rows.size() ? '\1' : '\0', length[1], length[0], length[3],
                       length[2], block);
    for (const char byte : block)
      high = (high + (low = (low + static_cast<std::uint8_t>(byte)) % 65521)) % 65521;
  }
  stream += four_bytes(high << 16U | low);
  const char colour_type = std::array<char, 4>{0, 4, 2, 6}.at(channels - 1);
  std::string file =
      wds::cat(wds::image::png_signature, png_chunk("IHDR", four_bytes(size.width) + four_bytes(size.height) +
                                                                std::string{8, colour_type, 0, 0, 0}));
  for (std::size_t at = 0; at < stream.size(); at += piece)
    file += png_chunk("IDAT", stream.substr(at, piece));
  return file + png_chunk("IEND", "");
}

/// Whether we give libpng's pixels, for the whole picture and for a random region. It is nothing if we give
/// up. Throws `DataError` if libpng refuses the file.
inline std::optional<bool> agrees_with_libpng(std::string_view file, const wds::Limits& limits,
                                              wds::Random& random) {
  using namespace wds::image;
  const std::optional<PlainPng> png = PlainPng::of(file);
  if (!png) return std::nullopt;
  const Size size = checked_pixels(png->size().width, png->size().height, limits);
  for (const Rect& region : {random_crop(size.width, size.height, {.scale = {0.001, 1}}, random),
                             Rect{0, 0, size.width, size.height}}) {
    const std::optional<Pixels> ours = png->decode(region);
    if (!ours) return std::nullopt;
    const Pixels theirs = pixels_in(decode_with_libpng(file, rgba8, limits));
    for (int y = 0; y < region.height; ++y) {
      if (ours->channels != theirs.channels ||
          !std::equal(ours->row(y), ours->row(y + 1),
                      theirs.row(region.y + y) + std::ptrdiff_t{region.x} * theirs.channels))
        return false;
    }
  }
  return true;
}

}  // namespace test
