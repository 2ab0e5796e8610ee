#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "image/codecs/codec.hpp"
#include "wds/core/error.hpp"

namespace wds::image {
namespace {

/// A picture of more than 8 bits, as floats with that many channels.
template <class Element>
Array as_floats(const Array& picture, float brightest, int channels) {
  const auto own = static_cast<std::size_t>(picture.shape().size() > 2 ? picture.shape()[2] : 1);
  const std::size_t step = own < 3 ? 0 : 1;
  Array floats(DType::float32, RowWriter::shape({channels}, static_cast<int>(picture.shape()[1]),
                                                static_cast<int>(picture.shape()[0])));
  float* out = floats.values<float>().data();
  const std::span<const Element> all = picture.values<Element>();
  for (std::size_t at = 0; at < all.size(); at += own) {
    const auto level = [&](std::size_t channel) { return static_cast<float>(all[at + channel]) / brightest; };
    std::array pixel{level(0), level(step), level(2 * step), own % 2 == 0 ? level(own - 1) : 1};
    if (channels == 1 && own > 2) pixel[0] = 0.299F * pixel[0] + 0.587F * pixel[1] + 0.114F * pixel[2];
    out = std::copy_n(pixel.begin(), channels, out);
  }
  return floats;
}

/// The same picture in uint8.
Array narrowed(const Array& picture) {
  if (picture.dtype() == DType::uint8) return picture;
  Array narrow(DType::uint8, picture.shape());
  std::uint8_t* out = narrow.values<std::uint8_t>().data();
  if (picture.dtype() == DType::uint16) {
    for (const std::uint16_t level : picture.values<std::uint16_t>()) *out++ = (level + 128) / 257;
  } else {
    for (const float level : picture.values<float>())
      *out++ = std::lrint(255 * std::clamp(level, 0.0F, 1.0F));
  }
  return narrow;
}

}  // namespace

Array in_format(const Array& picture, const Format& format) {
  if (!format.floating || picture.dtype() == DType::uint8)
    return array_of(with_channels(pixels_in(narrowed(picture)), format.channels));
  return picture.dtype() == DType::uint16 ? as_floats<std::uint16_t>(picture, 65535, format.channels)
                                          : as_floats<float>(picture, 1, format.channels);
}

Size dimensions(const Bytes& bytes, bool upright) {
  const Codec& codec = codec_of(bytes.view());
  const Size size = codec.size(bytes.view());
  return upright && codec.orientation(bytes.view()) >= 5 ? Size(size.height, size.width) : size;
}

Array decode_whole(const Bytes& bytes, const Format& format, const Limits& limits) {
  const Codec& codec = codec_of(bytes.view());
  Array picture = codec.decode(bytes.view(), format, limits);
  if (!format.as_stored) picture = in_format(picture, format);
  if (!format.exif_rotation) return picture;
  return array_of(turned(pixels_in(picture), codec.orientation(bytes.view())), picture.dtype());
}

Array decode(const Bytes& bytes, Format format, const Limits& limits) {
  format.name();  // refuses a wrong one
  Array picture = decode_whole(bytes, format, limits);
  const Pixels pixels = pixels_in(picture);
  if (format.as_stored || (!format.floating && !format.channels_first)) return picture;
  const RowWriter writer(
      Array(RowWriter::dtype(format), RowWriter::shape(format, pixels.width, pixels.height)), format, {});
  writer.write_all(picture);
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
