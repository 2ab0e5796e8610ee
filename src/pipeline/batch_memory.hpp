#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "wds/core/array.hpp"

namespace wds::detail {

/// Lets decoders write each sample straight into its row of the batch that it will be part of, in memory
/// that an earlier batch has given back. Safe from many threads.
class BatchMemory {
 public:
  BatchMemory(std::size_t batch_size, const Allocator& allocate)
      : batch_size_(batch_size), allocate_(allocate) {}

  /// The `column`-th array of the sample at `position`.
  Array row(std::uint64_t position, std::size_t column, DType dtype, Shape shape);

 private:
  struct Block {
    std::weak_ptr<std::byte> memory;
    std::size_t row_bytes = 0;
  };
  struct Spares {
    std::mutex mutex;
    std::vector<Bytes> blocks;
  };

  std::shared_ptr<std::byte> recycled(std::size_t size);

  std::size_t batch_size_;
  const Allocator& allocate_;
  std::mutex mutex_;
  std::map<std::pair<std::uint64_t, std::size_t>, Block> blocks_;  // by batch and column
  std::shared_ptr<Spares> spares_ = std::make_shared<Spares>();
};

}  // namespace wds::detail
