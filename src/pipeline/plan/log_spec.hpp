#pragma once

#include <cstddef>
#include <string>

namespace wds::detail {

/// How much of a log is kept in full.
struct LogHistory {
  std::size_t runs = 16;  ///< Runs of inputs with equal counts.
  bool old_checkpoints = true;
};

/// What has been decided about one of a stage's logs.
struct LogSpec {
  std::string name;  ///< Unique in its pipeline. States use it.
  LogHistory history{};
  bool rereads_old_passes = false;  ///< A later buffer may hold items from passes that are long over.
  bool counts_shards = false;       ///< Its inputs are shards, and its outputs their samples.
  bool merged = false;             ///< It comes after the merge, so it belongs to a rank and not to a stream.
  bool by_rank = true;             ///< False where all ranks see the same items.
  bool shared_by_workers = false;  ///< They write to it from passes that may lie far apart.
};

}  // namespace wds::detail
