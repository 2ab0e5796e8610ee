#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "image/codecs/codec.hpp"
#include "image/codecs/jpeg_encoder.hpp"
#include "wds/core/error.hpp"

namespace wds::image {
namespace {

template <class Element>
void scale_to_bytes(const Array& array, const std::string& format, std::uint8_t* out) {
  constexpr double slack = 0.001;  // Arithmetic may leave a picture a little outside its range.
  for (const Element element : array.values<Element>()) {
    if (!(element > -slack && element < 1 + slack)) {
      throw UsageError(cat("a picture of floats must lie between 0 and 1, and this one holds ", element,
                           "; scale it, convert it to uint8, or use npy"));
    }
    const double level = std::nearbyint(element * 255.0);
    if (format == "tiff" && std::abs(level - element * 255.0) > slack)
      throw UsageError(
          "a TIFF is written with 8 bits, which would round these floats; convert them to uint8, or use npy");
    *out++ = static_cast<std::uint8_t>(level);
  }
}

/// The array as 8-bit pixels, or nothing if it is no image. For uint16, only the size is filled in.
std::optional<Pixels> pixels_of(const Array& array, const std::string& format) {
  const Shape& shape = array.shape();
  const std::int64_t channels = shape.size() == 2 ? 1 : shape.size() == 3 ? shape[2] : 0;
  if ((channels != 1 && channels != 3 && channels != 4) || array.size() == 0 ||
      std::max(shape[0], shape[1]) > std::numeric_limits<int>::max())
    return std::nullopt;
  const bool has_bytes = array.dtype() == DType::uint8;
  Pixels pixels(static_cast<int>(shape[1]), static_cast<int>(shape[0]), static_cast<int>(channels),
                has_bytes ? array.bytes() : Bytes());
  if (array.dtype() == DType::float32) {
    scale_to_bytes<float>(array, format, pixels.row(0));
  } else if (array.dtype() == DType::float64) {
    scale_to_bytes<double>(array, format, pixels.row(0));
  } else if (!has_bytes && array.dtype() != DType::uint16) {
    return std::nullopt;
  }
  return pixels;
}

Bytes encode_image(const Array& array, const std::string& format, int jpeg_quality) {
  const std::optional<Pixels> pixels = pixels_of(array, format);
  if (!pixels) {
    throw UsageError(cat("an array of ", array.describe(),
                         " is no image; give it a height, a width and 1, 3 or 4 channels of uint8, uint16 or "
                         "floats, or use npy"));
  }
  const bool keeps_alpha = format == "png" || format == "webp" || format == "tiff";
  const bool grey_only = format == "pgm" || format == "pbm";
  if ((pixels->channels == 4 && !keeps_alpha) || (grey_only && pixels->channels != 1) ||
      (array.dtype() == DType::uint16 && format != "png"))
    throw UsageError(cat(format, " cannot hold an array of ", array.describe(), "; convert it, or use png"));
  const auto is_grey = [](std::uint8_t level) { return level != 0 && level != 255; };
  if (format == "pbm" && std::any_of(pixels->row(0), pixels->row(pixels->height), is_grey))
    throw UsageError("pbm holds only black and white, which are 0 and 255; convert the picture, or use png");
  Bytes file = format == "jpg"                                     ? encode_jpeg(*pixels, {jpeg_quality})
               : format == "png" && array.dtype() == DType::uint16 ? encode_16_bit_png(array)
               : format == "png"                                   ? encode_png(*pixels)
               : format == "webp"                                  ? encode_webp(*pixels)
                                                                   : encode_with_opencv(*pixels, format);
  if (file.empty())
    throw UsageError(cat("an array of ", array.describe(), " could not be encoded as ", format, "; use png"));
  return file;
}

}  // namespace

std::vector<Encoder> encoders(int jpeg_quality) {
  const std::vector<std::vector<std::string>> families{{"jpg", "jpeg", "jpe", "jfif", "img", "image"},
                                                       {"png"},
                                                       {"webp"},
                                                       {"bmp"},
                                                       {"tiff", "tif"},
                                                       {"ppm"},
                                                       {"pgm"},
                                                       {"pbm"},
                                                       {"pnm"}};
  std::vector<Encoder> all;
  all.reserve(families.size());
  for (const auto& names : families) {
    all.push_back({names, [format = names[0], jpeg_quality](const Value& value) {
                     return encode_image(value.array(), format, jpeg_quality);
                   }});
  }
  return all;
}

}  // namespace wds::image
