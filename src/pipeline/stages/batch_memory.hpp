#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "core/recycler.hpp"
#include "wds/core/array.hpp"

namespace wds::detail {

/// Lets decoders write each sample straight into its row of the batch that it will be part of, in memory
/// that an earlier batch has given back. Safe from many threads.
class BatchMemory {
 public:
  BatchMemory(std::size_t batch_size, const Allocator& allocate)
      : batch_size_(batch_size), recycler_(allocate) {}

  /// The `column`-th array of the sample at `position`.
  Array row(std::uint64_t position, std::size_t column, DType dtype, Shape shape);

 private:
  struct Block {
    std::weak_ptr<std::byte> memory;
    std::size_t row_bytes = 0;
  };

  std::size_t batch_size_;
  Recycler recycler_;
  std::mutex mutex_;
  std::map<std::pair<std::uint64_t, std::size_t>, Block> blocks_;  // by batch and column
};

}  // namespace wds::detail
