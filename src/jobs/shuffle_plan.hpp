#pragma once

#include <cstdint>
#include <vector>

namespace wds::jobs {

/// Which samples of which runs make each new shard. It follows from the runs' counts alone.
///
/// Each run has been shuffled by its task, so a shuffle need only deal the samples out like cards: of all
/// samples, laid end to end, number x counts for shard x % shards. A shard thus takes one slice of each run.
/// With many runs and shards, that would be too many small reads. Then a round of mixing comes first: a group
/// of runs is dealt to classes of shards, and each shard takes its slices of only its class's mixed runs.
class ShufflePlan {
 public:
  struct Slice {
    std::uint64_t run = 0;
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
  };

  ShufflePlan(const std::vector<std::uint64_t>& counts, std::uint64_t shards, bool shuffles,
              std::uint64_t seed);

  std::uint64_t shards() const { return shards_; }

  /// The runs that the round of mixing writes, or 0 if there is none.
  std::uint64_t mixed_runs() const { return groups_ * classes_; }

  /// The slices of the first runs that make a mixed one.
  std::vector<Slice> slices_of_mixed_run(std::uint64_t number) const;

  /// The slices that make a shard. They are of the mixed runs, if there are any.
  std::vector<Slice> slices_of_shard(std::uint64_t number) const;

 private:
  std::uint64_t runs() const { return order_.size(); }
  std::uint64_t first_of_group(std::uint64_t group) const { return group * runs() / groups_; }

  std::uint64_t shards_;
  bool shuffles_;
  std::uint64_t seed_;
  std::vector<std::uint64_t> order_;      // The runs, as they are laid end to end.
  std::vector<std::uint64_t> starts_{0};  // The samples before each of those, and then in all.
  std::uint64_t groups_ = 0;
  std::uint64_t classes_ = 0;
};

}  // namespace wds::jobs
