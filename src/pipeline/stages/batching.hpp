#pragma once

#include "pipeline/stages/map_stage.hpp"

namespace wds::detail {

/// A stage that groups items with `GapFiller::group`. The map that follows it collates each group.
class BatchingStage : public Stage {
 public:
  using Stage::Stage;

  void derive(const Facts& /*before*/, Facts& facts) const override {
    facts.unit = Unit::other;
    facts.batched = true;
    facts.rows = Rows::in_place;
  }

  void demand(const Node& /*node*/, Demand& demand) const override {
    if (!demand.partings.empty()) demand.partings.pop_back();
  }

  /// For those whose setting "size" is changeable.
  void accept_change(const Identity& saved, const Node& node, Continuation& run) const override;
};

/// That map, for samples, which become a `Batch`.
MapStage collate_samples(Padding padding);

/// A global batch of samples that each stream has sorted by their buckets.
Step sorted_batches_step(BucketOf bucket_of, BatchSize size, Padding padding, LastBatch last);

/// That sorting, in one of so many streams.
StagePtr sort_by_bucket_stage(BucketOf bucket_of, std::size_t global_size, unsigned streams);

/// Adds the stages before a global batch so that they run inside the streams, where nothing can depend on the
/// world size, and then the one merge. `sort_by` may be empty.
void run_inside_streams(Chain& chain, std::span<const StagePtr> stages, std::size_t batch,
                        const BucketOf& sort_by);

}  // namespace wds::detail
