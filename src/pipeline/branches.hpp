#pragma once

#include <vector>

#include "pipeline/stream.hpp"
#include "wds/pipeline/mix.hpp"

namespace wds::detail {

using Branches = std::vector<std::shared_ptr<const Node>>;

/// What is known about items that are taken from `branches` in that way.
Flow mixed_flow(const Branches& branches, const Mixing& mixing);

}  // namespace wds::detail
