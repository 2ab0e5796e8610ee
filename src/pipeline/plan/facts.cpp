#include "pipeline/plan/facts.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {

void Facts::keep_only(const Preserves& preserves, const std::string& stage) {
  const bool one_for_one = preserves.count == Preserves::Count::same;
  if (preserves.count == Preserves::Count::unknown) {
    lose_count(stage);
    if (rows != Rows::full) rows = std::min(rows, Rows::in_place);
    if (unit != Unit::shard) seeks_by_arithmetic = false;
  }
  if (!preserves.rows) rows = Rows::unknown;
  if (!preserves.order && rows == Rows::equal_sizes) rows = Rows::equal_total;
  if (!preserves.values && !preserves.keys) origin = std::min(origin, Origin::each_sample);
  if (!one_for_one) origin = Origin::unknown;
  if (!one_for_one) epoch_items_each = 0;
  if (has_fixed_steps() && !(one_for_one && preserves.order && preserves.seeds))
    fixed_world_size_reason = stage + " comes after the global batch";
  has_failures = false;
}

void Facts::require_end(const std::string& stage) const {
  if (endless())
    throw UsageError(stage +
                     " needs all of its input, which never ends; put it before resample() or repeat()");
}

void Facts::lose_count(const std::string& stage) {
  if (steps == Steps::nearly_equal) steps = Steps::unpromised;
  if (steps != Steps::equal) return;
  steps = Steps::broken;
  steps_broken_by = stage;
}

void Facts::shuffle(const std::string& stage) {
  shuffled = true;
  order_drawn_by = stage;
  cached_order_of.clear();
}

void Facts::become(Unit new_unit, bool one_for_one) {
  unit = new_unit;
  batched = unit == Unit::batch || (batched && one_for_one);
}

// Where the short batches lie at different places, ranks that take as many batches get unequal rows.
void Facts::take_part() {
  if (rows == Rows::equal_total) rows = Rows::in_place;
}

// Equal numbers of shards hold unequal numbers of samples.
void Facts::end_after_a_count(const std::string& stage) {
  const bool of_shards = unit == Unit::shard;
  steps = of_shards && partition.method != Partition::Method::even ? Steps::unpromised : Steps::equal;
  pads_gaps = !of_shards;
  if (of_shards) lose_count(stage + " on shards");
}

void Facts::split_evenly(Remainder remainder, const std::string& stage) {
  if (partition.by_rank() || partition.by_worker())
    throw UsageError(stage + " splits among ranks and workers at once; remove the other split");
  if (partition.ranks != Partition::Ranks::partly_split) partition.ranks = Partition::Ranks::split;
  partition.workers = Partition::Workers::split;
  partition.method = Partition::Method::even;
  partition.remainder = remainder;
  steps = remainder == Remainder::keep ? Steps::nearly_equal : Steps::equal;
  uneven_steps_accepted = uneven_steps_accepted || remainder == Remainder::keep;
  for (const auto& source : sources) source->options.need = std::max(source->options.need, Need::counts);
}

void refuse_cached_draws(const std::string& stage) {
  throw UsageError(
      cat("cached() comes after ", stage,
          ", so every epoch would repeat the first one's random draws; put cached() before it, or "
          "set its option draws to keep if that is what you want"));
}

}  // namespace wds::detail
