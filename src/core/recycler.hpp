#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "core/fork.hpp"
#include "wds/core/bytes.hpp"

namespace wds {

/// Hands out large blocks again once their users are done with them. `malloc` gives such blocks back to the
/// system, and fresh ones cost a page fault for every 4 KB. Safe from many threads; blocks may outlive it.
class Recycler {
 public:
  explicit Recycler(Allocator allocate = {}) : allocate_(std::move(allocate)) {}

  /// The process's own, for the members of tars. It lives while anybody holds it.
  static std::shared_ptr<Recycler> shared();

  /// Uninitialised memory, from a block that is at most an eighth larger.
  Bytes take(std::size_t size);

 private:
  struct Spares {
    void add(Bytes block);
    Bytes remove(std::size_t size);

    unsigned forks = fork_count();  // In a forked child the lock may be held for ever, so nothing is reused.
    std::mutex mutex;
    std::multimap<std::size_t, Bytes> by_size;
    std::size_t bytes = 0;
    std::size_t most_bytes = std::size_t{64} << 20U;  // or four of the largest block
  };

  Allocator allocate_;
  std::shared_ptr<Spares> spares_ = std::make_shared<Spares>();
};

}  // namespace wds
