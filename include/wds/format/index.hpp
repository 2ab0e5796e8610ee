#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <vector>

#include "wds/format/shard.hpp"
#include "wds/io/options.hpp"

namespace wds {

struct IndexOptions {
  /// The index to write. By default, each family of local shards gets one beside it, which readers find:
  /// "train-0007.tar" has "train.index.json". Such an index keeps its entries for other shards.
  std::filesystem::path output{};
  /// Shards that are scanned at once; 0 chooses by the CPUs.
  unsigned threads = 0;
  bool allow_missing_end_marker = false;
  /// Called after each shard, from one thread at a time.
  std::function<void(std::size_t done, std::size_t total)> on_progress{};
  IoOptions io{};
};

/// An index that `write_index` wrote, and what was scanned for it.
struct WrittenIndex {
  std::filesystem::path path;
  std::uint64_t shards = 0;
  std::uint64_t samples = 0;
};

/// Scans shards and records their counts and offsets. A damaged shard is an error, and changes no index.
std::vector<WrittenIndex> write_index(const Shards& shards, const IndexOptions& options = {});

}  // namespace wds
