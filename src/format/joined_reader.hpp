#pragma once

#include <list>
#include <unordered_map>

#include "format/shard_reader.hpp"

namespace wds {

/// Reads a shard together with its companions, which hold further fields of the same keys in the same order.
class JoinedReader {
 public:
  /// Once the keys of a companion differ, a `tolerant` reader looks them up, so that a missing one is only a
  /// `BadSample` and the rest of the shard is still read.
  JoinedReader(Opener& opener, const Shard& shard, const ReadOptions& options, bool name_unread = false,
               bool tolerant = false);

  /// These are as in `ShardReader`.
  std::optional<Sample> read(std::uint64_t index, ShardReader::Access access, bool with_data = true,
                             std::uint64_t run_end = 0);
  void check_nothing_follows();
  void prepare();

  /// The reader of the shard itself.
  ShardReader& first() { return first_; }

 private:
  struct Companion {
    Companion(Opener& opener, const Shard& shard, const ReadOptions& options, bool name_unread)
        : reader(opener, shard, options, name_unread) {}
    ShardReader reader;
    /// The number of each sample by the hash of its key, once the two shards have been found to differ.
    std::optional<std::unordered_multimap<std::uint64_t, std::uint64_t>> numbers;
  };

  Sample read_partner(Companion& companion, const Sample& sample, std::uint64_t index,
                      ShardReader::Access access, bool with_data, std::uint64_t run_end);
  void check_ends(Companion& companion, std::uint64_t count);
  std::string mismatch(const Companion& companion, const std::string& finding) const;

  Opener& opener_;
  ReadOptions options_;
  bool tolerant_;
  ShardReader first_;
  std::list<Companion> companions_;
};

}  // namespace wds
