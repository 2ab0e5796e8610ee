#pragma once

#include "pipeline/plan/stage.hpp"
#include "wds/pipeline/sources.hpp"

/// The choices that `dataset` makes, for those who explain them.
namespace wds::detail {

/// Its stages up to the reading of samples.
void add_shard_stages(StageList& stages, const Shards& shards, const DatasetOptions& options);

Split effective_split(const DatasetOptions& options, unsigned world_size);
unsigned effective_workers(const DatasetOptions& options, unsigned world_size);

}  // namespace wds::detail
