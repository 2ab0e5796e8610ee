#pragma once

#include "pipeline/resume/state.hpp"

namespace wds::detail {

/// Turns the states of a job that differed from `job` into states of `job` itself, by adding a `Change` to
/// each. Returns a sentence for each difference, and throws if one cannot be accepted.
std::vector<std::string> record_changes(std::vector<State>& states, const JobIdentity& job,
                                        const Program& program, const ShardLists& lists);

}  // namespace wds::detail
