#pragma once

#include <set>
#include <vector>

#include "core/cgroups.hpp"

namespace wds {

/// The CPUs that a process is bound to, by their numbers.
using Affinity = std::set<unsigned>;

/// That of a process, or of the calling thread for 0. It is empty if there is no such process.
Affinity affinity_of(int process);

/// Where the other ranks on this machine run. No launcher's variables tell that.
struct LocalRanks {
  struct Peer {
    Affinity cpus;
    Cgroups groups;
  };

  std::vector<Peer> peers;  ///< Those that have started and that this process can see.
  Affinity launcher_cpus;   ///< What a rank inherits unless it is bound. Empty if that is unknown.
};

/// Looks in /proc for the processes that run this program, were started by the same launcher, and were given
/// another rank. It waits for none of them.
LocalRanks find_local_ranks();

/// The ranks on this machine, for launchers that do not say, as Lightning's and `torch.multiprocessing`. They
/// are all of the job's if they meet on loopback. Otherwise the highest LOCAL_RANK in /proc tells.
unsigned count_local_ranks(unsigned world_size);

}  // namespace wds
