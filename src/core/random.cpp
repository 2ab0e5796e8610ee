#include "wds/core/random.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

/// The logarithm of a draw from the gamma distribution, by the method of Marsaglia and Tsang. For a small
/// shape, the draw itself could round to zero.
double log_gamma_draw(double shape, Random& random) {
  if (shape < 1) {
    const double scaling = std::log(1 - random.uniform()) / shape;
    return scaling + log_gamma_draw(shape + 1, random);
  }
  const double d = shape - 1.0 / 3;
  while (true) {
    const double x = random.normal();
    const double v = std::pow(1 + x / std::sqrt(9 * d), 3);
    if (v > 0 && std::log(1 - random.uniform()) < x * x / 2 + d * (1 - v + std::log(v)))
      return std::log(d * v);
  }
}

}  // namespace

double Random::normal(double mean, double deviation) {
  const double radius = std::sqrt(-2 * std::log(1 - uniform()));
  return mean + deviation * radius * std::cos(uniform(0, 2 * std::numbers::pi));
}

double Random::beta(double a, double b) {
  if (!(a > 0 && b > 0 && std::isfinite(a + b)))
    throw UsageError(cat("there is no beta distribution of ", a, " and ", b, "; give two numbers above 0"));
  const double first = log_gamma_draw(a, *this);
  return 1 / (1 + std::exp(log_gamma_draw(b, *this) - first));
}

// A Feistel network permutes the next power of four; applying it until the result is in range
// permutes the range. Small halves mix slowly, hence the floor on their width.
std::uint64_t permute(std::uint64_t index, std::uint64_t size, std::uint64_t key) {
  if (index >= size) throw UsageError(cat("a permutation of ", size, " has no index ", index));
  constexpr int rounds = 8;
  const unsigned half = std::max(3U, static_cast<unsigned>(std::bit_width(size - 1) + 1) / 2);
  const std::uint64_t mask = (std::uint64_t{1} << half) - 1;
  do {
    std::uint64_t left = index >> half;
    std::uint64_t right = index & mask;
    for (int round = 0; round < rounds; ++round) {
      left = std::exchange(right, (left + Random::key(key, round, right)) & mask);
    }
    index = (left << half) | right;
  } while (index >= size);
  return index;
}

}  // namespace wds
