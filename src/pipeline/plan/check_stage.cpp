// The rules behind the table in docs/stages.md.

#include <algorithm>

#include "core/text.hpp"
#include "pipeline/plan/check.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

using Count = Preserves::Count;
using Method = Partition::Method;
using Ranks = Partition::Ranks;
using Workers = Partition::Workers;

/// Turns the facts before one stage into the facts after it.
class Rules {
 public:
  Rules(const StageSpec& stage, Facts& facts, unsigned world_size)
      : stage_(stage), facts_(facts), partition_(facts.partition), world_size_(world_size) {}

  void apply() {
    if (stage_.needs == StageSpec::Needs::finite_input && facts_.endless())
      throw UsageError(name() +
                       " needs all of its input, which never ends; put it before resample() or repeat()");
    const Rows rows_before = facts_.rows;
    lose_what_is_not_declared();
    apply_role(rows_before);
  }

 private:
  std::string name() const { return stage_.description.empty() ? stage_.kind : stage_.description; }
  unsigned streams_per_rank() const { return partition_.streams / world_size_; }

  void fix_world_size(const std::string& reason) {
    if (facts_.fixed_world_size_reason.empty()) facts_.fixed_world_size_reason = reason;
  }

  void lose_count(const std::string& cause) {
    if (facts_.steps == Steps::nearly_equal) facts_.steps = Steps::unpromised;
    if (facts_.steps != Steps::equal) return;
    facts_.steps = Steps::broken;
    facts_.steps_broken_by = cause;
  }

  void lose_what_is_not_declared() {
    const Preserves& preserves = stage_.preserves;
    const bool one_for_one = preserves.count == Count::same;
    if (preserves.count == Count::unknown) lose_count(name());
    if (stage_.role == Role::multiply && facts_.steps == Steps::nearly_equal) lose_count(name());

    if (!preserves.rows) facts_.rows = Rows::unknown;
    if (!preserves.order && facts_.rows == Rows::equal_sizes) facts_.rows = Rows::equal_total;
    if (preserves.count == Count::unknown && facts_.rows != Rows::full)
      facts_.rows = std::min(facts_.rows, Rows::in_place);

    // Each of these roles has its own rule for other world sizes.
    const bool has_rule = stage_.role == Role::batch || stage_.role == Role::repeat ||
                          stage_.role == Role::with_epoch || stage_.role == Role::merge;
    if (partition_.merged() && !has_rule && !(one_for_one && preserves.order && preserves.identity))
      fix_world_size(stage_.kind + " comes after the streams are merged");

    facts_.shuffled = facts_.shuffled || stage_.shuffles;
    if (stage_.shuffles) facts_.order_drawn_by = name();
    if (stage_.shuffles) facts_.cached_order_of.clear();
    if (stage_.draws) facts_.values_drawn_by = name();
    facts_.unit = stage_.output.value_or(facts_.unit);
    if (stage_.output && !stage_.map)
      facts_.batched = facts_.unit == Unit::batch || (facts_.batched && one_for_one);
    if (stage_.makes_batches) {
      facts_.batched = true;
      facts_.rows = Rows::in_place;
    }
  }

  void apply_role(Rows rows_before) {
    switch (stage_.role) {
      case Role::source:
        facts_.sources = {stage_.source};
        break;
      case Role::split_by_node:
      case Role::split_by_worker:
        split(stage_.role == Role::split_by_node);
        break;
      case Role::split_evenly:
        split_evenly();
        break;
      case Role::resample:
        partition_ = {Ranks::split, Workers::split, Method::resampled};
        facts_.steps = Steps::endless;
        facts_.repeated = false;
        facts_.values_drawn_by = name();
        break;
      case Role::replicated:
        if (partition_.ranks == Ranks::same) partition_.ranks = Ranks::replicated;
        break;
      case Role::uneven_steps:
        facts_.uneven_steps_accepted = true;
        break;
      case Role::read:
        facts_.pads_gaps = partition_.method == Method::even;
        for (const auto& source : facts_.sources) source->options.read = stage_.read;
        break;
      case Role::merge:
        merge();
        break;
      case Role::repeat:
        repeat();
        break;
      case Role::with_epoch:
        with_epoch();
        break;
      case Role::slice:
        take_part();
        if (facts_.unit == Unit::shard) lose_count("slice on shards");
        if (stage_.number && facts_.endless()) end_after_a_count("slice on shards");
        break;
      case Role::cache:
        cache();
        break;
      case Role::batch:
        batch();
        break;
      case Role::unbatch:
        if (rows_before < Rows::equal_total || facts_.steps == Steps::nearly_equal) lose_count(name());
        break;
      case Role::name:
      case Role::multiply:
      case Role::mix:
      case Role::transform:
        break;
    }
    if (stage_.makes_batches) facts_.one_item_per_stream = false;
  }

  /// Where the short batches lie at different places, ranks that take as many batches get unequal rows.
  void take_part() {
    if (facts_.rows == Rows::equal_total) facts_.rows = Rows::in_place;
  }

  void split(bool by_rank) {
    if (facts_.repeated)
      throw UsageError(name() + "() after repeat() would move data between passes; split first");
    if (by_rank ? partition_.by_rank() : partition_.by_worker())
      throw UsageError(name() + "() would split what is already split that way, and lose data; remove it");
    fix_world_size(cat("it splits by ", by_rank ? "node" : "worker", " rather than evenly or by resampling"));
    take_part();
    if (!by_rank) partition_.workers = Workers::split;
    if (by_rank && partition_.ranks != Ranks::partly_split) partition_.ranks = Ranks::split;
    if (by_rank) lose_count(name());
  }

