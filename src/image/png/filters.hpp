#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace wds::image {

/// Undoes the filters of a PNG, which store each byte as its difference from a guess. It takes the rows from
/// the top down, several at a time.
class RowFilters {
 public:
  static constexpr int rows = 8;

  /// For the first `width` pixels of each row, of 1 to 4 bytes each.
  RowFilters(int width, int pixel_bytes);

  /// Takes `count` rows, which is `rows` in all calls but the last. Each starts with the number of its
  /// filter. Returns false if there is no such filter, or if the processor has no vectors.
  bool undo(const std::byte* filtered, std::size_t stride, int count);

  /// One of the rows that `undo` has given.
  const std::uint8_t* row(int number) const { return &memory_[start_of(1 + rows + number)]; }

 private:
  static constexpr std::size_t margin = 64;  // On both sides of a row. The left one is zero.

  std::size_t start_of(std::size_t line) const { return line * (row_bytes_ + 2 * margin) + margin; }

  std::size_t pixel_bytes_;
  std::size_t row_bytes_;
  std::vector<std::uint8_t> memory_;  // The row above, the filtered rows, and the results.
};

}  // namespace wds::image
