#include "pipeline/branches.hpp"

#include <algorithm>

#include "wds/core/error.hpp"

namespace wds::detail {

Flow mixed_flow(const Branches& branches, const Mixing& mixing) {
  const auto count = [&](auto holds) {
    return static_cast<std::size_t>(std::count_if(
        branches.begin(), branches.end(), [&](const auto& node) { return std::invoke(holds, node->flow); }));
  };
  const auto any = [&](auto holds) { return count(holds) > 0; };
  const auto all = [&](auto holds) { return count(holds) == branches.size(); };

  Flow flow;
  flow.unit = branches[0]->flow.unit;
  flow.grouped = any(&Flow::grouped);
  // One branch without a split is enough to give two ranks the same data.
  const bool all_placed = all([](const Flow& own) { return own.by_rank || own.replicated; });
  flow.by_rank = all_placed && any(&Flow::by_rank);
  flow.replicated = all(&Flow::replicated);
  flow.by_worker = all(&Flow::by_worker);
  flow.merged = any(&Flow::merged);
  flow.shuffled = any(&Flow::shuffled);
  flow.resampled = all(&Flow::resampled) && all(&Flow::endless);
  flow.even = all(&Flow::even);
  flow.repeated = any(&Flow::repeated);
  flow.endless = mixing.rule == WhenExhausted::stop ? all(&Flow::endless) : any(&Flow::endless);
  flow.equal_steps = !flow.endless && all([](const Flow& own) { return own.equal_steps || own.endless; });
  flow.keeps_slots = any(&Flow::keeps_slots);
  flow.holes = any(&Flow::holes);
  flow.uneven_is_fine = any(&Flow::uneven_is_fine);
  flow.data_dependent = true;
  if (!all_placed && any(&Flow::by_rank)) flow.unsplit_branch = true;

  for (const auto& node : branches) {
    const Flow& own = node->flow;
    flow.catalogs.insert(flow.catalogs.end(), own.catalogs.begin(), own.catalogs.end());
    flow.tie_to_world_size(own.rigid_because);
    flow.unsplit_branch = flow.unsplit_branch || own.unsplit_branch;
    flow.streams = std::max(flow.streams, own.streams);
    if (own.dealt > 0) flow.tie_to_world_size("a branch has its own with_epoch");
    if (!flow.endless && flow.unequal_because.empty()) flow.unequal_because = own.unequal_because;
  }
  if (flow.merged) flow.tie_to_world_size("branches are mixed after their streams are merged");
  if (flow.unit == Unit::shard && mixing.rule == WhenExhausted::stop) flow.lose_count("mixing shards");
  // An even branch promised equal steps, which an uneven one takes away.
  if (!flow.equal_steps && !flow.endless && any(&Flow::equal_steps) && flow.unequal_because.empty())
    flow.unequal_because = "mixing an even branch with an uneven one";

  if (mixing.order == Mixing::Order::one_after_another &&
      count(&Flow::endless) > (branches.back()->flow.endless ? 1 : 0))
    throw UsageError(
        "concat() would never get past a branch that has no end; give it with_epoch(n), or use mix()");
  return flow;
}

}  // namespace wds::detail
