#include "pipeline/runtime/memory_plan.hpp"

#include <algorithm>

namespace wds::detail {

// Batches and samples each get half. A queue's consumer holds up to half as much again as the queue.
MemoryPlan::MemoryPlan(const Program& program, const LoaderOptions& options, std::size_t memory)
    : available(memory) {
  std::size_t batch_queues = 0;
  std::size_t other_queues = 0;
  for (const Node& node : program.nodes) {
    // A queue stands behind each copy of its node's input.
    if (node.prefetches)
      (node.facts.batched ? batch_queues : other_queues) += node.inputs.at(0)->demand.workers;
  }
  const std::size_t budget = options.memory_budget != 0 ? options.memory_budget : default_budget(memory);
  const std::size_t each_kind = budget / 3 * (batch_queues > 0 && other_queues > 0 ? 1 : 2);
  batch_queue = each_kind / std::max<std::size_t>(1, batch_queues);
  other_queue = each_kind / std::max<std::size_t>(1, other_queues);
}

std::size_t memory_of(const Item& item, Unit unit) {
  constexpr std::size_t guess = std::size_t{64} << 10U;
  if (item.status != Item::Status::present) return sizeof(Item);
  if (unit == Unit::sample) return sizeof(Sample) + item.as<Sample>().fields.memory();
  return unit == Unit::batch ? item.as<Batch>().fields.memory() : std::max(guess, item.memory);
}

}  // namespace wds::detail
