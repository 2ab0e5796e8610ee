#include <algorithm>
#include <cmath>
#include <utility>

#include "image/resize/resize.hpp"

namespace wds::image {
namespace {

double filter_weight(double distance, Interpolation interpolation) {
  const double x = std::abs(distance);
  if (interpolation == Interpolation::bilinear) return std::max(0.0, 1 - x);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;  // Keys' cubic with a = -0.5
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

/// Rounds a number above -2^14, without the call into the maths library that `std::lround` is.
int nearest(double number) {
  constexpr int lift = 1 << 14;
  const double lifted = number + lift + 0.5;
  return static_cast<int>(lifted) - lift;
}

}  // namespace

Taps make_taps(const Span& span, int outputs, Interpolation interpolation, int reduction) {
  constexpr double one = 1U << 14U;
  const double step = span.length / outputs / reduction;
  // A reduced decode has blurred the picture already, by as much as this narrows the filter.
  const double blurred =
      interpolation == Interpolation::bilinear ? (1 - 1.0 / (reduction * reduction)) / 2 : 0;
  const double width = std::sqrt(std::max(1.0, step * step - blurred));
  const double reach = width * (interpolation == Interpolation::bilinear ? 1 : 2);
  const int low = span.low / reduction;
  const int high = (span.high + reduction - 1) / reduction;

  Taps taps;
  taps.count = std::min(static_cast<int>(std::ceil(2 * reach)), high - low);
  taps.first.reserve(static_cast<std::size_t>(outputs));
  taps.weights.reserve(static_cast<std::size_t>(outputs) * static_cast<std::size_t>(taps.count));
  std::vector<double> exact(static_cast<std::size_t>(taps.count));
  for (int i = 0; i < outputs; ++i) {
    const double centre = span.start / reduction + (i + 0.5) * step;
    const int first = taps.first.emplace_back(std::clamp(nearest(centre - reach), low, high - taps.count));
    double total = 0;
    for (int k = 0; k < taps.count; ++k)
      total += exact[k] = filter_weight((first + k + 0.5 - centre) / width, interpolation);
    // Rounding the running sum makes the weights add up to exactly one.
    double sum = 0;
    int rounded = 0;
    for (const double weight : exact) {
      const int before = std::exchange(rounded, nearest((sum += weight) / total * one));
      taps.weights.push_back(static_cast<std::int16_t>(rounded - before));
    }
  }
  taps.begin = taps.first.front();
  taps.end = taps.first.back() + taps.count;
  return taps;
}

Taps Taps::for_half_resolution(int length) const {
  // A pixel takes three quarters from its own sample, and one quarter from the nearer neighbour.
  const auto neighbour = [last = (length - 1) / 2](int pixel) {
    return std::clamp(pixel / 2 + (pixel % 2 == 0 ? -1 : 1), 0, last);
  };
  Taps half;
  half.begin = std::min(begin / 2, neighbour(begin));
  half.end = std::max((end - 1) / 2, neighbour(end - 1)) + 1;
  half.count = std::min(count / 2 + 2, half.end - half.begin);
  half.first.reserve(first.size());
  half.weights.resize(first.size() * half.count);
  for (std::size_t i = 0; i < first.size(); ++i) {
    const int start =
        half.first.emplace_back(std::min({first[i] / 2, neighbour(first[i]), half.end - half.count}));
    const auto add = [&](int sample, int weight) {
      std::int16_t& sum = half.weights[i * half.count + (sample - start)];
      sum = static_cast<std::int16_t>(sum + weight);
    };
    for (int k = 0; k < count; ++k) {
      const int weight = weights[i * count + k];
      add((first[i] + k) / 2, weight - weight / 4);
      add(neighbour(first[i] + k), weight / 4);
    }
  }
  return half;
}

void Taps::mirror() {
  std::reverse(first.begin(), first.end());
  std::reverse(weights.begin(), weights.end());
  for (auto own = weights.begin(); own != weights.end(); own += count) std::reverse(own, own + count);
}

}  // namespace wds::image
