#pragma once

#include <map>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <set>
#include <string>
#include <vector>

#include "format/index/index_file.hpp"

namespace wds::detail {

/// The shards of each source of a pipeline.
using ShardLists = std::vector<std::shared_ptr<const ShardList>>;

/// What tells one set of shards from another. Folders and hosts do not count, so that a dataset may move.
struct ShardIdentity {
  /// Of the "names", "ranges", "places", "counts", "sizes" and "contents", as far as all shards have them.
  std::map<std::string, std::string> digests{};

  // These only serve messages.
  std::uint64_t shards = 0;
  std::string first{};  ///< A file name, which is empty for a stream.
  std::string last{};
  std::uint64_t samples = 0;
  std::uint64_t bytes = 0;

  // Shards without an index look different once they are damaged or mended, and these lists tell that from
  // another dataset. Shard number n is added to entry n % 1024, which is zero if a number is unknown.
  std::vector<std::uint64_t> each_count{};
  std::vector<std::uint64_t> each_size{};
  std::set<std::uint64_t> damaged{};  ///< The numbers of the shards whose scan failed.

  std::string listing{};  ///< For one source: finds its shards in a longer list.

  /// False only if both know that digest, and it differs.
  bool agrees_on(const std::string& digest, const ShardIdentity& other) const;
  bool agrees_with(const ShardIdentity& other) const;

  /// A digest as messages show it, such as "24 samples, digest 39105d93e200da81". Empty if it is unknown.
  std::string describe(const std::string& digest) const;
};

// docs/formats.md describes its JSON.
void to_json(nlohmann::json& saved, const ShardIdentity& identity);
void from_json(const nlohmann::json& saved, ShardIdentity& identity);

ShardIdentity identify(const ShardLists& lists);

/// The lists with what the indexes beside remote shards say of them, as far as those answer at once.
ShardLists with_remote_indexes(ShardLists lists, IoOptions io);

/// The lists with the saved counts for the shards that were damaged at the scan of either run, so that the
/// even split cuts them at the same places.
ShardLists with_saved_counts(ShardLists lists, const ShardIdentity& saved);

}  // namespace wds::detail
