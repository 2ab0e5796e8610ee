#pragma once

#include "pipeline/plan/program.hpp"
#include "wds/pipeline/loader_options.hpp"

namespace wds::detail {

/// How one rank's memory is shared out.
struct MemoryPlan {
  MemoryPlan() = default;
  MemoryPlan(const Program& program, const LoaderOptions& options, unsigned local_ranks);

  /// The bytes that one queue may hold, though it always takes one item.
  std::size_t for_queue(const Facts& items) const { return items.batched ? batch_queue : other_queue; }

  std::size_t available = SIZE_MAX;  ///< This rank's share of the machine, or of its container.
  std::size_t batch_queue = SIZE_MAX;
  std::size_t other_queue = SIZE_MAX;
};

/// Roughly how many bytes an item keeps alive.
std::size_t memory_of(const Item& item, Unit unit);

}  // namespace wds::detail
