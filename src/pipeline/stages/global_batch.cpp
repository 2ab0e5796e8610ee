// Lowers the stages before a global batch to one form: those of each stream, one merge, and those of the
// rank.

#include "core/text.hpp"
#include "pipeline/stages/batching.hpp"
#include "pipeline/stages/implied.hpp"
#include "pipeline/stages/remark.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

unsigned number_of_streams(const std::set<unsigned>& totals, std::uint64_t batch, unsigned world_size) {
  if (totals.empty() || totals.contains(0)) {
    throw UsageError(
        "a global batch needs streams in place of workers; give each dataset() the option streams, such as "
        "64");
  }
  if (totals.size() > 1)
    throw UsageError(cat("the sources have ", join(totals, " and "), " streams; give all the same number"));
  const unsigned streams = *totals.begin();
  if (streams < world_size)
    throw UsageError(
        cat(streams, " streams cannot feed ", world_size, " ranks; use fewer ranks or more streams"));
  if (batch % streams != 0) {
    throw UsageError(cat("a global batch of ", batch, " cannot take equally from ", streams,
                         " streams; use a multiple of that, such as ", (batch / streams + 1) * streams));
  }
  return streams;
}

/// Takes back the last stages of which `holds`, as far as the end of the pass.
template <class Holds>
std::deque<StagePtr> take_back_while(Chain& chain, Holds holds) {
  std::deque<StagePtr> stages;
  while (chain.links.size() > chain.end_of_pass && holds(*chain.links.back().stage))
    stages.push_front(chain.take_back());
  return stages;
}

}  // namespace

void run_inside_streams(Chain& chain, std::span<const StagePtr> stages, std::size_t batch,
                        const BucketOf& sort_by) {
  if (chain.stream_totals != nullptr)
    throw UsageError("the pipeline has one global batch inside another; keep only the last");
  const bool repeats = chain.is_read_without_end;
  std::set<unsigned> totals;
  chain.stream_totals = &totals;
  chain.build(stages);
  chain.stream_totals = nullptr;
  const unsigned streams = number_of_streams(totals, batch, chain.setup.world_size);

  // The last maps stay behind the merge, where they share one queue and decode straight into the batch.
  const auto of_rank = take_back_while(chain, [&](const Stage& stage) {
    return !sort_by && stage.map() != nullptr && stage.preserves.count == Preserves::Count::same;
  });
  // Each stream starts its next pass by itself, early enough that no row or batch is cut short for it.
  if (repeats) {
    const auto later = take_back_while(chain, [](const Stage&) { return true; });
    chain.append(std::make_shared<Remark>(Identity{{"stage", "repeat in streams"}}, [](Facts&) {}));
    make_endless(chain);
    for (const StagePtr& stage : later) chain.append(stage);
    chain.repeats_in_streams = true;
  }
  if (sort_by) chain.append(sort_by_bucket_stage(sort_by, batch, streams));
  chain.append(global_merge_stage(streams, chain.setup.world_size));
  for (const StagePtr& stage : of_rank) chain.append(stage);
}

}  // namespace wds::detail
