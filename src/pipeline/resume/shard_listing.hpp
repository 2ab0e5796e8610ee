#pragma once

#include <optional>

#include "format/index/index_file.hpp"

namespace wds::detail {

/// A short text by which the shards of a list can be found again among others. A shard takes five letters,
/// and a run of shards whose file names count upwards takes only its length.
std::string listing_of(const ShardList& shards);

/// Finds the listed shards in `shards`, in their order. The result says that so many shards are listed ones,
/// then so many are new, and so on. Nothing if some are missing. The caller must verify it, as hashes
/// collide.
std::optional<std::vector<std::uint64_t>> find_listed(std::string_view listing, const ShardList& shards);

/// The listed shards, or else the new ones, by that result. Nothing if it does not fit `shards`.
std::optional<ShardList> part_of(const ShardList& shards, const std::vector<std::uint64_t>& runs, bool added);

}  // namespace wds::detail
