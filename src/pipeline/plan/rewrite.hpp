#pragma once

#include "pipeline/plan/stage_spec.hpp"

/// The changes to a chain of stages that come before it is checked.
namespace wds::detail {

/// The stages that a plan stands for, first to last.
std::vector<StageSpec> specs_of(const PlanPtr& plan, unsigned world_size);

/// If the chain has a global batch, moves the merge down to it, so that all other work is done inside the
/// streams and cannot depend on the world size.
void run_inside_streams(std::vector<StageSpec>& chain, unsigned world_size);

/// Lets an even split count only the samples of the folds that follow it, where their keys are still those
/// of the index.
void split_folds_evenly(std::vector<StageSpec>& chain);

}  // namespace wds::detail
