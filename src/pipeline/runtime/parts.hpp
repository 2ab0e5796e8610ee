#pragma once

#include "pipeline/runtime/cursor.hpp"

/// A pass to which `continue_from` has added shards. It runs once over the old shards, exactly as it would
/// have, and then once more over each addition. Later passes take all the shards together.
namespace wds::detail {

/// A cursor over all parts of the pass that `node` ends, or null if the pass has all the shards anyway.
std::unique_ptr<Cursor> open_parts(const Node& node, const Scope& scope);

/// The shards of a source that belong to the scope's pass and part.
std::shared_ptr<const ShardList> shards_in(const Source& source, const Scope& scope);

}  // namespace wds::detail
