#pragma once

#include "pipeline/resume/state.hpp"

/// Whether saved states fit a job, and where each of its ranks goes on.
namespace wds::detail {

/// Refuses another world size unless each step is the same there. This check comes first, since the batch
/// size and the split often differ along with the world size.
void require_fixed_steps(const JobIdentity& saved, const JobIdentity& own, const Facts& facts);

/// Refuses states that are not of this very job.
void require_same_job(const std::vector<State>& states, const JobIdentity& job, const Program& program,
                      const ShardLists& lists);

/// Whether a stage's logs are the same on all ranks at any world size, so that one state tells them.
bool is_alike_on_all_ranks(const Node& node, const JobIdentity& saved);

/// Where a rank goes on, in a job of that size.
EpochProgress progress_of(unsigned rank, unsigned world_size, const std::vector<State>& states,
                          const Program& program);

/// What a rank counts as skipped after a change of the world size. Each old rank's losses are counted once.
SkipCounts inherited_skips(unsigned rank, unsigned world_size, const std::vector<State>& states);

}  // namespace wds::detail
