#pragma once

#include "cli/flags.hpp"
#include "pipeline/runtime/memory_plan.hpp"

namespace wds::cli {

/// A figure of /proc/self/status in bytes, such as "VmHWM:" for the peak.
std::uint64_t own_memory(const std::string& figure);

/// Predicts the memory of `wds bench` with the same flags once all its queues are full. It reads and decodes
/// a few samples for that.
class PeakMemory {
 public:
  PeakMemory(const PipelineFlags& flags, const std::string& job, const Shard& first_shard,
             const detail::MemoryPlan& plan);

  /// For a rank with that many workers, samples in all its shuffle buffers, samples in all, and rows in a
  /// batch.
  std::uint64_t of_rank(unsigned workers, std::uint64_t buffered, std::uint64_t samples,
                        std::uint64_t batch) const;

 private:
  LoaderOptions options_;
  detail::MemoryPlan plan_;
  bool decodes_;
  double stored_ = 0;  // The bytes of a sample.
  double decoded_ = 0;
  double program_ = 0;
};

}  // namespace wds::cli
