#pragma once

#include <map>
#include <mutex>
#include <stop_token>

#include "format/selection.hpp"
#include "wds/core/random.hpp"
#include "wds/io/options.hpp"

namespace wds::detail {

/// A fold is the samples that `held_out` or `not_held_out` keeps. The hashes of their keys decide it.
struct Fold {
  double share = 0;
  bool held = true;

  bool keeps(std::uint64_t key_hash) const { return Random(key_hash).chance(share) == held; }
};

/// Selects the samples that lie in all of some folds, by the hashes in an index. Safe from many threads.
class Folds {
 public:
  /// The folds of `earlier`, which may be null, and one more.
  Folds(const Folds* earlier, Fold fold);

  const std::vector<Fold>& all() const { return folds_; }

  /// The members among the samples that are to be read of a shard. Nothing if the shard has no hashes.
  /// `draw` is as in `draw_order`.
  std::optional<Selection> members_in(const Shard& shard, std::uint64_t draw, const IoOptions& io,
                                      const std::stop_token& stop);

  /// Their number, which is remembered for whole shards.
  std::optional<std::uint64_t> count_in(const Shard& shard, std::uint64_t draw, const IoOptions& io,
                                        const std::stop_token& stop);

  [[noreturn]] static void fail_without_hashes(const Shard& shard);

 private:
  std::vector<Fold> folds_;
  std::mutex mutex_;
  std::map<std::pair<std::string, std::uint64_t>, std::uint64_t> counts_;  // By the URL and the view.
};

}  // namespace wds::detail
