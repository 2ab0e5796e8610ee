#pragma once

#include "pipeline/plan/chain.hpp"
#include "pipeline/plan/program.hpp"

namespace wds::detail {

/// Fuses maps, adds the filters and the last queue, and tells each stage what the later ones need of it.
Program optimise(const Chain& chain, const RankInfo& rank);

}  // namespace wds::detail
