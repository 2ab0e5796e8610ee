#include "pipeline/runtime/memory_plan.hpp"

#include <unistd.h>

#include <fstream>

namespace wds::detail {
namespace {

std::size_t usable_memory() {
  std::size_t bytes =
      static_cast<std::size_t>(::sysconf(_SC_PHYS_PAGES)) * static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  std::string group;
  for (std::ifstream groups("/proc/self/cgroup"); groups >> group && !group.starts_with("0::");) {
  }
  // A scheduler sets its limit on a group above the process's own.
  for (std::string path = group.starts_with("0::") ? group.substr(3) + "/" : "/"; !path.empty();) {
    path.erase(path.rfind('/'));
    if (std::size_t limit = 0; std::ifstream("/sys/fs/cgroup" + path + "/memory.max") >> limit)
      bytes = std::min(bytes, limit);
  }
  return bytes;
}

}  // namespace

// Batches and samples each get half. A queue's consumer holds up to half as much again as the queue.
MemoryPlan::MemoryPlan(const Program& program, const LoaderOptions& options, unsigned local_ranks)
    : available(usable_memory() / std::max(1U, local_ranks)) {
  const std::size_t budget = options.memory_budget != 0 ? options.memory_budget : available / 4;
  const std::size_t each_kind = budget / 3 * (program.batch_queues > 0 && program.other_queues > 0 ? 1 : 2);
  batch_queue = each_kind / std::max<std::size_t>(1, program.batch_queues);
  other_queue = each_kind / std::max<std::size_t>(1, program.other_queues);
}

std::size_t memory_of(const Item& item, Unit unit) {
  constexpr std::size_t guess = std::size_t{64} << 10U;
  if (item.status != Item::Status::present) return sizeof(Item);
  if (unit == Unit::sample) return sizeof(Sample) + item.as<Sample>().fields.memory();
  return unit == Unit::batch ? item.as<Batch>().fields.memory() : std::max(guess, item.memory);
}

}  // namespace wds::detail
