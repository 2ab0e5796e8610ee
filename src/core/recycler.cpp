#include "core/recycler.hpp"

#include <algorithm>

namespace wds {

std::shared_ptr<Recycler> Recycler::shared() {
  static std::mutex mutex;
  static std::weak_ptr<Recycler> known;
  [[maybe_unused]] static const int registered =
      ::pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  const std::scoped_lock lock(mutex);
  std::shared_ptr<Recycler> recycler = known.lock();
  if (!recycler || recycler->spares_->forks != fork_count()) known = recycler = std::make_shared<Recycler>();
  return recycler;
}

Bytes Recycler::take(std::size_t size) {
  Bytes block = spares_->remove(size);
  if (block.data() == nullptr)
    block = allocate_ ? allocate_(size).slice(0, size) : Bytes::allocate_aligned(size);
  std::byte* start = block.data();
  auto give_back = [block = std::move(block), home = std::weak_ptr(spares_)](std::byte*) mutable {
    Bytes returned = std::move(block);  // a weak pointer to the memory keeps this deleter alive
    if (const auto spares = home.lock()) spares->add(std::move(returned));
  };
  return {{start, std::move(give_back)}, size};
}

void Recycler::Spares::add(Bytes block) {
  if (forks != fork_count()) return;
  std::multimap<std::size_t, Bytes> dropped;  // freed after the lock is released
  const std::scoped_lock lock(mutex);
  most_bytes = std::max(most_bytes, 4 * block.size());
  // Starting afresh also clears out sizes that nobody asks for any more.
  if (bytes + block.size() > most_bytes) {
    dropped.swap(by_size);
    bytes = 0;
  }
  const std::size_t size = block.size();
  bytes += size;
  by_size.emplace(size, std::move(block));
}

Bytes Recycler::Spares::remove(std::size_t size) {
  if (forks != fork_count()) return {};
  const std::scoped_lock lock(mutex);
  const auto fitting = by_size.lower_bound(size);
  if (fitting == by_size.end() || fitting->first > size + size / 8) return {};
  bytes -= fitting->first;
  return std::move(by_size.extract(fitting).mapped());
}

}  // namespace wds
