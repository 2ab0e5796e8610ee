#include "pipeline/stages/batch_cuts.hpp"

namespace wds::detail {

BatchCuts::BatchCuts(std::uint64_t first, std::uint64_t end, std::uint64_t batches, std::uint64_t size,
                     const std::vector<PaddingPlace>& padding)
    : first_(first), end_(end), batches_(batches), size_(size) {
  for (const PaddingPlace& place : padding) {
    if (place.position >= first && place.position < end) padding_.push_back(place.position);
  }
}

std::uint64_t BatchCuts::real_before(std::uint64_t item) const {
  return item - first_ - (std::ranges::lower_bound(padding_, item) - padding_.begin());
}

std::uint64_t BatchCuts::before(std::uint64_t batch) const {
  const std::uint64_t total = real_before(end_);
  if (batch >= batches_ || size_ == 1 || total < batches_) return regular(batch);
  // Each earlier batch has at least one row. Only the last few can be short enough for that to matter.
  std::uint64_t rows = 0;
  for (std::uint64_t back = 0; back <= std::min(batch, padding_.size() / (size_ - 1) + 1); ++back)
    rows = std::max(rows, real_before(regular(batch - back)) + back);
  rows = std::min(rows, total - (batches_ - batch));  // So has each later one.
  if (rows == real_before(regular(batch))) return regular(batch);
  std::uint64_t item = first_ + rows;
  for (const std::uint64_t place : padding_) item += place <= item ? 1 : 0;
  return item;
}

}  // namespace wds::detail
