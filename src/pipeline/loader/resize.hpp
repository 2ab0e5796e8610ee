#pragma once

#include "pipeline/resume/state.hpp"
#include "pipeline/runtime/cursor.hpp"

namespace wds::detail {

/// Where the rank of `scope` goes on with `program`, once what the ranks of `states` had not delivered is
/// shared out anew. `old` is the same pipeline at their world size. All sources must have counts.
EpochProgress restart_from(const std::vector<State>& states, const Program& old, const Program& program,
                           const Scope& scope);

}  // namespace wds::detail
