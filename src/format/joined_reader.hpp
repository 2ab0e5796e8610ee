#pragma once

#include <list>

#include "format/shard_reader.hpp"

namespace wds {

/// Reads a shard together with its companions, which hold further fields of the same keys in the same order.
class JoinedReader {
 public:
  JoinedReader(Opener& opener, const Shard& shard, const ReadOptions& options, bool name_unread = false);

  /// These are as in `ShardReader`.
  std::optional<Sample> read(std::uint64_t index, ShardReader::Access access, bool with_data = true);
  void check_nothing_follows();
  void prepare();

  /// The reader of the shard itself.
  ShardReader& first() { return first_; }

 private:
  void check_ends(ShardReader& companion, std::uint64_t count);
  [[noreturn]] void fail(const ShardReader& companion, const std::string& finding) const;

  ShardReader first_;
  std::list<ShardReader> companions_;
};

}  // namespace wds
