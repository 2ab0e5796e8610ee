#pragma once

#include <ATen/ops/empty.h>

#include "wds/core/bytes.hpp"

namespace wds {

/// Takes memory from libtorch's allocators for the host. Each block keeps its tensor alive.
inline Allocator tensor_memory(bool pinned) {
  return [pinned](std::size_t size) {
    // An empty tensor has no address, so each block has one byte more.
    const at::Tensor block =
        at::empty({static_cast<std::int64_t>(size) + 1}, at::TensorOptions(at::kByte).pinned_memory(pinned));
    return Bytes({static_cast<std::byte*>(block.data_ptr()), [block](std::byte*) {}}, size);
  };
}

}  // namespace wds
