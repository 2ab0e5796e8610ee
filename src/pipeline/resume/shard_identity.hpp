#pragma once

#include <memory>
#include <string>
#include <vector>

#include "format/index/index_file.hpp"

namespace wds::detail {

/// The shards of each source of a pipeline.
using ShardLists = std::vector<std::shared_ptr<const ShardList>>;

/// What tells one set of shards from another. Folders and hosts do not count, so that a dataset may move.
/// Each digest is empty if it is not known for all shards.
struct ShardIdentity {
  std::string names;
  std::string places;  ///< A digest of what tells apart the shards that have one file name.
  std::string counts;
  std::string sizes;
  std::string contents;
  std::vector<std::string> sources;  ///< A digest of the names in each source.

  // Local shards without an index look different once they are damaged or mended. These lists tell that from
  // another dataset. They are empty beyond 1,024 shards.
  std::vector<std::uint64_t> each_count;
  std::vector<std::uint64_t> each_size;  ///< Zero if unknown.
  std::vector<std::uint64_t> damaged;    ///< The numbers of the shards whose scan failed.
};

ShardIdentity identify(const ShardLists& lists);

/// The lists with what the indexes beside remote shards say of them, as far as those answer at once.
ShardLists with_remote_indexes(ShardLists lists, IoOptions io);

/// The lists with the saved counts for the shards that were damaged at the scan of either run, so that the
/// even split cuts them at the same places.
ShardLists with_saved_counts(ShardLists lists, const ShardIdentity& saved);

}  // namespace wds::detail
