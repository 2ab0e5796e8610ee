#include "pipeline/stages/fullest_subset.hpp"

#include <algorithm>

namespace wds::detail {
namespace {

/// The sums up to a limit that some sizes can make, as bits.
class ReachableSums {
 public:
  explicit ReachableSums(std::size_t limit) : limit_(limit), words_(limit / bits + 1) { words_[0] = 1; }

  /// Adds a size, and keeps the sums from before it.
  void add(std::size_t size) {
    history_.insert(history_.end(), words_.begin(), words_.end());
    const std::uint64_t* before = &history_[history_.size() - words_.size()];
    const std::size_t whole = size / bits;
    const std::size_t part = size % bits;
    for (std::size_t i = whole; i < words_.size(); ++i) words_[i] |= before[i - whole] << part;
    for (std::size_t i = whole + 1; part > 0 && i < words_.size(); ++i)
      words_[i] |= before[i - whole - 1] >> (bits - part);
  }

  bool has(std::size_t sum) const { return is_set(words_.data(), sum); }
  bool had_before(std::size_t step, std::size_t sum) const {
    return is_set(&history_[step * words_.size()], sum);
  }

  std::size_t largest() const {
    std::size_t sum = limit_;
    while (!has(sum)) --sum;
    return sum;
  }

 private:
  static constexpr std::size_t bits = 64;

  static bool is_set(const std::uint64_t* words, std::size_t bit) {
    return (words[bit / bits] >> (bit % bits) & 1U) != 0;
  }

  std::size_t limit_;
  std::vector<std::uint64_t> words_;
  std::vector<std::uint64_t> history_;
};

}  // namespace

std::vector<std::size_t> fullest_subset(std::span<const std::uint64_t> sizes, std::uint64_t room) {
  constexpr std::uint64_t most_units = 16'384;
  const std::uint64_t unit = std::max<std::uint64_t>(1, (room + most_units - 1) / most_units);
  const std::size_t limit = room / unit;
  const auto units_of = [&](std::size_t index) { return (sizes[index] + unit - 1) / unit; };

  ReachableSums sums(limit);
  std::vector<std::size_t> tried;
  for (std::size_t index = 0; index < sizes.size() && !sums.has(limit); ++index) {
    if (units_of(index) > limit) continue;
    sums.add(units_of(index));
    tried.push_back(index);
  }
  std::vector<std::size_t> chosen;
  for (std::size_t sum = sums.largest(), step = tried.size(); step-- > 0;) {
    if (sums.had_before(step, sum)) continue;
    chosen.push_back(tried[step]);
    sum -= units_of(tried[step]);
  }
  std::reverse(chosen.begin(), chosen.end());
  return chosen;
}

}  // namespace wds::detail
