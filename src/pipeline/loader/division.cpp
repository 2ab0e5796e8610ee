#include "pipeline/loader/division.hpp"

#include "pipeline/runtime/skip_policy.hpp"

namespace wds::detail {

std::optional<Division> divide(const Program& whole, const Length& length, const LoaderOptions& options) {
  using Way = Division::Way;
  const Facts& facts = whole.facts();
  if (facts.partition.method == Partition::Method::resampled) {
    if (facts.endless() && facts.epoch_lengths == 0) return Division{Way::draws, options.process};
    if (!facts.endless() && facts.epoch_lengths == 1 && facts.epoch_items_each > 0)
      return Division{Way::draws, options.process, facts.epoch_items_each};
  }
  if (facts.unit == Unit::shard) return std::nullopt;
  const bool has_counts = std::ranges::all_of(facts.sources, [](const auto& source) {
    return std::ranges::all_of(*source->list, [](const Shard& shard) { return shard.count.has_value(); });
  });
  if (length.known() && has_counts && seeks_by_arithmetic(whole, may_skip(options)))
    return Division{Way::ranges, options.process};
  if (!length.count && !facts.in_lockstep() && !facts.needs_all_shards)
    return Division{Way::shards, options.process};
  return std::nullopt;
}

}  // namespace wds::detail
