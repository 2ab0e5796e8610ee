#include "jobs/shuffle_plan.hpp"

#include <algorithm>
#include <numeric>

#include "wds/core/random.hpp"

namespace wds::jobs {
namespace {

/// Number x goes to hand x % hands, and hand h is in class h % classes.
struct Deal {
  std::uint64_t hands = 1;
  std::uint64_t classes = 1;

  /// How many of the numbers below `end` go to the classes below `limit`.
  std::uint64_t below(std::uint64_t end, std::uint64_t limit) const {
    const auto of_first = [&](std::uint64_t count) {
      return count / classes * limit + std::min(count % classes, limit);
    };
    return end / hands * of_first(hands) + of_first(end % hands);
  }

  std::uint64_t in_class(std::uint64_t end, std::uint64_t own) const {
    return below(end, own + 1) - below(end, own);
  }

  /// A class's slice of the run that has the numbers from `begin` up to `end`.
  ShufflePlan::Slice slice(std::uint64_t run, std::uint64_t begin, std::uint64_t end,
                           std::uint64_t own) const {
    return {run, below(end, own) - below(begin, own), below(end, own + 1) - below(begin, own + 1)};
  }
};

std::uint64_t root_of(std::uint64_t number) {
  std::uint64_t root = 1;
  while (root * root < number) ++root;
  return root;
}

}  // namespace

ShufflePlan::ShufflePlan(const std::vector<std::uint64_t>& counts, std::uint64_t shards, bool shuffles,
                         std::uint64_t seed)
    : shards_(shards), shuffles_(shuffles), seed_(seed), order_(counts.size()) {
  constexpr std::uint64_t most_without_mixing = 256;
  std::iota(order_.begin(), order_.end(), 0);
  if (shuffles) Random(seed).shuffle(order_);
  for (const std::uint64_t run : order_) starts_.push_back(starts_.back() + counts[run]);
  if (!shuffles || std::min(runs(), shards) <= most_without_mixing) return;
  groups_ = root_of(runs());
  classes_ = root_of(shards);
}

std::vector<ShufflePlan::Slice> ShufflePlan::slices_of_mixed_run(std::uint64_t number) const {
  const std::uint64_t group = number / classes_;
  std::vector<Slice> slices;
  for (std::uint64_t i = first_of_group(group); i < first_of_group(group + 1); ++i)
    slices.push_back(Deal{shards_, classes_}.slice(order_[i], starts_[i], starts_[i + 1], number % classes_));
  return slices;
}

std::vector<ShufflePlan::Slice> ShufflePlan::slices_of_shard(std::uint64_t number) const {
  std::vector<Slice> slices;
  if (!shuffles_) {
    const std::uint64_t begin = Deal{shards_, shards_}.below(starts_.back(), number);
    const std::uint64_t end = Deal{shards_, shards_}.below(starts_.back(), number + 1);
    for (std::size_t i = std::ranges::upper_bound(starts_, begin) - starts_.begin() - 1; starts_[i] < end;
         ++i)
      slices.push_back(
          {i, std::max(begin, starts_[i]) - starts_[i], std::min(end, starts_[i + 1]) - starts_[i]});
    return slices;
  }
  // A short run reaches only neighbouring hands, which therefore must not be neighbouring shards.
  const std::uint64_t hand = permute(number, shards_, Random::key(seed_, 1));
  if (mixed_runs() == 0) {
    for (std::size_t i = 0; i < runs(); ++i)
      slices.push_back(Deal{shards_, shards_}.slice(order_[i], starts_[i], starts_[i + 1], hand));
    return slices;
  }
  const Deal first{shards_, classes_};
  const std::uint64_t own = hand % classes_;
  const std::uint64_t hands = first.in_class(shards_, own);
  const auto start_of = [&](std::uint64_t group) {
    return first.in_class(starts_[first_of_group(group)], own);
  };
  for (std::uint64_t group = 0; group < groups_; ++group)
    slices.push_back(Deal{hands, hands}.slice(group * classes_ + own, start_of(group), start_of(group + 1),
                                              hand / classes_));
  return slices;
}

}  // namespace wds::jobs
