#include "wds/core/bytes.hpp"

#include <algorithm>
#include <cstdint>

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {

Bytes Bytes::allocate(std::size_t size) {
  struct alignas(std::max_align_t) Unit {};
  auto block = std::make_shared_for_overwrite<Unit[]>(size / sizeof(Unit) + 1);  // NOLINT(*-avoid-c-arrays)
  auto* start = reinterpret_cast<std::byte*>(block.get());
  return {std::shared_ptr<std::byte>(std::move(block), start), size};
}

Bytes Bytes::allocate_aligned(std::size_t size) {
  constexpr std::size_t alignment = 64;
  const Bytes room = allocate(size + alignment - alignof(std::max_align_t));
  return room.slice((0 - reinterpret_cast<std::uintptr_t>(room.data())) % alignment, size);
}

Bytes Bytes::copy_of(std::string_view content) {
  Bytes bytes = allocate(content.size());
  std::copy(content.begin(), content.end(), reinterpret_cast<char*>(bytes.data()));
  return bytes;
}

Bytes Bytes::slice(std::size_t offset, std::size_t size) const {
  if (offset > size_ || size > size_ - offset) {
    throw UsageError(cat("cannot take ", size, " bytes at offset ", offset, " from ", size_, " bytes"));
  }
  return {std::shared_ptr<std::byte>(data_, data() + offset), size};
}

bool Bytes::extend_over(const Bytes& next) {
  const bool same_owner = !data_.owner_before(next.data_) && !next.data_.owner_before(data_);
  if (!same_owner || data() + size_ != next.data()) return false;
  size_ += next.size_;
  return true;
}

}  // namespace wds
