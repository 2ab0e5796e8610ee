#pragma once

#include <optional>

namespace wds {

/// A process's place in a distributed job.
struct RankInfo {
  unsigned rank = 0;
  unsigned world_size = 1;
  unsigned local_rank = 0;
  unsigned local_size = 1;  ///< The ranks on this machine.
};

/// Explicit values win. Otherwise it reads the variables of torchrun, Open MPI, PMI or srun, in that order,
/// and with none of them gives rank 0 of 1. Half a pair, or a rank outside the world, is a `UsageError`.
RankInfo discover_rank(std::optional<unsigned> rank = {}, std::optional<unsigned> world_size = {});

}  // namespace wds
