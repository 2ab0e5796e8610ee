#pragma once

#include <deque>
#include <filesystem>
#include <string>
#include <vector>

#include "format/offsets.hpp"

namespace wds {

/// A deque, because growing a vector of half a million shards would briefly need thrice their memory.
using ShardList = std::deque<Shard>;

/// The name of the index that belongs beside a shard: "train-0007.tar" has "train.index.json".
std::string index_name_for(const std::string& shard_url);

/// Appends the shards that a wids index, ours included, lists. `url` is where `text` came from.
void parse_index(Opener& opener, const std::string& url, std::string_view text, ShardList& shards);

/// An index that is being written or extended. Several processes may extend one index at once.
class IndexWriter {
 public:
  explicit IndexWriter(const std::filesystem::path& path);

  /// Stores a shard's offsets and returns its entry. Safe from many threads.
  Shard store(const std::string& url, const SampleStarts& starts, std::optional<std::uint64_t> bytes) const;

  /// Writes the index. With `merge`, it keeps its entries for other shards that still exist.
  void commit(const std::vector<Shard>& entries, bool merge) const;

 private:
  std::string reference_to(const std::string& url) const;

  std::filesystem::path path_;
  std::filesystem::path offsets_folder_;
};

}  // namespace wds
