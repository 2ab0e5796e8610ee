#pragma once

#include <optional>

#include "wds/pipeline/pipeline.hpp"

namespace wds {

/// The shards that `shards` names, in order.
Pipeline<Shard> shard_list(Shards shards);

struct GlobalShuffleOptions {
  Remainder remainder = Remainder::pad;
  ReadOptions read{};
};

/// All samples in one random order that changes each pass, split evenly among ranks and workers. It takes
/// constant memory and one random read for each sample, so the shards need offsets, as for `IndexedDataset`.
Pipeline<Sample> global_shuffle(Shards shards, GlobalShuffleOptions options = {});

/// How `dataset` divides the data.
enum class Split {
  automatic,  ///< `shards` on one rank; `even` on several, or with `streams`.
  shards,     ///< Whole shards. Steps differ between ranks, so train under `Join`.
  even,       ///< Equal runs of samples. Needs counts.
  resample,   ///< Endless draws of shards. Add `with_epoch`.
  none        ///< Every rank reads everything.
};

struct DatasetOptions {
  /// Each worker's shuffle buffer, in samples. Any value above 0 also shuffles the shards.
  std::size_t shuffle = 0;
  Split split = Split::automatic;
  Remainder remainder = Remainder::pad;
  /// Workers on each rank. By default 4, or 1 where that keeps the stored order: with no shuffle or
  /// resampling.
  std::optional<unsigned> workers{};
  /// In place of `workers`, their total over all ranks.
  std::optional<unsigned> streams{};
  ReadOptions read{};
};

/// The usual start of a pipeline: list, shuffle and split the shards, read and shuffle the samples, and
/// merge the workers.
Pipeline<Sample> dataset(Shards shards, DatasetOptions options = {});

}  // namespace wds
