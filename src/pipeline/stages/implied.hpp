#pragma once

#include "pipeline/plan/chain.hpp"

/// The stages that no user writes, since the optimiser or another stage adds them.
namespace wds::detail {

/// What the stages since the last filter may have marked items as.
struct Marks {
  bool failures = false;
  bool rejections = false;
  bool collation_fails_last = false;  ///< The last stage that may fail is a collate function.
};

StagePtr filter_stage(const Marks& marks);
StagePtr fused_maps_stage();
StagePtr prefetch_stage();
StagePtr without_surplus_stage();
StagePtr range_of_process_stage(ProcessShare process);
StagePtr shards_of_process_stage(ProcessShare process);

/// The merge before a global batch.
StagePtr global_merge_stage(unsigned streams, unsigned world_size);

/// Adds a repeat, unless the chain has no end already.
void make_endless(Chain& chain);

}  // namespace wds::detail
