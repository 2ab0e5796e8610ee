#include "image/codecs/png_metadata.hpp"

#include <algorithm>
#include <string>

#include "core/text.hpp"
#include "image/codecs/exif.hpp"
#include "image/png/plain_png.hpp"
#include "image/png/zlib_stream.hpp"

namespace wds::image {
namespace {

/// What follows the first `count` separators.
std::string_view after(std::string_view text, char separator, int count) {
  for (; count > 0 && !text.empty(); --count)
    text.remove_prefix(std::min(text.find(separator), text.size() - 1) + 1);
  return text;
}

/// The text of a tEXt, zTXt or iTXt chunk, which follows its keyword.
std::string text_in(const PngChunk& chunk) {
  constexpr std::size_t longest = 1U << 20U;
  std::string_view text = after(chunk.data, '\0', 1);
  if (chunk.name == "tEXt" || text.size() < 2) return std::string(text);
  const bool is_packed = chunk.name == "zTXt" || text[0] != 0;
  text = chunk.name == "zTXt" ? text.substr(1) : after(text.substr(2), '\0', 2);
  if (!is_packed) return std::string(text);
  const Bytes plain = Bytes::allocate(longest);
  return std::string(plain.view().substr(0, ZlibStream({&text, 1}).read(plain.span())));
}

/// ImageMagick stores EXIF data as three lines of header, and then lines of hexadecimal digits.
std::string bytes_of_profile(std::string_view text) {
  std::string bytes;
  for (text = trim(after(text, '\n', 3)); text.size() >= 2; text = trim(text.substr(2)))
    bytes += static_cast<char>(parse_number<std::uint8_t>(text.substr(0, 2), 16).value_or(0));
  return bytes;
}

}  // namespace

int png_orientation(std::string_view file) {
  using namespace std::string_view_literals;
  std::optional<PngChunk> exif;
  std::optional<PngChunk> profile;
  std::optional<PngChunk> xmp;
  std::string_view rest = file.substr(std::min(file.size(), png_signature.size()));
  for (auto chunk = PngChunk::take(rest); chunk && chunk->name != "IEND"; chunk = PngChunk::take(rest)) {
    const bool is_text = chunk->name == "tEXt" || chunk->name == "zTXt" || chunk->name == "iTXt";
    if (chunk->name == "eXIf") exif = chunk;
    if (is_text && chunk->data.starts_with("Raw profile type exif\0"sv)) profile = chunk;
    if (is_text && chunk->data.starts_with("XML:com.adobe.xmp\0"sv)) xmp = chunk;
  }
  return orientation_in(exif      ? std::string(exif->data)
                        : profile ? bytes_of_profile(text_in(*profile))
                                  : std::string(),
                        xmp ? text_in(*xmp) : std::string());
}

}  // namespace wds::image
