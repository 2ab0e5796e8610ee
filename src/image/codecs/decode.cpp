#include <algorithm>

#include "core/text.hpp"
#include "image/codecs/headers.hpp"
#include "image/codecs/jpeg.hpp"
#include "image/pixels.hpp"
#include "wds/core/error.hpp"

namespace wds::image {
namespace {

Header header_of_other(std::string_view file) {
  if (const std::optional<Header> header = read_header(file)) return *header;
  throw DataError(file.empty()                  ? "the image is empty; replace it"
                  : trim(file).starts_with('<') ? "not an image but an HTML or XML page; replace it"
                                                : cat("not an image in a known format (it starts with ",
                                                      quote(file.substr(0, 12)), "); replace it"));
}

Array check_and_decode_other(std::string_view file, Keep keep, const Limits& limits) {
  const Header header = header_of_other(file);
  if (header.width * header.height > 0) check_size(header.width, header.height, limits);
  if (file.size() < header.least_bytes)
    throw DataError(cat("the ", header.format, " image is truncated; replace it"));
  check_size(header.width, header.height, limits);
  std::optional<Array> picture = decode_other_format(file, header.format, keep);
  if (!picture)
    throw DataError(cat("the ", header.format, " image is damaged or of an unsupported kind; replace it"));
  return std::move(*picture);
}

Array decode_any(std::string_view file, const Format& format, const Limits& limits, int& orientation) {
  const Keep keep = format.as_stored ? Keep::all : format.floating ? Keep::depth : Keep::colours;
  if (is_jpeg(file)) {
    Jpeg jpeg(file, limits);
    orientation = jpeg.orientation();
    Rect all{0, 0, jpeg.width(), jpeg.height()};
    return array_of(jpeg.decode(all, 1, !format.as_stored ? format.channels : jpeg.is_grey() ? 1 : 3));
  }
  if (file.starts_with("\x89PNG")) return decode_png(file, keep, limits, orientation);
  if (file.starts_with("GIF8")) return decode_gif(file, keep, limits);
  if (is_avif(file)) return decode_avif(file, keep, limits, orientation);
  if (is_tiff(file) && (keep == Keep::all || !has_opencv())) return decode_tiff(file, keep, limits);
  return check_and_decode_other(file, keep, limits);
}

/// Grey, RGB or RGBA of more than 8 bits, as floats with that many channels.
template <class Element>
Array as_floats(const Array& picture, float brightest, int channels) {
  const auto own = static_cast<std::size_t>(picture.shape().size() > 2 ? picture.shape()[2] : 1);
  const std::size_t step = own == 1 ? 0 : 1;
  Array floats(DType::float32, RowWriter::shape({channels}, static_cast<int>(picture.shape()[1]),
                                                static_cast<int>(picture.shape()[0])));
  float* out = floats.values<float>().data();
  const std::span<const Element> all = picture.values<Element>();
  for (std::size_t at = 0; at < all.size(); at += own) {
    const auto level = [&](std::size_t channel) { return static_cast<float>(all[at + channel]) / brightest; };
    std::array pixel{level(0), level(step), level(2 * step), own == 4 ? level(3) : 1};
    if (channels == 1 && own > 1) pixel[0] = 0.299F * pixel[0] + 0.587F * pixel[1] + 0.114F * pixel[2];
    out = std::copy_n(pixel.begin(), channels, out);
  }
  return floats;
}

Size unturned_dimensions(std::string_view file, int& orientation) {
  if (is_jpeg(file)) {
    const Jpeg jpeg(file, {.pixels = UINT64_MAX});
    orientation = jpeg.orientation();
    return {jpeg.width(), jpeg.height()};
  }
  if (is_avif(file)) return avif_dimensions(file, orientation);
  const std::optional<Header> own = read_png_or_gif_header(file);
  const Header header = own ? *own : header_of_other(file);
  check_size(header.width, header.height, {.pixels = UINT64_MAX});
  orientation = header.orientation;
  return {static_cast<int>(header.width), static_cast<int>(header.height)};
}

}  // namespace

int orientation_of(std::string_view file) {
  int orientation = 1;
  unturned_dimensions(file, orientation);
  return orientation;
}

Size dimensions(const Bytes& bytes, bool upright) {
  int orientation = 1;
  const Size size = unturned_dimensions(bytes.view(), orientation);
  return upright && orientation >= 5 ? Size(size.height, size.width) : size;
}

Array decode_whole(const Bytes& bytes, const Format& format, const Limits& limits) {
  int orientation = 1;
  Array picture = decode_any(bytes.view(), format, limits, orientation);
  if (!format.as_stored) {
    picture = picture.dtype() == DType::uint8 ? array_of(with_channels(pixels_in(picture), format.channels))
              : picture.dtype() == DType::uint16 ? as_floats<std::uint16_t>(picture, 65535, format.channels)
                                                 : as_floats<float>(picture, 1, format.channels);
  }
  return format.exif_rotation ? array_of(turned(pixels_in(picture), orientation), picture.dtype()) : picture;
}

Array decode(const Bytes& bytes, Format format, const Limits& limits) {
  format.name();  // refuses a wrong one
  Array picture = decode_whole(bytes, format, limits);
  const Pixels pixels = pixels_in(picture);
  if (format.as_stored || (!format.floating && !format.channels_first)) return picture;
  const RowWriter writer(
      Array(RowWriter::dtype(format), RowWriter::shape(format, pixels.width, pixels.height)), format, {});
  for (int y = 0; y < pixels.height; ++y) {
    if (picture.dtype() == DType::uint8) writer.write(y, pixels.row(y), pixels.width);
    if (picture.dtype() != DType::uint8)
      writer.write(y, reinterpret_cast<const float*>(pixels.row(y)), pixels.width);
  }
  return writer.array();
}

std::string Format::name() const {
  if (as_stored) return exif_rotation ? "stored upright" : "stored";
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
       {l8, rgb8, rgba8, l, rgb, rgba, torchl8, torchrgb8, torchrgba8, torchl, torchrgb, torchrgba, stored}) {
    if (names.emplace_back(format.name()) == wanted) return format;
  }
  throw UsageError(cat("there is no image spec ", quote(name), "; use one of ", join(names)));
}

}  // namespace wds::image