  void split_evenly() {
    if (partition_.by_rank() || partition_.by_worker())
      throw UsageError(stage_.kind + " splits among ranks and workers at once; remove the other split");
    partition_ = {partition_.ranks == Ranks::partly_split ? Ranks::partly_split : Ranks::split,
                  Workers::split, Method::even};
    const bool keeps = stage_.remainder == Remainder::keep;
    facts_.steps = keeps ? Steps::nearly_equal : Steps::equal;
    facts_.uneven_steps_accepted = facts_.uneven_steps_accepted || keeps;
    for (const auto& source : facts_.sources)
      source->options.need = std::max(source->options.need, stage_.members ? Need::offsets : Need::counts);
  }

  void merge() {
    const std::uint64_t workers = stage_.number.value_or(1);
    if (partition_.merged())
      throw UsageError(
          "the workers are merged twice; keep one workers() or streams(), and note that dataset() has its "
          "own");
    if (workers > 1 && !partition_.by_worker()) {
      throw UsageError(cat("all ", workers,
                           " workers would read the same data; put split_by_worker(), split_evenly() or "
                           "resample() before workers()"));
    }
    partition_.workers = Workers::merged;
    if (stage_.streams == 0) return;
    partition_.streams = stage_.streams;
    facts_.pads_gaps = true;
    if (stage_.global) return merge_for_global_batch();
    if (stage_.streams % world_size_ != 0) {
      throw UsageError(cat(stage_.streams, " streams cannot be shared equally by ", world_size_,
                           " ranks; use a world size that divides them, or a global batch size"));
    }
    if (!facts_.in_lockstep() && facts_.steps != Steps::nearly_equal)
      fix_world_size("its streams end at different times");
    if (facts_.epoch_before_merge % workers != 0)
      fix_world_size("with_epoch does not divide among the streams");
    facts_.one_item_per_stream = true;
  }

  /// Each stream is opened as a rank of its own, so nothing inside it depends on the world size.
  void merge_for_global_batch() {
    if (!partition_.by_rank()) {
      throw UsageError(cat("all ", stage_.streams,
                           " streams of the global batch would read the same data; give every source "
                           "split_evenly(), split_by_node() or resample()"));
    }
    partition_.global = true;
    facts_.fixed_world_size_reason.clear();
  }

  void repeat() {
    if (partition_.merged() && !facts_.in_lockstep())
      fix_world_size("ranks start their next pass at different steps");
    if (facts_.steps == Steps::nearly_equal) facts_.steps = Steps::unpromised;
    if (!stage_.number) facts_.steps = Steps::endless;
    facts_.repeated = true;
  }

  void cache() {
    if (!stage_.keeps_draws && !facts_.values_drawn_by.empty()) refuse_cached_draws(facts_.values_drawn_by);
    if (!stage_.keeps_draws) facts_.cached_order_of = facts_.order_drawn_by;
    facts_.order_drawn_by.clear();
    facts_.values_drawn_by.clear();
    // A later with_epoch must go on through the recording instead of drawing afresh.
    if (partition_.method == Method::resampled) partition_.method = Method::other;
  }

  void with_epoch() {
    facts_.lacks_rule.clear();
    const std::uint64_t items = stage_.number.value_or(0);
    if (facts_.one_item_per_stream && items % streams_per_rank() != 0)
      fix_world_size("with_epoch does not divide among the streams");
    if (!partition_.merged()) facts_.epoch_before_merge = items;
    facts_.repeated = false;
    take_part();
    end_after_a_count("with_epoch on shards");
  }

  /// Equal numbers of shards hold unequal numbers of samples.
  void end_after_a_count(const std::string& cause_for_shards) {
    const bool of_shards = facts_.unit == Unit::shard;
    facts_.steps = of_shards && partition_.method != Method::even ? Steps::unpromised : Steps::equal;
    facts_.pads_gaps = !of_shards;
    if (of_shards) lose_count(cause_for_shards);
  }

  void batch() {
    if (stage_.global) return;  // The ranks' batches differ in size.
    if (partition_.global) fix_world_size("it batches again after the global batch");
    const bool drops_last = stage_.last == LastBatch::drop;
    if (facts_.one_item_per_stream && stage_.number.value_or(0) % streams_per_rank() != 0)
      fix_world_size("the global batch size is no multiple of the streams");
    if (facts_.one_item_per_stream && drops_last && !facts_.in_lockstep())
      fix_world_size("ranks drop their last batches unequally");
    if (facts_.steps == Steps::equal) facts_.rows = Rows::equal_sizes;
    if (drops_last || facts_.endless()) facts_.rows = Rows::full;
  }

  const StageSpec& stage_;
  Facts& facts_;
  Partition& partition_;
  unsigned world_size_;
};

}  // namespace

void refuse_cached_draws(const std::string& stage) {
  throw UsageError(
      cat("cached() comes after ", stage,
          ", so every epoch would repeat the first one's random draws; put cached() before it, or "
          "set its option draws to keep if that is what you want"));
}

Facts facts_after(const StageSpec& stage, Facts facts, unsigned world_size) {
  Rules(stage, facts, world_size).apply();
  return facts;
}

}  // namespace wds::detail
