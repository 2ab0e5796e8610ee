#pragma once

#include <vector>

#include "pipeline/program.hpp"
#include "wds/pipeline/adapters.hpp"

namespace wds::detail {

/// One item that holds `parts`, none of which is a hole.
Item group_of(std::vector<Item> parts);

/// Adds the map that turns such groups into batches on the pool.
void add_collate(Program& program, Unit output, Gather gather);

/// Collates samples into a `Batch`.
Gather gather_samples(Padding padding);

}  // namespace wds::detail
