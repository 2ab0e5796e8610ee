#include "core/local_ranks.hpp"

#include <sched.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>

#include "core/launchers.hpp"
#include "core/text.hpp"

namespace wds {
namespace {

/// The variables that a process was started with.
std::map<std::string, std::string> environment_of(int process) {
  std::map<std::string, std::string> values;
  std::ifstream variables(cat("/proc/", process, "/environ"));
  for (std::string variable; std::getline(variables, variable, '\0');)
    values.emplace(variable.substr(0, variable.find('=')), variable.substr(variable.find('=') + 1));
  return values;
}

/// The rank and world size that a process was started with, such as "3/8", or nothing. Its children have the
/// same, and so does a wrapper script that only copies one launcher's variables to another's.
std::string rank_label_of(int process) {
  std::map<std::string, std::string> values = environment_of(process);
  for (const Launcher& launcher : known_launchers) {
    if (values.contains(launcher.rank) && values.contains(launcher.world_size))
      return cat(values[launcher.rank], "/", values[launcher.world_size]);
  }
  return {};
}

/// 0 if the parent is outside this container.
int parent_process_of(int process) {
  std::ifstream status(cat("/proc/", process, "/status"));
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("PPid:"))
      return parse_number<int>(trim(std::string_view(line).substr(5))).value_or(0);
  }
  return 0;
}

/// The nearest ancestor that is no part of the rank. A rank that sets its own variables has only its parent
/// to go by.
int launcher_of(int process, const std::string& rank) {
  int ancestor = parent_process_of(process);
  while (ancestor != 0 && !rank.empty() && rank_label_of(ancestor) == rank)
    ancestor = parent_process_of(ancestor);
  return ancestor;
}

/// In rising order, so that a rank usually comes before the workers that it has forked.
std::set<int> processes_of_this_program() {
  namespace fs = std::filesystem;
  std::set<int> found;
  std::error_code error;
  const fs::path program = fs::read_symlink("/proc/self/exe", error);
  if (error) return found;
  for (fs::directory_iterator entry("/proc", error), end; !error && entry != end; entry.increment(error)) {
    const auto process = parse_number<int>(entry->path().filename().native());
    std::error_code unreadable;
    if (process && fs::read_symlink(entry->path() / "exe", unreadable) == program) found.insert(*process);
  }
  return found;
}

}  // namespace

Affinity affinity_of(int process) {
  std::array<cpu_set_t, 8> mask{};  // One set holds 1,024 CPUs, and Linux can have 8,192.
  Affinity cpus;
  if (::sched_getaffinity(process, sizeof mask, mask.data()) != 0) return cpus;
  const auto count = static_cast<std::size_t>(CPU_COUNT_S(sizeof mask, mask.data()));
  for (unsigned cpu = 0; cpus.size() < count; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.insert(cpu);
  }
  return cpus;
}

LocalRanks find_local_ranks() {
  const std::string own_rank = rank_label_of(::getpid());
  const int launcher = launcher_of(::getpid(), own_rank);
  if (launcher == 0) return {};
  LocalRanks ranks{.peers = {}, .launcher_cpus = affinity_of(launcher)};
  std::set<std::string> seen{own_rank};
  for (const int process : processes_of_this_program()) {
    const std::string rank = rank_label_of(process);
    if (rank.empty() || seen.contains(rank) || launcher_of(process, rank) != launcher) continue;
    LocalRanks::Peer peer{affinity_of(process), read_cgroups(cat("/proc/", process, "/cgroup"))};
    if (peer.cpus.empty()) continue;  // It has just ended.
    seen.insert(rank);
    ranks.peers.push_back(std::move(peer));
  }
  return ranks;
}

unsigned count_local_ranks(unsigned world_size) {
  const auto address = environment("MASTER_ADDR");
  if (!address) return 1;
  if (address == "localhost" || address == "::1" || address->starts_with("127.")) return world_size;
  const auto own = parse_number<unsigned>(environment("LOCAL_RANK").value_or(""));
  if (!own) return 1;
  unsigned highest = *own;
  for (const int process : processes_of_this_program()) {
    std::map<std::string, std::string> theirs = environment_of(process);
    if (theirs["MASTER_ADDR"] == address && theirs["MASTER_PORT"] == environment("MASTER_PORT"))
      highest = std::max(highest, parse_number<unsigned>(theirs["LOCAL_RANK"]).value_or(0));
  }
  return std::min(highest, world_size - 1) + 1;
}

}  // namespace wds
