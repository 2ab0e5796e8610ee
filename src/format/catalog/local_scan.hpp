#pragma once

#include <stop_token>
#include <vector>

#include "wds/format/shard.hpp"
#include "wds/io/options.hpp"

namespace wds {

/// Gives local shards their counts and offsets, from the user's cache folder or by scanning them. Of the
/// processes that ask at once, one scans. With `tolerant`, a damaged shard counts its whole samples.
void count_local_shards(const std::vector<Shard*>& shards, const ReadOptions& read, bool tolerant,
                        const IoOptions& io, const std::stop_token& stop);

}  // namespace wds
