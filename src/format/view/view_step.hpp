#pragma once

#include <mutex>

#include "format/index/index_file.hpp"
#include "format/view/view_part.hpp"

namespace wds::detail {

/// What a step gave when it was last worked out. It holds no function of the user's.
struct ViewCache {
  std::mutex mutex;
  std::uint64_t input = 0;  ///< A digest of what the step was applied to.
  std::shared_ptr<const std::vector<ViewPart>> parts;
};

/// One method of `Shards` that makes a view. The kinds are in src/views.
class ViewStep {
 public:
  virtual ~ViewStep() = default;

  /// Gives each shard, which must have the hashes of its keys, its part of the new view. With `random`, the
  /// samples are going to be read in any order.
  void apply(ShardList& shards, Opener& opener, bool random) const;

  /// Whether it only checks a table's rows, as any step that reads that table does too.
  virtual bool only_checks_rows() const { return false; }

  /// Bindings that make their `Shards` anew for each use replace this with one that they keep.
  mutable std::shared_ptr<ViewCache> cache = std::make_shared<ViewCache>();

 protected:
  /// The new part of each shard. Its `fields` are only those that this step adds.
  virtual std::vector<ViewPart> work_out(const ShardList& shards, Opener& opener, bool random) const = 0;

  /// The fields that it adds only when a shard is opened, if any.
  virtual std::optional<AddedFields> late_fields(bool /*random*/) const { return std::nullopt; }
};

/// What a step starts from in one shard: its present view, or else its range.
struct Members {
  Members(Opener& opener, const Shard& shard);

  std::vector<std::uint64_t> key_hashes;  ///< Of all stored samples.
  std::uint64_t contents = 0;
  Weights weights;
};

}  // namespace wds::detail
