#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace wds {

/// The library's random generator, SplitMix64. Its numbers follow from its key alone, on every platform.
/// Use its own members: the standard distributions differ between standard libraries.
class Random {
 public:
  explicit constexpr Random(std::uint64_t key) : state_(key) {}

  /// A key that depends on each of its parts and on their order.
  template <class... Parts>
  static constexpr std::uint64_t key(Parts... parts) {
    std::uint64_t key = 0;
    ((key = scramble(scramble(key + step) ^ static_cast<std::uint64_t>(parts))), ...);
    return key;
  }

  /// Equal generators give the same numbers from here on.
  constexpr bool operator==(const Random&) const = default;

  /// 64 random bits.
  constexpr std::uint64_t bits() { return scramble(state_ += step); }

  /// A uniform integer in [0, bound). `bound` must be positive.
  constexpr std::uint64_t below(std::uint64_t bound) {
    const std::uint64_t biased = (0 - bound) % bound;
    std::uint64_t draw = bits();
    while (draw < biased) draw = bits();
    return draw % bound;
  }

  /// A uniform number in [low, high).
  constexpr double uniform(double low = 0, double high = 1) {
    return low + (high - low) * (static_cast<double>(bits() >> 11U) * 0x1p-53);
  }

  /// True with the given probability.
  constexpr bool chance(double probability) { return uniform() < probability; }

  /// A draw from the normal distribution. Its last bits depend on the platform's maths library.
  double normal(double mean = 0, double deviation = 1);

  /// A draw from the beta distribution, from 0 to 1. The same holds for it, and `a` and `b` must be positive.
  double beta(double a, double b);

  /// Puts `items` in a uniformly random order.
  template <class T>
  void shuffle(std::vector<T>& items) {
    for (std::size_t left = items.size(); left > 1; --left) std::swap(items[left - 1], items[below(left)]);
  }

 private:
  static constexpr std::uint64_t step = 0x9e3779b97f4a7c15;

  static constexpr std::uint64_t scramble(std::uint64_t x) {
    x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27U)) * 0x94d049bb133111eb;
    return x ^ (x >> 31U);
  }

  std::uint64_t state_;
};

/// Where the seeded permutation of [0, size) that `key` names sends `index`, in constant time and memory.
std::uint64_t permute(std::uint64_t index, std::uint64_t size, std::uint64_t key);

}  // namespace wds
