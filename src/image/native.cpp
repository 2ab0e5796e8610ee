// Pictures that keep their own shape, for vision-language models.

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "image/resize/view.hpp"
#include "wds/core/error.hpp"

namespace wds::image {
namespace {

std::int64_t least_pixels(const NativeOptions& options) {
  return options.min_pixels.value_or(std::min<std::int64_t>(std::int64_t{56} * 56, options.max_pixels));
}

void check_native(const NativeOptions& options) {
  constexpr int most = 1 << 30;
  const std::int64_t patch = std::int64_t{options.multiple} * options.multiple;
  if (options.multiple < 1 || least_pixels(options) < 1 || options.max_pixels > most ||
      std::max(patch, least_pixels(options)) > options.max_pixels) {
    throw UsageError(cat("pictures cannot have sides that are multiples of ", options.multiple, " and from ",
                         least_pixels(options), " to ", options.max_pixels,
                         " pixels; these count the width times the height, as in max_pixels=512 * 512"));
  }
}

}  // namespace

// The order of the operations matters, since a side that is a whole multiple may be rounded either way.
Size native_size(Size picture, const NativeOptions& options) {
  constexpr double longest_shape = 200;
  check_native(options);
  const auto width = static_cast<double>(picture.width);
  const auto height = static_cast<double>(picture.height);
  if (std::min(width, height) < 1 || std::max(width, height) / std::min(width, height) > longest_shape) {
    throw DataError(cat("a picture of ", picture.width, " x ", picture.height, " is more than ",
                        longest_shape, " times as long as it is wide; crop it, or skip such samples"));
  }
  const double multiple = options.multiple;
  const auto sides = [&](const auto& patches_along) {
    return Size(static_cast<int>(patches_along(width) * multiple),
                static_cast<int>(patches_along(height) * multiple));
  };
  const auto nearest = [&](double side) { return std::nearbyint(side / multiple); };
  const double pixels = nearest(width) * nearest(height) * multiple * multiple;
  if (const auto most = static_cast<double>(options.max_pixels); pixels > most) {
    const double shrink = std::sqrt(width * height / most);
    return sides([&](double side) { return std::max(1.0, std::floor(side / shrink / multiple)); });
  }
  if (const auto least = static_cast<double>(least_pixels(options)); pixels < least) {
    const double growth = std::sqrt(least / (width * height));
    return sides([&](double side) { return std::ceil(side * growth / multiple); });
  }
  return sides(nearest);
}

Decoder native(std::string_view field, const NativeOptions& options) {
  check_native(options);
  const auto choose = [options](Size picture, Random& /*random*/) {
    const auto whole = [](int side) { return Span{0, static_cast<double>(side), 0, side}; };
    return View{whole(picture.width), whole(picture.height), native_size(picture, options)};
  };
  std::string name =
      cat("multiples of ", options.multiple, ", ", least_pixels(options), " to ", options.max_pixels,
          " pixels, ", checked_settings(options.multiple, options.multiple, options.resize));
  return crop_decoder("native", field, {std::move(name), choose, options.resize, false});
}

std::vector<Size> native_sizes(const Sample& sample, std::string_view field, const NativeOptions& options) {
  check_native(options);
  std::vector<Size> sizes;
  Decoder measure = decoder(field, [&](const Bytes& bytes) {
    sizes.push_back(native_size(dimensions(bytes, options.resize.format.exif_rotation), options));
    return Value();
  });
  measure.into = options.resize.into.empty() ? "sizes" : options.resize.into;
  Sample pictures{.key = sample.key};
  for (const auto& [name, value] : sample.fields) {
    if (name == options.resize.into && value.kind() != Value::Kind::bytes) {
      throw UsageError(
          cat("the pictures in ", quote(name), " are decoded already; take their sizes from their shapes"));
    }
    if (measure.applies_to(name) || is_image_field(name)) pictures.fields.set(name, value);
  }
  decode(pictures, {measure});
  return sizes;
}

}  // namespace wds::image
