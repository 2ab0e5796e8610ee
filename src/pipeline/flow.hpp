#pragma once

#include <memory>
#include <string>
#include <vector>

#include "wds/pipeline/item.hpp"

namespace wds::detail {

struct Catalog;

/// What is known, before anything is read, about the items at one place in a pipeline.
struct Flow {
  Unit unit = Unit::shard;
  bool grouped = false;                            ///< Each item holds many samples.
  bool equal_groups = false;                       ///< As many on every rank.
  std::vector<std::shared_ptr<Catalog>> catalogs;  ///< Of the shards that they come from.

  // Who sees them.
  bool by_rank = false;
  bool by_worker = false;
  bool replicated = false;      ///< The user wants all ranks to see the same.
  bool unsplit_branch = false;  ///< Some of them come from a branch with no split.
  bool merged = false;          ///< The workers have been merged.

  // How they were chosen.
  bool shuffled = false;
  bool resampled = false;
  bool even = false;
  bool repeated = false;
  bool endless = false;

  // What was promised.
  bool equal_steps = false;     ///< All ranks get as many.
  bool keeps_slots = false;     ///< A skipped item leaves a hole.
  bool holes = false;           ///< There may be holes.
  std::string unequal_because;  ///< The stage that broke a promise of equal steps.
  bool uneven_is_fine = false;

  // How they resume.
  unsigned streams = 0;         ///< The total that `streams` gave.
  std::uint64_t dealt = 0;      ///< What a `with_epoch` before the merge deals out among the workers.
  bool per_stream = false;      ///< Their number on a rank goes with its number of streams.
  std::string rigid_because;    ///< What ties the order to one world size.
  bool data_dependent = false;  ///< Seeking needs landmarks, even with counts.

  void tie_to_world_size(const std::string& reason) {
    if (rigid_because.empty()) rigid_because = reason;
  }

  /// After a stage whose number of outputs depends on the data.
  void lose_count(const std::string& stage) {
    if (equal_steps) unequal_because = stage;
    if (merged) tie_to_world_size(stage + " comes after the streams are merged");
    equal_steps = false;
    data_dependent = true;
  }
};

}  // namespace wds::detail
