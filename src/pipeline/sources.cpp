#include "wds/pipeline/sources.hpp"

#include "pipeline/sources.hpp"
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

void detail::add_shard_stages(Program& program, const Shards& shards, const DatasetOptions& options) {
  const Split split = effective_split(options, program.world_size());
  shard_list_step(shards)(program);
  if (options.shuffle > 0 && split != Split::resample) shuffle_shards_step()(program);
  if (split == Split::even) {
    split_evenly_step(options.remainder)(program);
  } else if (split == Split::resample) {
    resample_step({})(program);
  } else {
    (split == Split::none ? replicated_step() : split_by_node_step())(program);
    split_by_worker_step()(program);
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
      extend(nullptr, [shards = std::move(shards), options = std::move(options)](Program& program) {
        add_shard_stages(program, shards, options);
        read_samples_step(options.read)(program);
        shuffle_step(options.shuffle)(program);
        (options.streams ? streams_step(*options.streams)
                         : workers_step(effective_workers(options, program.world_size())))(program);
      }));
}

}  // namespace wds
