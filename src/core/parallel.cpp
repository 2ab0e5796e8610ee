#include "core/parallel.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <fstream>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "core/cancel.hpp"

namespace wds {

namespace {

std::optional<unsigned> cpu_quota() {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period) || period <= 0) return std::nullopt;
  return static_cast<unsigned>(std::ceil(quota / period));
}

}  // namespace

unsigned usable_cpus() {
  cpu_set_t allowed;
  const unsigned cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                            ? static_cast<unsigned>(CPU_COUNT(&allowed))
                            : std::thread::hardware_concurrency();
  return std::max(std::min(cpus, cpu_quota().value_or(cpus)), 1U);
}

// A launcher that pins each rank has divided the CPUs already.
unsigned default_threads(unsigned local_ranks) {
  const unsigned usable = usable_cpus();
  const bool pinned =
      usable * local_ranks <= static_cast<unsigned>(::sysconf(_SC_NPROCESSORS_ONLN)) && !cpu_quota();
  return pinned ? usable : std::max(1U, usable / local_ranks);
}

void parallel_for(std::size_t count, std::size_t threads, const std::function<void(std::size_t)>& task) {
  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::map<std::size_t, std::exception_ptr> failures;
  const auto work = [&, stop = Interruptible::token()] {
    const Interruptible like_the_caller(stop);
    for (std::size_t index = next++; index < count; index = next++) {
      try {
        task(index);
      } catch (...) {
        next = count;
        const std::scoped_lock lock(mutex);
        failures[index] = std::current_exception();
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    for (std::size_t i = 1; i < std::min(threads, count); ++i) helpers.emplace_back(work);
    work();
  }
  if (!failures.empty()) std::rethrow_exception(failures.begin()->second);
}

}  // namespace wds
