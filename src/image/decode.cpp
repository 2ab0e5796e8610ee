#include <algorithm>

#include "core/text.hpp"
#include "image/headers.hpp"
#include "image/jpeg.hpp"
#include "image/pixels.hpp"
#include "wds/core/error.hpp"

namespace wds::image {
namespace {

Pixels turned(const Pixels& pixels, int orientation) {
  const bool transposed = orientation >= 5;
  const bool mirror_x = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool mirror_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Pixels result(transposed ? pixels.height : pixels.width, transposed ? pixels.width : pixels.height,
                pixels.channels);
  std::uint8_t* out = result.row(0);
  for (int y = 0; y < result.height; ++y) {
    for (int x = 0; x < result.width; ++x) {
      const int column = transposed ? y : x;
      const int row = transposed ? x : y;
      const std::ptrdiff_t from = mirror_x ? pixels.width - 1 - column : column;
      out = std::copy_n(pixels.row(mirror_y ? pixels.height - 1 - row : row) + from * pixels.channels,
                        pixels.channels, out);
    }
  }
  return result;
}

Pixels check_and_decode_other(std::string_view file, const Limits& limits) {
  const std::optional<Header> header = read_header(file);
  if (!header) {
    throw DataError(file.empty()                  ? "the image is empty; replace it"
                    : trim(file).starts_with('<') ? "not an image but an HTML or XML page; replace it"
                                                  : cat("not an image in a known format (it starts with ",
                                                        quote(file.substr(0, 12)), "); replace it"));
  }
  if (header->width * header->height > 0) check_size(header->width, header->height, limits);
  if (file.size() < header->least_bytes)
    throw DataError(cat("the ", header->format, " image is truncated; replace it"));
  check_size(header->width, header->height, limits);
  std::optional<Pixels> pixels = decode_other_format(file, header->format);
  if (!pixels)
    throw DataError(cat("the ", header->format, " image is damaged or of an unsupported kind; replace it"));
  return std::move(*pixels);
}

Pixels decode_as_stored(std::string_view file, int channels, const Limits& limits, int& orientation) {
  if (is_jpeg(file)) {
    Jpeg jpeg(file, limits);
    orientation = jpeg.orientation();
    Rect all{0, 0, jpeg.width(), jpeg.height()};
    return jpeg.decode(all, 1, channels);
  }
  if (file.starts_with("\x89PNG")) return decode_png(file, limits, orientation);
  if (file.starts_with("GIF8")) return decode_gif(file, limits);
  return check_and_decode_other(file, limits);
}

}  // namespace

Pixels decode_pixels(const Bytes& bytes, const Format& format, const Limits& limits) {
  int orientation = 1;
  const Pixels pixels =
      with_channels(decode_as_stored(bytes.view(), format.channels, limits, orientation), format.channels);
  return format.exif_rotation && orientation != 1 ? turned(pixels, orientation) : pixels;
}

Array decode(const Bytes& bytes, Format format, const Limits& limits) {
  format.name();  // refuses a wrong one
  const Pixels pixels = decode_pixels(bytes, format, limits);
  const Shape shape = RowWriter::shape(format, pixels.width, pixels.height);
  if (!format.floating && !format.channels_first) return {DType::uint8, shape, pixels.bytes};
  const RowWriter writer(Array(RowWriter::dtype(format), shape), format, {});
  for (int y = 0; y < pixels.height; ++y) writer.write(y, pixels.row(y), pixels.width);
  return writer.array();
}

std::string Format::name() const {
  if (channels != 1 && channels != 3 && channels != 4)
    throw UsageError(cat("an image cannot have ", channels, " channels; ask for 1, 3 or 4"));
  return cat(channels_first ? "torch" : "",
             channels == 1   ? "l"
             : channels == 3 ? "rgb"
                             : "rgba",
             floating ? "" : "8", exif_rotation ? " upright" : "");
}

Format::operator Decoder() const {
  return {name(), image_extensions(), [format = *this](const Bytes& bytes, DecodeContext& context) {
            return decode(bytes, format, context.limits);
          }};
}

Format format_named(std::string_view name) {
  std::string wanted = lower_case(name);
  if (wanted == "pil" || wanted == "torch") wanted += "rgb";
  if (wanted.starts_with("pil")) wanted = wanted.substr(3) + "8";
  std::vector<std::string> names;
  for (const Format& format :
       {l8, rgb8, rgba8, l, rgb, rgba, torchl8, torchrgb8, torchrgba8, torchl, torchrgb, torchrgba}) {
    if (names.emplace_back(format.name()) == wanted) return format;
  }
  throw UsageError(cat("there is no image spec ", quote(name), "; use one of ", join(names)));
}

}  // namespace wds::image
