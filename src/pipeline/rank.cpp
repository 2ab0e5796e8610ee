#include "wds/pipeline/rank.hpp"

#include <algorithm>
#include <array>

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

struct Launcher {
  const char* rank;
  const char* world_size;
  const char* local_rank;
  const char* local_size;
  bool rank_is_set_without_ranks = false;  // a plain process inside sbatch sees SLURM_PROCID
};

constexpr std::array<Launcher, 4> launchers{{
    {"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE", true},
}};

std::optional<unsigned> number_in(const char* variable) {
  const auto text = environment(variable);
  if (!text) return std::nullopt;
  if (const auto number = parse_number<unsigned>(trim(*text))) return number;
  throw UsageError(cat(variable, " is ", quote(*text), ", which is not a whole number; correct or unset it"));
}

/// Also reads Slurm's lists such as "2(x2),1", of which it takes the first. These numbers only size the pool
/// and choose a device, so a malformed one is no reason to stop.
std::optional<unsigned> leading_number_in(const char* variable) {
  const std::string text = environment(variable).value_or("");
  return parse_number<unsigned>(text.substr(0, text.find_first_of("(,")));
}

void check_rank(const RankInfo& info, const char* rank_name, const char* size_name) {
  if (info.rank < info.world_size) return;
  throw UsageError(cat(rank_name, " is ", info.rank, " and ", size_name, " is ", info.world_size,
                       ", so the rank is outside the world; ranks count from 0 to the world size less one"));
}

}  // namespace

RankInfo discover_rank(std::optional<unsigned> rank, std::optional<unsigned> world_size) {
  RankInfo info;
  for (const Launcher& launcher : launchers) {
    if (const auto local_size = leading_number_in(launcher.local_size)) {
      info.local_size = std::max(*local_size, 1U);
      break;
    }
  }
  for (const Launcher& launcher : launchers) {
    if (const auto local_rank = leading_number_in(launcher.local_rank)) {
      info.local_rank = *local_rank;
      break;
    }
  }
  if (rank.has_value() != world_size.has_value())
    throw UsageError("a rank and a world size go together; give both or neither");
  if (rank && world_size) {
    info.rank = *rank;
    info.world_size = *world_size;
    check_rank(info, "the rank", "the world size");
    return info;
  }
  for (const Launcher& launcher : launchers) {
    rank = number_in(launcher.rank);
    world_size = number_in(launcher.world_size);
    if (!world_size && (!rank || launcher.rank_is_set_without_ranks)) continue;
    if (!rank || !world_size) {
      throw UsageError(cat(rank ? launcher.rank : launcher.world_size, " is set but ",
                           rank ? launcher.world_size : launcher.rank, " is not; set both or neither"));
    }
    info.rank = *rank;
    info.world_size = *world_size;
    check_rank(info, launcher.rank, launcher.world_size);
    break;
  }
  return info;
}

}  // namespace wds
