#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "wds/core/array.hpp"
#include "wds/core/random.hpp"
#include "wds/image_geometry.hpp"

/// Random changes to cropped pictures, with the meanings and distributions of torchvision's transforms. List
/// them in a crop's `ResizeOptions::augment`. Link `wds::image`.
namespace wds::augment {

/// How pixels are moved by a shear, a translation or a rotation.
struct Warp {
  bool bilinear = false;               ///< Otherwise the nearest pixel is taken.
  std::array<std::uint8_t, 3> fill{};  ///< The colour of what comes into view.
};

/// One change to a picture, with no chance left in it.
struct Operation {
  enum class Kind {
    brightness,    ///< `amount` is a factor, and 1 changes nothing.
    contrast,      ///< The same.
    saturation,    ///< The same.
    sharpness,     ///< The same.
    hue,           ///< `amount` is a share of the colour wheel, from -0.5 to 0.5.
    grayscale,     ///< It keeps the three channels.
    blur,          ///< `amount` is the Gaussian's standard deviation, in pixels.
    solarize,      ///< Inverts the levels from `amount` up to 255.
    posterize,     ///< Keeps the highest `amount` bits.
    autocontrast,  ///< Stretches each channel to run from 0 to 255.
    equalize,      ///< Flattens each channel's histogram.
    shear_x,       ///< `amount` is the shift for each pixel of distance from the upper left corner.
    shear_y,       ///< The same.
    translate_x,   ///< `amount` is in pixels.
    translate_y,   ///< The same.
    rotate,        ///< `amount` is in degrees, anticlockwise.
    erase          ///< Sets `area` to `amount`, in the units of the finished array. It must come last.
  };

  Kind kind = Kind::brightness;
  double amount = 1;
  int kernel = 23;  ///< The width of a blur, which is odd.
  Warp warp{};
  image::Rect area{};
  std::optional<std::uint64_t> noise{};  ///< Seeds standard normal noise, which is erased with instead.
};

/// The name of a kind as it is spelt above, and the kind with that name.
std::string_view name_of(Operation::Kind kind);
Operation::Kind kind_named(std::string_view name);

/// Draws the operations for one picture. It is called from several threads at once.
struct Augmentation {
  std::string name{};  ///< With its settings; a saved state records it.
  std::function<std::vector<Operation>(image::Size, Random&)> draw{};
  bool moves_pixels = false;  ///< A crop's masks and box would no longer match, so they are refused.
  bool erases = false;        ///< Then only other erasing may follow it.
};

/// A brightness of 0.4 draws a factor from 0.6 to 1.4, and a hue of 0.1 a shift from -0.1 to 0.1.
struct JitterOptions {
  double brightness = 0;
  double contrast = 0;
  double saturation = 0;
  double hue = 0;
  double probability = 1;
};

/// Applies the four changes in a random order.
Augmentation color_jitter(const JitterOptions& options);

Augmentation grayscale(double probability = 0.1);

struct BlurOptions {
  int kernel = 23;
  std::array<double, 2> sigma{0.1, 2};
  double probability = 1;
};
Augmentation gaussian_blur(const BlurOptions& options = {});

/// `threshold` is a level from 0 to 255, whatever the crop's format.
Augmentation solarize(double threshold = 128, double probability = 0.5);

struct RandAugmentOptions {
  int operations = 2;
  int magnitude = 9;  ///< From 0 to 30.
  Warp warp{};
};

/// Applies so many of 14 operations, all at one magnitude.
Augmentation rand_augment(const RandAugmentOptions& options = {});

/// Applies one of those 14, at a random magnitude from the paper's wide ranges.
Augmentation trivial_augment(const Warp& warp = {});

struct ErasingOptions {
  double probability = 0.5;
  std::array<double, 2> scale{0.02, 0.33};  ///< The rectangle's share of the area.
  std::array<double, 2> ratio{0.3, 3.3};    ///< Its height over its width.
  double value = 0;    ///< In the units of the finished array, so after normalisation 0 is the mean colour.
  bool noise = false;  ///< Fills it with standard normal noise instead. That needs a float format.
};
Augmentation random_erasing(const ErasingOptions& options = {});

/// Applies a given operation, for recipes of one's own.
Augmentation fixed(const Operation& operation, double probability = 1);

/// Augments a copy of a picture that is already decoded, as uint8 of the shape HW or HW3.
Array apply(const Array& picture, const std::vector<Augmentation>& augmentations, Random& random);

}  // namespace wds::augment
