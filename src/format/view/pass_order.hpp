#pragma once

#include "format/index/index_file.hpp"

namespace wds {

/// The shards of a view as a pass lists them. Those of which it takes nothing are left out. If it repeats
/// samples, it cuts their shards between sweeps, and spreads the pieces over the list.
ShardList spread_over_pass(const ShardList& shards);

}  // namespace wds
