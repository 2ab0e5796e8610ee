#pragma once

#include <map>
#include <mutex>

#include "pipeline/runtime/cursor.hpp"

namespace wds::detail {

/// Tells which samples of a shard lie in some folds, by the hashes of their keys in its index. It keeps one
/// bit for each sample that it has been asked about. Safe from many threads.
class FoldMembers {
 public:
  explicit FoldMembers(std::vector<Fold> folds) : folds_(std::move(folds)) {}

  /// How many members a shard, or that piece of it, has. Nothing if it has no hashes.
  std::optional<std::uint64_t> count_in(const Shard& piece, const Scope& scope);

  /// Their numbers in the whole file. Throws if it has no hashes.
  std::vector<std::uint64_t> list_in(const Shard& piece, const Scope& scope);

  /// How many members the stage before `filter` gives, if that follows from the index.
  std::optional<std::uint64_t> count_before(const Node& filter, const Scope& scope);

  [[noreturn]] static void fail_without_hashes(const Shard& shard);

  std::atomic<bool> has_fetched = false;  ///< Whether someone has begun to fetch the hashes of all shards.

 private:
  struct Marks {
    std::vector<bool> is_member;
    std::uint64_t members = 0;
  };
  std::shared_ptr<const Marks> marks_of(const Shard& shard, const Scope& scope);
  std::optional<std::uint64_t> count_from(const Node& node, Scope scope);

  std::vector<Fold> folds_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const Marks>> by_url_;
};

}  // namespace wds::detail
