#include "wds/pipeline/sources.hpp"

#include "pipeline/stages/dataset.hpp"
#include "wds/core/error.hpp"

namespace wds {

Pipeline<Shard> shard_list(Shards shards) {
  return Pipeline<Shard>(detail::extend(nullptr, detail::shard_list_step(std::move(shards))));
}

Split detail::effective_split(const DatasetOptions& options, unsigned world_size) {
  if (options.split != Split::automatic) return options.split;
  return world_size > 1 || options.streams ? Split::even : Split::shards;
}

unsigned detail::effective_workers(const DatasetOptions& options, unsigned world_size) {
  if (options.streams) return *options.streams / world_size;
  return options.workers.value_or(options.shuffle > 0 || options.split == Split::resample ? 4 : 1);
}

void detail::add_shard_stages(StageList& stages, const Shards& shards, const DatasetOptions& options) {
  const Split split = effective_split(options, stages.world_size);
  shard_list_step(shards)(stages);
  if (options.shuffle > 0 && split != Split::resample) shuffle_shards_step()(stages);
  if (split == Split::even) {
    split_evenly_step(options.remainder)(stages);
  } else if (split == Split::resample) {
    resample_step({})(stages);
  } else {
    (split == Split::none ? replicated_step() : split_by_node_step())(stages);
    split_by_worker_step()(stages);
  }
}

Pipeline<Sample> dataset(Shards shards, DatasetOptions options) {
  using namespace detail;
  if (options.workers && options.streams)
    throw UsageError("workers and streams are two ways to say one thing; give only one");
  require_positive("workers", options.workers.value_or(1));
  require_positive("streams", options.streams.value_or(1));
  // One step, since the split depends on the world size, which is not known yet.
  return Pipeline<Sample>(
      extend(nullptr, [shards = std::move(shards), options = std::move(options)](StageList& stages) {
        add_shard_stages(stages, shards, options);
        read_samples_step(options.read)(stages);
        shuffle_step(options.shuffle)(stages);
        (options.streams ? streams_step(*options.streams)
                         : workers_step(effective_workers(options, stages.world_size)))(stages);
      }));
}

}  // namespace wds
