#pragma once

#include "codec/shard_series.hpp"
#include "format/index/series_index.hpp"
#include "wds/codec/writer.hpp"

namespace wds {

/// What a `ShardWriter` finds of earlier writers before it begins, and which of that it is to replace.
///
/// Without a `first_shard`, the whole series is the writer's. With one, other writers may be filling the same
/// pattern, so only the shards that the index notes for that `first_shard` are.
class OldShards {
 public:
  /// Fails if the new shards would be mixed with old ones that are not the writer's to remove.
  OldShards(const std::string& pattern, const ShardWriterOptions& options, const SeriesIndex& index);

  /// One past the number of the last shard that is to be replaced, or else the writer's first number.
  std::uint64_t end() const { return numbers_.empty() ? first_ : *numbers_.rbegin() + 1; }

  /// Removes those from `next` on, which no new shard has replaced, and what a killed writer has left.
  void remove_from(std::uint64_t next, const SeriesIndex& index);

  /// Ends the replacing, so that a later `close` has nothing to remove.
  void forget() { numbers_.clear(); }

  /// Whether this shard was among the old ones, and is now replaced or removed.
  bool is_gone(const std::string& url) const;

 private:
  std::uint64_t next_writer(const IndexContent& content) const;

  ShardSeries series_;
  const ShardWriterOptions& options_;
  std::uint64_t first_;
  std::set<std::uint64_t> numbers_;
  bool was_interrupted_ = false;
};

}  // namespace wds
