#pragma once

#include "format/random_access.hpp"

namespace wds {

/// The stored samples of some shards, numbered through, with a way to read their keys.
class SampleKeys {
 public:
  SampleKeys(const ShardList& shards, Opener& opener);

  std::uint64_t size() const { return starts_.back(); }
  std::uint64_t start_of(std::size_t shard) const { return starts_[shard]; }
  std::size_t shard_at(std::uint64_t position) const;

  /// The sample at that position, without its fields. This reads from its shard.
  Sample at(std::uint64_t position);

 private:
  const ShardList& shards_;
  Opener& opener_;
  std::vector<std::uint64_t> starts_{0};
  std::optional<RandomAccess> samples_;
};

/// A sample as rows find it.
struct MatchTarget {
  std::uint64_t hash = 0;   ///< The `hash_of_key` of its key, or of its cell in another table.
  std::uint64_t check = 0;  ///< The `check_of` the same, or 0 while only the index's hash is known.
  std::uint64_t position = 0;
  bool is_member = false;
  std::uint64_t row_check = 0;  ///< The `check_of` the last row that has matched it, if any.
};

/// A second hash, which tells keys apart that share their first.
inline std::uint64_t check_of(std::string_view key) { return hash_of(key, 1) | 1U; }

/// Finds the samples that have a key. It reads a sample's key only where the hashes leave a doubt.
class KeyMatcher {
 public:
  KeyMatcher(std::vector<MatchTarget> targets, SampleKeys& keys);

  struct Matches {
    std::vector<const MatchTarget*> targets;
    bool is_repeat = false;  ///< An earlier call had the same key.
  };

  /// The result is valid until the next call.
  const Matches& match(std::string_view key);

 private:
  std::vector<MatchTarget> targets_;
  SampleKeys& keys_;
  Matches matches_;
};

}  // namespace wds
