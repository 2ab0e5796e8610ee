#include "pipeline/stages/batch_memory.hpp"

namespace wds::detail {

Array BatchMemory::row(std::uint64_t position, std::size_t column, DType dtype, Shape shape) {
  const std::size_t row_bytes = size_of(dtype, shape);
  if (batch_size_ == 0) return {dtype, std::move(shape)};

  const std::pair key(position / batch_size_, column);
  std::shared_ptr<Bytes>
      fresh;  // Declared first, so that an unused block is freed after the lock is released.
  std::unique_lock lock(mutex_);
  std::shared_ptr<std::byte> memory = blocks_[key].memory.lock();
  if (!memory) {
    lock.unlock();  // The allocator may be the user's.
    fresh = std::make_shared<Bytes>(recycler_.take(row_bytes * batch_size_));
    lock.lock();
    memory = blocks_[key].memory.lock();
  }
  if (!memory) {
    memory = {fresh, fresh->data()};
    blocks_[key] = {memory, row_bytes};
    std::erase_if(blocks_, [](const auto& entry) { return entry.second.memory.expired(); });
  }
  const bool fits = blocks_[key].row_bytes == row_bytes;
  lock.unlock();
  if (!fits) return {dtype, std::move(shape)};
  return {dtype, std::move(shape),
          Bytes({memory, memory.get() + position % batch_size_ * row_bytes}, row_bytes)};
}

}  // namespace wds::detail
