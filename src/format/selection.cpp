#include "format/selection.hpp"

#include <algorithm>

namespace wds::detail {

void Selection::add(std::uint64_t begin, std::uint64_t end) {
  if (begin >= end) return;
  if (ranges_.empty() || begin > ranges_.back().end) {
    ranges_.push_back({begin, begin});
    counts_.push_back(size());
  }
  Range& last = ranges_.back();
  counts_.back() += std::max(end, last.end) - last.end;
  last.end = std::max(end, last.end);
}

bool Selection::contains(std::uint64_t number) const {
  const auto range = std::ranges::upper_bound(ranges_, number, {}, &Range::end);
  return range != ranges_.end() && range->begin <= number;
}

std::uint64_t Selection::at(std::uint64_t n) const {
  const std::size_t range = std::ranges::upper_bound(counts_, n) - counts_.begin() - 1;
  return ranges_.at(range).begin + n - counts_[range];
}

Selection Selection::part(std::uint64_t first, std::uint64_t count) const {
  return count == 0 ? Selection() : moved(at(first), at(first + count - 1) + 1, at(first));
}

Selection Selection::picked(const Selection& places) const {
  Selection result;
  for (const auto& [begin, end] : places.ranges()) {
    const Selection run = part(begin, std::min(end, size()) - std::min(begin, size()));
    for (const Range& range : run.ranges()) result.add(range.begin, range.end);
  }
  return result;
}

Selection Selection::moved(std::uint64_t begin, std::uint64_t end, std::uint64_t to) const {
  Selection result;
  for (auto range = std::ranges::upper_bound(ranges_, begin, {}, &Range::end);
       range != ranges_.end() && range->begin < end; ++range)
    result.add(std::max(range->begin, begin) - begin + to, std::min(range->end, end) - begin + to);
  return result;
}

std::optional<std::uint64_t> samples_in(const Shard& shard) {
  if (shard.selected) return shard.selected->numbers.size();
  const std::optional<std::uint64_t> end = shard.end ? shard.end : shard.count;
  return end ? std::optional(*end - shard.begin) : std::nullopt;
}

Selection selection_of(const Shard& shard) {
  return shard.selected ? shard.selected->numbers
                        : Selection(shard.begin, shard.begin + samples_in(shard).value_or(0));
}

Shard piece_of(Shard shard, Selection samples, std::uint64_t skipped_before) {
  shard.begin = samples.ranges().front().begin;
  shard.end = samples.ranges().back().end;
  shard.selected = nullptr;
  if (samples.ranges().size() > 1 || skipped_before > 0)
    shard.selected = std::make_shared<SelectedSamples>(SelectedSamples{std::move(samples), skipped_before});
  return shard;
}

}  // namespace wds::detail
