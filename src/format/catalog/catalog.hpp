#pragma once

#include <stop_token>

#include "format/index/index_file.hpp"

namespace wds {

/// What must be known of every shard.
enum class Need { names, counts, offsets, keys };

struct CatalogOptions {
  Need need = Need::names;
  ReadOptions read{};     ///< For shards that have to be scanned.
  bool tolerant = false;  ///< A shard whose scan fails counts the samples before the damage.
  bool random = false;    ///< The samples are going to be read in any order.
};

/// The shards that specs name, in order, with only what an index among the specs says of them.
ShardList list_shards(const Shards& shards, const IoOptions& io, const std::stop_token& stop = {});

/// The same, with counts and offsets from sidecars and, where they are needed, from scans of local shards.
/// Each has its companions, and its part of a view.
ShardList describe_shards(const Shards& shards, const CatalogOptions& options, const IoOptions& io,
                          const std::stop_token& stop = {});

/// The same, as a pass reads them. A view leaves out the shards of which it takes nothing, and lists pieces
/// of a shard at several places if it repeats samples.
ShardList catalog_shards(const Shards& shards, const CatalogOptions& options, const IoOptions& io,
                         const std::stop_token& stop = {});

}  // namespace wds
