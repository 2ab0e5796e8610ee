#include "image/augment/operations.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "image/pixels.hpp"
#include "wds/core/error.hpp"

namespace wds::image {
namespace {

using Kind = Operation::Kind;

struct KindEntry {
  std::string_view name;
  double least;
  double most;
};

constexpr double huge = 1e6;
constexpr std::array<KindEntry, 17> kinds{{{"brightness", 0, huge},
                                           {"contrast", 0, huge},
                                           {"saturation", 0, huge},
                                           {"sharpness", 0, huge},
                                           {"hue", -0.5, 0.5},
                                           {"grayscale", -huge, huge},
                                           {"blur", 0.001, huge},
                                           {"solarize", 0, 256},
                                           {"posterize", 0, 8},
                                           {"autocontrast", -huge, huge},
                                           {"equalize", -huge, huge},
                                           {"shear_x", -huge, huge},
                                           {"shear_y", -huge, huge},
                                           {"translate_x", -huge, huge},
                                           {"translate_y", -huge, huge},
                                           {"rotate", -huge, huge},
                                           {"erase", -huge, huge}}};

/// Picking from these is ten times as quick as drawing afresh.
const std::vector<float>& normal_numbers() {
  static const std::vector<float> numbers = [] {
    std::vector<float> all(1U << 14U);
    Random random(0);
    for (std::size_t i = 0; i < all.size(); i += 2) {
      all[i] = static_cast<float>(random.normal());
      all[i + 1] = -all[i];
    }
    return all;
  }();
  return numbers;
}

template <class Element>
void erase(const Operation& operation, const Planes& planes, bool channels_first, const Array& target) {
  const Rect& area = operation.area;
  const std::size_t left = std::min(area.x, planes.width);
  const std::size_t columns = std::min<std::size_t>(area.width, planes.width - left);
  const std::size_t interleaved = channels_first ? 1 : planes.channels;
  const auto value = static_cast<Element>(sizeof(Element) == 1 ? std::clamp(operation.amount, 0.0, 255.0)
                                                               : operation.amount);
  const std::vector<float>& numbers = normal_numbers();
  Random random(operation.noise.value_or(0));
  for (std::size_t plane = 0; plane < planes.channels / interleaved; ++plane) {
    for (int y = area.y; y < planes.height && y - area.y < area.height; ++y) {
      const std::span<Element> row = target.values<Element>().subspan(
          ((plane * planes.height + y) * planes.width + left) * interleaved, columns * interleaved);
      if (!operation.noise) std::ranges::fill(row, value);
      if (operation.noise)
        std::ranges::generate(row, [&] { return static_cast<Element>(numbers[random.bits() >> 50U]); });
    }
  }
}

}  // namespace

void check(const Operation& operation) {
  const KindEntry& kind = kinds.at(static_cast<std::size_t>(operation.kind));
  if (!(operation.amount >= kind.least && operation.amount <= kind.most)) {
    throw UsageError(cat(kind.name, " cannot have the amount ", operation.amount, "; give ", kind.least,
                         " to ", kind.most));
  }
  constexpr int widest = 1001;
  if (operation.kernel < 1 || operation.kernel > widest || operation.kernel % 2 == 0)
    throw UsageError(
        cat("a blur's kernel cannot be ", operation.kernel, "; give an odd number up to ", widest));
  const Rect& area = operation.area;
  if (std::min({area.x, area.y, area.width, area.height}) < 0)
    throw UsageError("the area to erase has a negative number; give its x, y, width and height in pixels");
}

std::string checked_augmentations(const ResizeOptions& options) {
  if (options.augment.empty()) return {};
  if (options.format.as_stored || options.format.channels == 4)
    throw UsageError(
        cat("pictures in the format ", options.format.name(), " cannot be augmented; use RGB or grey"));
  std::string text;
  bool has_erased = false;
  for (const augment::Augmentation& one : options.augment) {
    if (!one.draw)
      throw UsageError("an augmentation has no function to draw with; use one such as color_jitter()");
    if (one.moves_pixels && (options.box || !options.masks.empty())) {
      throw UsageError(cat(one.name,
                           " moves pixels, so the masks and the box would not match the picture; use "
                           "color_jitter or other changes of colour"));
    }
    if (has_erased && !one.erases)
      throw UsageError(
          cat(one.name, " comes after erasing, which works on the finished array; put erasing last"));
    has_erased = one.erases;
    text += cat(", ", printable(one.name));
  }
  return text;
}

std::vector<Operation> draw_operations(const std::vector<augment::Augmentation>& augmentations, Size size,
                                       Random& random) {
  std::vector<Operation> all;
  for (const augment::Augmentation& one : augmentations) {
    for (const Operation& operation : one.draw(size, random)) check(all.emplace_back(operation));
  }
  return all;
}

void finish(Planes& planes, std::span<const Operation> operations, const ResizeOptions& options,
            const Array& target) {
  for (const Operation& operation : operations) {
    const Kind kind = operation.kind;
    if (kind == Kind::erase) continue;
    const bool looks_around = kind == Kind::sharpness || kind == Kind::blur || kind >= Kind::shear_x;
    (looks_around ? filter : change_colours)(planes, operation);
  }
  const Format& format = options.format;
  const Normalization scaling = options.normalize.value_or(Normalization());
  Layout layout{format.channels_first, format.floating};
  for (int c = 0; c < planes.channels; ++c) {
    layout.zero[c] = 255 * scaling.mean[c];
    layout.unit[c] = 255 * scaling.deviation[c];
  }
  write_planes(planes, layout, target.bytes().data());
  for (const Operation& operation : operations) {
    if (operation.kind != Kind::erase) continue;
    if (operation.noise && !format.floating)
      throw UsageError("erasing with noise needs a float format, such as torchrgb; or erase with a value");
    (format.floating ? erase<float> : erase<std::uint8_t>)(operation, planes, format.channels_first, target);
  }
}

}  // namespace wds::image

namespace wds::augment {

std::string_view name_of(Operation::Kind kind) {
  return image::kinds.at(static_cast<std::size_t>(kind)).name;
}

Operation::Kind kind_named(std::string_view name) {
  std::vector<std::string> names;
  for (const image::KindEntry& kind : image::kinds) {
    if (kind.name == name) return static_cast<Operation::Kind>(names.size());
    names.emplace_back(kind.name);
  }
  throw UsageError(cat("there is no operation ", quote(name), "; use one of ", join(names)));
}

Array apply(const Array& picture, const std::vector<Augmentation>& augmentations, Random& random) {
  const Shape& shape = picture.shape();
  const bool is_picture = shape.size() == 2 || (shape.size() == 3 && shape[2] == 3);
  if (picture.dtype() != DType::uint8 || !is_picture || picture.size() == 0)
    throw UsageError(cat("cannot augment ", picture.describe(), "; give uint8 of the shape HW or HW3"));
  image::checked_pixels(shape[1], shape[0], {});
  const image::Pixels pixels = image::pixels_in(picture);
  image::Planes planes(pixels.width, pixels.height, pixels.channels);
  const image::RowWriter writer(planes);
  for (int y = 0; y < pixels.height; ++y) writer.write(y, pixels.row(y), pixels.width);
  const image::ResizeOptions options{.format = {planes.channels}, .augment = augmentations};
  image::checked_augmentations(options);
  Array result(DType::uint8, shape);
  image::finish(planes, image::draw_operations(augmentations, {planes.width, planes.height}, random), options,
                result);
  return result;
}

}  // namespace wds::augment
