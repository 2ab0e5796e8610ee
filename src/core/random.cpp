#include "wds/core/random.hpp"

#include <algorithm>
#include <bit>

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {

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
