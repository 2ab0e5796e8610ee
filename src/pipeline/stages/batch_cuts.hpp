#pragma once

#include "pipeline/runtime/cursor.hpp"

namespace wds::detail {

/// Where a pass is cut into batches so that each holds a real row. The cuts lie `size` items apart. Only
/// where a batch would be all padding does it take a row from the batch after it, or at the end from the one
/// before.
class BatchCuts {
 public:
  /// For `batches` batches that take the items from `first` up to `end`.
  BatchCuts(std::uint64_t first, std::uint64_t end, std::uint64_t batches, std::uint64_t size,
            const std::vector<PaddingPlace>& padding);

  /// The first item of that batch.
  std::uint64_t before(std::uint64_t batch) const;

 private:
  std::uint64_t regular(std::uint64_t batch) const {
    return batch < batches_ ? first_ + batch * size_ : end_;
  }
  std::uint64_t real_before(std::uint64_t item) const;

  std::uint64_t first_;
  std::uint64_t end_;
  std::uint64_t batches_;
  std::uint64_t size_;
  std::vector<std::uint64_t> padding_;
};

}  // namespace wds::detail
