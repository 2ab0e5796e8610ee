#include "pipeline/batch_memory.hpp"

#include <algorithm>

namespace wds::detail {

Array BatchMemory::row(std::uint64_t position, std::size_t column, DType dtype, Shape shape) {
  const std::size_t row_bytes = size_of(dtype, shape);
  if (batch_size_ == 0) return {dtype, std::move(shape)};

  const std::scoped_lock lock(mutex_);
  const std::pair key(position / batch_size_, column);
  std::shared_ptr<std::byte> memory = blocks_[key].memory.lock();
  if (!memory) {
    memory = recycled(row_bytes * batch_size_);
    blocks_[key] = {memory, row_bytes};
    std::erase_if(blocks_, [](const auto& entry) { return entry.second.memory.expired(); });
  }
  if (blocks_[key].row_bytes != row_bytes) return {dtype, std::move(shape)};
  return {dtype, std::move(shape),
          Bytes({memory, memory.get() + position % batch_size_ * row_bytes}, row_bytes)};
}

// Fresh memory of this size would cost a page fault for every 4 KB of every batch.
std::shared_ptr<std::byte> BatchMemory::recycled(std::size_t size) {
  constexpr std::size_t most_spares = 4;
  Bytes block;
  {
    const std::scoped_lock lock(spares_->mutex);
    std::vector<Bytes>& blocks = spares_->blocks;
    const auto spare = std::find_if(blocks.rbegin(), blocks.rend(),
                                    [&](const Bytes& bytes) { return bytes.size() == size; });
    if (spare != blocks.rend()) {
      block = std::move(*spare);
      blocks.erase(std::next(spare).base());
    }
  }
  if (block.data() == nullptr) block = allocate_ ? allocate_(size).slice(0, size) : Bytes::allocate(size);
  std::byte* start = block.data();
  return {start, [block = std::move(block), home = std::weak_ptr(spares_)](std::byte*) mutable {
            Bytes returned = std::move(block);
            const auto spares = home.lock();
            if (!spares) return;
            const std::scoped_lock lock(spares->mutex);
            if (spares->blocks.size() < most_spares) spares->blocks.push_back(std::move(returned));
          }};
}

}  // namespace wds::detail
