#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "wds/codec/decoder.hpp"
#include "wds/pipeline/mixup.hpp"
#include "wds/pipeline/stage.hpp"
#include "wds/pipeline/windows.hpp"

namespace wds {
class IndexedDataset;
}

/// The untyped form of each stage. `Pipeline` documents them.
namespace wds::detail {

struct StageList;

/// Adds the stages that one call stands for. They may depend on the world size, which is not known before.
using Step = std::function<void(StageList&)>;

/// A chain of steps, last first.
struct Plan {
  std::shared_ptr<const Plan> upstream;
  Step step;
};
using PlanPtr = std::shared_ptr<const Plan>;

inline PlanPtr extend(PlanPtr upstream, Step step) {
  return std::make_shared<const Plan>(Plan{std::move(upstream), std::move(step)});
}

using Work = std::function<void(Item&, Random&)>;
using Gather = std::function<void(const std::vector<Item>& parts, Item& whole, const Allocator&)>;
using Scatter = std::function<std::vector<Item>(const Item&)>;
using Lookup = std::function<Fields(const std::string& key, const std::stop_token&)>;
using Unshare = void (*)(Item&);

/// A user's stage. Without `seek`, the core reads and discards.
struct Custom {
  std::function<bool(Item&)> next;
  std::function<std::uint64_t(std::uint64_t)> seek;
};
using OpenCustom = std::function<Custom(std::unique_ptr<Pull>, const Context&)>;

Step shard_list_step(Shards shards);
Step split_by_node_step();
Step split_by_worker_step();
Step split_evenly_step(Remainder remainder);
Step resample_step(std::function<double(const Shard&)> weight);
Step replicated_step();
Step uneven_steps_step();
Step shuffle_shards_step();
Step read_samples_step(ReadOptions options);
Step shuffle_step(std::size_t buffer);
Step workers_step(unsigned workers);
Step streams_step(unsigned streams);
Step fields_step(std::vector<std::string> fields);
Step decode_step(std::vector<Decoder> decoders);
Step map_step(const std::string& name, Unit output, Work work);
Step device_map_step(Work work, std::function<void()> on_epoch_start);
Step rename_step(Unit unit, std::vector<Rename> renames);
Step map_dict_step(Unit unit, std::vector<FieldMap> maps);
Step associate_step(Lookup lookup, bool waits);
Step associate_step(const IndexedDataset& others);
Step select_step(const std::string& name, Work work);
Step slice_step(std::uint64_t start, std::optional<std::uint64_t> stop, std::uint64_t step);
Step rsample_step(double probability);
Step held_out_step(double share, std::uint64_t salt, bool held);
Step cached_step(Unshare unshare, Draws draws);
Step group_step(BatchSize size, LastBatch last, Unit output, Gather gather, bool keeps_rows);
Step batched_step(BatchSize size, Padding padding, LastBatch last);
Step bucketed_step(BucketOf bucket_of, BatchSize size, Padding padding, LastBatch last);
Step token_batches_step(std::string field, std::size_t tokens, TokenBatchOptions options);
Step packed_step(std::string field, std::size_t length, PackOptions options);
Step packed_samples_step(std::string field, std::size_t length, SamplePackOptions options);
Step windows_step(std::vector<Decoder> decoders, WindowOptions options);
Step flatten_step(const std::string& name, Unit output, Scatter scatter);
Step fixed_ratio_step(Unit output, Scatter scatter, std::size_t ratio);
Step repeat_each_step(std::size_t times);
Step mixup_step(std::string pictures, std::string labels, std::size_t classes, const MixupOptions& options);
Step unbatched_step();
Step named_step(const std::string& name);
Step repeat_step(std::optional<std::uint64_t> times);
Step with_epoch_step(std::uint64_t items);
Step with_length_step(std::uint64_t length);
Step custom_step(const std::string& name, Unit output, StageOptions options, OpenCustom open,
                 bool draws = false);

}  // namespace wds::detail
