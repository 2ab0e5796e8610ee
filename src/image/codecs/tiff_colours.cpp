#include "image/codecs/tiff_colours.hpp"

#include <algorithm>
#include <cmath>

#include "core/elements.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds::image {
namespace {

using Model = TiffColours::Model;
using Levels = std::array<float, 4>;

std::size_t colour_bands(Model model) {
  return model == Model::inks ? 4 : model == Model::true_colour || model == Model::lab ? 3 : 1;
}

/// From CIE L*a*b* under the white point D50. Its a and b are signed, and were read as if they were not.
Levels lab_as_srgb(const Levels& lab, float brightest) {
  const auto signed_level = [&](float level) {
    return (level < 0.5F ? level * brightest : level * brightest - brightest - 1) * 256 / (brightest + 1);
  };
  const auto linear = [](float t) { return t > 6.0F / 29 ? t * t * t : (t - 4.0F / 29) * 108 / 841; };
  const float middle = (100 * lab[0] + 16) / 116;
  const float x = 0.9642F * linear(middle + signed_level(lab[1]) / 500);
  const float y = linear(middle);
  const float z = 0.8249F * linear(middle - signed_level(lab[2]) / 200);
  const auto encoded = [](float light) {
    return light <= 0.0031308F ? 12.92F * light : 1.055F * std::pow(light, 1 / 2.4F) - 0.055F;
  };
  return {encoded(3.1339F * x - 1.6169F * y - 0.4906F * z), encoded(1.9161F * y - 0.9788F * x + 0.0335F * z),
          encoded(0.0719F * x - 0.2290F * y + 1.4052F * z)};
}

/// The general way, which works each pixel out in floats.
template <class In, class Out>
Array converted(const TiffColours& colours, std::span<const In> numbers, Shape shape, float brightest) {
  const std::size_t bands = shape[2];
  const std::size_t own = colour_bands(colours.model);
  const bool has_alpha = colours.alpha != TiffColours::Alpha::none;
  const std::size_t channels = own == 1 && colours.model != Model::palette ? 1 : 3;
  shape[2] = static_cast<std::int64_t>(channels) + (has_alpha ? 1 : 0);
  Array picture(dtype_of<Out>(), shape);
  Out* out = picture.values<Out>().data();
  const auto put = [&](float level) {
    if constexpr (std::is_integral_v<Out>) {
      *out++ = static_cast<Out>(std::lrint(std::clamp(level, 0.0F, 1.0F) * std::numeric_limits<Out>::max()));
    } else {
      *out++ = std::isnan(level) ? 0 : level;
    }
  };
  for (std::size_t at = 0; at < numbers.size(); at += bands) {
    const float alpha = has_alpha ? static_cast<float>(numbers[at + own]) / brightest : 1;
    const bool is_dimmed = colours.alpha == TiffColours::Alpha::premultiplied && alpha > 0;
    Levels levels{};
    for (std::size_t c = 0; c < own; ++c)
      levels[c] = static_cast<float>(numbers[at + c]) / (is_dimmed ? alpha * brightest : brightest);
    if (colours.model == Model::lab) levels = lab_as_srgb(levels, brightest);
    for (std::size_t c = 0; c < channels; ++c) {
      put(colours.model == Model::white_is_zero ? 1 - levels[c]
          : colours.model == Model::inks        ? (1 - levels[c]) * (1 - levels[3])
          : colours.model == Model::palette
              ? static_cast<float>(colours.palette[static_cast<std::size_t>(numbers[at])][c]) / 255
              : levels[c]);
    }
    if (has_alpha) put(alpha);
  }
  return picture;
}

/// Signed, wide and real numbers have no fixed white. For Pillow it is 255, and for most other programs that
/// write floats it is 1.
Array from_unbounded(const TiffColours& colours, const Array& numbers, const Shape& shape) {
  constexpr double brightest_overshoot = 2;
  const std::vector<double> reals = real_elements(numbers);
  const bool is_fraction =
      name_of(numbers.dtype()).starts_with("float") && std::ranges::none_of(reals, [](double number) {
        return std::isfinite(number) && number > brightest_overshoot;
      });
  return converted<double, float>(colours, reals, shape, is_fraction ? 1 : 255);
}

}  // namespace

Array TiffColours::picture_of(const Array& numbers) const {
  Shape shape = numbers.shape();
  shape.resize(3, 1);
  const std::size_t bands = shape[2];
  const std::size_t used = colour_bands(model) + (alpha == Alpha::none ? 0 : 1);
  const bool is_grey = model == Model::grey || model == Model::white_is_zero;
  if (bands < used || (is_grey && bands > used) ||
      (model == Model::palette && numbers.dtype() != DType::uint8)) {
    throw DataError(cat("the TIFF has ", bands, " bands of ", bits,
                        " bits that are not marked as the colours of a picture; decode it as stored"));
  }
  if (numbers.dtype() != DType::uint8 && numbers.dtype() != DType::uint16)
    return from_unbounded(*this, numbers, shape);
  if ((model == Model::grey || model == Model::true_colour) && bands == used &&
      alpha != Alpha::premultiplied && bits % 8 == 0)
    return numbers;
  const int brightest = (1 << bits) - 1;
  if (numbers.dtype() == DType::uint16)
    return converted<std::uint16_t, std::uint16_t>(*this, numbers.values<std::uint16_t>(), shape, brightest);
  if (bands > 1)
    return converted<std::uint8_t, std::uint8_t>(*this, numbers.values<std::uint8_t>(), shape, brightest);
  Palette levels = palette;
  for (int i = 0; is_grey && i <= brightest; ++i)
    levels[i][0] = (model == Model::grey ? i : brightest - i) * 255 / brightest;
  return array_of(looked_up(pixels_in(numbers), levels, is_grey ? 1 : 3));
}

}  // namespace wds::image
