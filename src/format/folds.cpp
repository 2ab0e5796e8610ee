#include "format/folds.hpp"

#include <algorithm>

#include "format/view/view_reader.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {

Folds::Folds(const Folds* earlier, Fold fold)
    : folds_(earlier != nullptr ? earlier->folds_ : std::vector<Fold>()) {
  folds_.push_back(fold);
}

std::optional<Selection> Folds::members_in(const Shard& shard, std::uint64_t draw, const IoOptions& io,
                                           const std::stop_token& stop) {
  Selection members;
  if (shard.count == 0) return members;
  if (!has_offsets(shard)) return std::nullopt;
  Opener opener(io, stop);
  const std::vector<std::uint64_t> hashes = key_hashes_of(opener, shard, draw);
  const Selection wanted = selection_of(shard);
  for (const auto& [begin, end] : wanted.ranges()) {
    for (std::uint64_t number = begin; number < std::min<std::uint64_t>(end, hashes.size()); ++number) {
      if (hashes[number] == 0) return std::nullopt;
      if (std::ranges::all_of(folds_, [&](const Fold& fold) { return fold.keeps(hashes[number]); }))
        members.add(number, number + 1);
    }
  }
  return members;
}

std::optional<std::uint64_t> Folds::count_in(const Shard& shard, std::uint64_t draw, const IoOptions& io,
                                             const std::stop_token& stop) {
  const ViewPart* view = view_of(shard);
  const bool is_whole = view != nullptr ? !view->has_weights() && samples_in(shard) == view->length
                                        : samples_in(shard) == shard.count;
  const std::pair key(shard.url, view != nullptr ? view->weights.hash : 0);
  std::unique_lock lock(mutex_);
  if (const auto found = counts_.find(key); is_whole && found != counts_.end()) return found->second;
  lock.unlock();
  const std::optional<Selection> members = members_in(shard, draw, io, stop);
  if (!members) return std::nullopt;
  lock.lock();
  if (is_whole) counts_[key] = members->size();
  return members->size();
}

void Folds::fail_without_hashes(const Shard& shard) {
  throw UsageError(shown(shard.url) +
                   ": a fold has equal steps only if the index holds the keys; run 'wds index', or end the "
                   "epoch with with_epoch(n)");
}

}  // namespace wds::detail
