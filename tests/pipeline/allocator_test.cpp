// This file holds one test, since that needs a process in which no epoch has ended yet.
#include <sys/wait.h>
#include <unistd.h>

#include <latch>

#include "support/testing.hpp"

// The sanitizers replace glibc's allocator, as a preloaded jemalloc does, so their builds are the real test.
TEST_CASE("the first epochs of a process may end on several threads at once") {
  const Dataset data({2});
  const auto end_epochs_together = [&] {
    std::latch ready(4);
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        Loader loader(dataset(data.paths), as_rank(0, 1));
        const Epoch<Sample> epoch = loader.epoch(0);
        ready.count_down();
        while (!ready.try_wait()) std::this_thread::yield();
      });
    }
  };
  for (int trial = 0; trial < 60; ++trial) {
    const pid_t child = ::fork();
    if (child == 0) {
      end_epochs_together();
      ::_exit(0);
    }
    int status = -1;
    ::waitpid(child, &status, 0);
    REQUIRE(status == 0);
  }
}
