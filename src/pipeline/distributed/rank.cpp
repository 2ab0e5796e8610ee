#include "wds/pipeline/rank.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <fstream>

#include "core/launchers.hpp"
#include "core/local_ranks.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"

namespace wds {
namespace {

std::optional<unsigned> number_in(const char* variable) {
  const auto text = environment(variable);
  if (!text) return std::nullopt;
  if (const auto number = parse_number<unsigned>(trim(*text))) return number;
  throw UsageError(cat(variable, " is ", quote(*text), ", which is not a whole number; correct or unset it"));
}

/// These numbers only size the pool and choose a device, so a malformed one is no reason to stop.
std::optional<unsigned> hint_in(const char* variable) {
  return parse_number<unsigned>(environment(variable).value_or(""));
}

/// Slurm lists the tasks of all nodes: "4(x2),1" means four on each of two nodes, and one on the third.
std::optional<unsigned> local_size_in(const char* variable) {
  const std::string list = environment(variable).value_or("");
  unsigned node = hint_in("SLURM_NODEID").value_or(0);
  std::optional<unsigned> size;
  for (const std::string_view entry : split(list, ',')) {
    size = parse_number<unsigned>(entry.substr(0, entry.find('(')));
    const std::size_t times = entry.find("(x");
    const std::string_view count = times == std::string_view::npos ? "1" : entry.substr(times + 2);
    const unsigned nodes = parse_number<unsigned>(count.substr(0, count.find(')'))).value_or(1);
    if (node < nodes) break;
    node -= nodes;
  }
  return size;
}

/// Whether Slurm's task is a shell that waits for commands. It is taken for one if it cannot be seen.
bool task_is_interactive() {
  const auto task = hint_in("SLURM_TASK_PID");
  std::ifstream words(task ? cat("/proc/", *task, "/cmdline") : "");
  std::string word;
  if (!std::getline(words, word, '\0')) return true;
  constexpr std::array<std::string_view, 8> shells{"sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "fish"};
  if (std::ranges::count(shells, word.substr(word.find_last_of("/-") + 1)) == 0) return false;
  while (std::getline(words, word, '\0')) {
    if (word == "--rcfile" || word == "--init-file") {
      std::getline(words, word, '\0');
    } else if (!word.starts_with('-')) {
      return false;  // It runs a script or a command.
    }
  }
  return true;
}

/// `srun --pty bash` gives only task 0 a terminal, so a program typed there runs alone. Steps that are
/// started from that shell inherit SLURM_PTY_PORT, but their tasks are not such shells.
bool is_alone_in_slurm_shell() {
  return environment("SLURM_PTY_PORT") && environment("SLURM_PROCID") == "0" && task_is_interactive();
}

/// With `--mpi=pmi2`, srun sets PMI's variables too. MPICH's own launcher adds the local ones.
bool is_set_by_slurm(const Launcher& launcher) {
  const std::string_view name = launcher.rank;
  return name == "SLURM_PROCID" || (name == "PMI_RANK" && !environment(launcher.local_size) &&
                                    environment(launcher.world_size) == environment("SLURM_STEP_NUM_TASKS"));
}

unsigned local_size_of(const std::vector<Launcher>& launchers, unsigned world_size) {
  for (const Launcher& launcher : launchers) {
    if (const auto local_size = local_size_in(launcher.local_size)) return std::max(*local_size, 1U);
  }
  return world_size > 1 ? count_local_ranks(world_size) : 1;
}

void check_rank(const RankInfo& info, const char* rank_name, const char* size_name) {
  if (info.rank < info.world_size) return;
  throw UsageError(cat(rank_name, " is ", info.rank, " and ", size_name, " is ", info.world_size,
                       ", so the rank is outside the world; ranks count from 0 to the world size less one"));
}

}  // namespace

RankInfo discover_rank(std::optional<unsigned> rank, std::optional<unsigned> world_size) {
  RankInfo info;
  std::vector<Launcher> launchers(known_launchers.begin(), known_launchers.end());
  const bool is_alone = is_alone_in_slurm_shell();
  if (is_alone) std::erase_if(launchers, is_set_by_slurm);
  info.local_size =
      local_size_of(launchers, std::max(hint_in("WORLD_SIZE").value_or(1), world_size.value_or(1)));
  for (const Launcher& launcher : launchers) {
    if (const auto local_rank = hint_in(launcher.local_rank)) {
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
    return info;
  }
  static std::atomic<bool> has_warned = false;
  if (is_alone && hint_in("SLURM_STEP_NUM_TASKS") > 1U && !has_warned.exchange(true)) {
    warn(
        "this process was started in the shell of 'srun --pty', so it reads all the data as the only rank; "
        "for several, start it with srun or torchrun, or set RANK and WORLD_SIZE");
  }
  return info;
}

}  // namespace wds
