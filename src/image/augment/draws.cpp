// Which operations each augmentation draws.

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "image/augment/operations.hpp"
#include "wds/core/error.hpp"

namespace wds::augment {
namespace {

using Kind = Operation::Kind;
using Operations = std::vector<Operation>;
using image::Size;

constexpr int highest_magnitude = 30;

/// An augmentation that does something with that probability.
Augmentation sometimes(const std::string& name, const std::string& settings, double probability,
                       std::function<Operations(Size, Random&)> draw) {
  if (!(probability >= 0 && probability <= 1))
    throw UsageError(cat(name, " cannot have the probability ", probability, "; give 0 to 1"));
  return {cat(name, "(", settings, settings.empty() ? "" : ", ", "probability ", probability, ")"),
          [probability, draw = std::move(draw)](Size size, Random& random) {
            return random.chance(probability) ? draw(size, random) : Operations();
          }};
}

void require_range(const char* what, const std::array<double, 2>& range) {
  if (!(range[0] > 0 && range[0] <= range[1] && std::isfinite(range[1])))
    throw UsageError(cat(what, " cannot be ", join(range), "; give the least and the most, both above 0"));
}

std::string in_words(const Warp& warp) {
  return cat(warp.bilinear ? "bilinear" : "nearest", ", fill ", +warp.fill[0], " ", +warp.fill[1], " ",
             +warp.fill[2]);
}

/// The amounts at the highest magnitude.
struct Strongest {
  double shear;
  double translate_x;
  double translate_y;
  double degrees;
  double factor;  ///< Its distance from 1.
  double dropped_bits;
};

/// Adds one of the 14 choices that RandAugment and TrivialAugment have. One of them is to do nothing.
void add_choice(Operations& all, int magnitude, const Strongest& most, const Warp& warp, Random& random) {
  const double share = 1.0 * magnitude / highest_magnitude;
  const double signed_share = random.chance(0.5) ? -share : share;
  const double factor = 1 + signed_share * most.factor;
  const std::array<std::pair<Kind, double>, 13> choices{
      {{Kind::shear_x, signed_share * most.shear},
       {Kind::shear_y, signed_share * most.shear},
       {Kind::translate_x, std::trunc(signed_share * most.translate_x)},
       {Kind::translate_y, std::trunc(signed_share * most.translate_y)},
       {Kind::rotate, signed_share * most.degrees},
       {Kind::brightness, factor},
       {Kind::saturation, factor},
       {Kind::contrast, factor},
       {Kind::sharpness, factor},
       {Kind::posterize, std::nearbyint(8 - share * most.dropped_bits)},
       {Kind::solarize, 255 * (1 - share)},
       {Kind::autocontrast, 0},
       {Kind::equalize, 0}}};
  const std::size_t choice = random.below(choices.size() + 1);
  if (choice < choices.size())
    all.push_back({.kind = choices[choice].first, .amount = choices[choice].second, .warp = warp});
}

}  // namespace

Augmentation color_jitter(const JitterOptions& options) {
  const std::array amounts{options.brightness, options.contrast, options.saturation, options.hue};
  if (!std::ranges::all_of(amounts, [](double amount) { return amount >= 0 && amount <= 1000; }) ||
      options.hue > 0.5)
    throw UsageError(
        cat("color_jitter cannot take ", join(amounts), "; give amounts from 0, and a hue up to 0.5"));
  return sometimes("color_jitter", join(amounts, " "), options.probability, [amounts](Size, Random& random) {
    constexpr std::array kinds{Kind::brightness, Kind::contrast, Kind::saturation};
    Operations all;
    for (std::size_t i = 0; i < kinds.size(); ++i) {
      if (amounts[i] > 0)
        all.push_back({kinds[i], random.uniform(std::max(0.0, 1 - amounts[i]), 1 + amounts[i])});
    }
    if (const double hue = amounts.back(); hue > 0) all.push_back({Kind::hue, random.uniform(-hue, hue)});
    random.shuffle(all);
    return all;
  });
}

Augmentation grayscale(double probability) {
  return sometimes("grayscale", "", probability, [](Size, Random&) {
    return Operations{{Kind::grayscale, 0}};
  });
}

Augmentation gaussian_blur(const BlurOptions& options) {
  require_range("a blur's sigma", options.sigma);
  for (const double sigma : options.sigma) image::check({Kind::blur, sigma, options.kernel});
  return sometimes(
      "gaussian_blur", cat(options.kernel, ", sigma ", join(options.sigma, " ")), options.probability,
      [options](Size, Random& random) {
        return Operations{{Kind::blur, random.uniform(options.sigma[0], options.sigma[1]), options.kernel}};
      });
}

Augmentation solarize(double threshold, double probability) {
  if (threshold > 0 && threshold < 1)
    throw UsageError(cat("solarize takes a level from 0 to 255, also for floats; for ", threshold, " give ",
                         255 * threshold));
  return fixed({Kind::solarize, threshold}, probability);
}

Augmentation rand_augment(const RandAugmentOptions& options) {
  if (options.operations < 0 || options.operations > 100 || options.magnitude < 0 ||
      options.magnitude > highest_magnitude)
    throw UsageError(
        cat("rand_augment needs 0 to 100 operations, and a magnitude from 0 to ", highest_magnitude));
  const auto draw = [options](Size size, Random& random) {
    constexpr double farthest = 150.0 / 331;  // The paper's 150 pixels were for pictures of 331.
    const Strongest most{0.3, farthest * size.width, farthest * size.height, 30, 0.9, 4};
    Operations all;
    for (int i = 0; i < options.operations; ++i)
      add_choice(all, options.magnitude, most, options.warp, random);
    return all;
  };
  return {
      cat("rand_augment(", options.operations, ", ", options.magnitude, ", ", in_words(options.warp), ")"),
      draw, true};
}

Augmentation trivial_augment(const Warp& warp) {
  const auto draw = [warp](Size, Random& random) {
    Operations all;
    add_choice(all, static_cast<int>(random.below(highest_magnitude + 1)), {0.99, 32, 32, 135, 0.99, 6}, warp,
               random);
    return all;
  };
  return {cat("trivial_augment(", in_words(warp), ")"), draw, true};
}

Augmentation random_erasing(const ErasingOptions& options) {
  require_range("the scale of erasing", options.scale);
  require_range("the ratio of erasing", options.ratio);
  image::check({Kind::erase, options.value});
  const auto draw = [options](Size size, Random& random) {
    for (int attempt = 0; attempt < 10; ++attempt) {
      const double area = random.uniform(options.scale[0], options.scale[1]) * size.width * size.height;
      const double ratio = std::exp(random.uniform(std::log(options.ratio[0]), std::log(options.ratio[1])));
      const double height = std::nearbyint(std::sqrt(area * ratio));
      const double width = std::nearbyint(std::sqrt(area / ratio));
      if (height >= size.height || width >= size.width) continue;
      Operation erase{.kind = Kind::erase,
                      .amount = options.value,
                      .area = {0, 0, static_cast<int>(width), static_cast<int>(height)}};
      erase.area.x = static_cast<int>(random.below(size.width - erase.area.width + 1));
      erase.area.y = static_cast<int>(random.below(size.height - erase.area.height + 1));
      if (options.noise) erase.noise = random.bits();
      return Operations{erase};
    }
    return Operations();
  };
  Augmentation made = sometimes("random_erasing",
                                cat("scale ", join(options.scale, " "), ", ratio ", join(options.ratio, " "),
                                    ", ", options.noise ? "noise" : cat(options.value)),
                                options.probability, draw);
  made.erases = true;
  return made;
}

Augmentation fixed(const Operation& operation, double probability) {
  image::check(operation);
  const Kind kind = operation.kind;
  const bool moves = kind >= Kind::shear_x && kind <= Kind::rotate;
  const image::Rect& area = operation.area;
  std::string settings = cat(operation.amount);
  if (moves) settings += ", " + in_words(operation.warp);
  if (kind == Kind::blur) settings += cat(", kernel ", operation.kernel);
  if (kind == Kind::erase)
    settings += cat(", area ", join(std::array{area.x, area.y, area.width, area.height}, " "));
  Augmentation made = sometimes(std::string(name_of(kind)), settings, probability,
                                [operation](Size, Random&) { return Operations{operation}; });
  made.moves_pixels = moves;
  made.erases = kind == Kind::erase;
  return made;
}

}  // namespace wds::augment
