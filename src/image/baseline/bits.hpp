#pragma once

#include <bit>
#include <cstring>

#include "image/baseline/huffman.hpp"

namespace wds::image::baseline {

/// The coded bytes of a scan, without the markers and without the zero that follows each 0xff.
struct CodedBytes {
  /// A reader notices only after an MCU that it has passed the end. No MCU is as long as this.
  static constexpr std::size_t spare = 4096;

  /// Gives nothing unless the restart markers are in order, and no other marker comes before the end.
  static std::optional<CodedBytes> of(std::string_view scan);

  Bytes bytes;
  std::vector<std::size_t> starts;  ///< Where each restart interval starts, and then where the last one ends.
  bool has_end_marker = false;
};

/// Reads bits, with no branch.
class BitReader {
 public:
  explicit BitReader(const std::byte* start = nullptr) : next_(start) {}

  /// Afterwards all 64 bits are right, and 56 may be dropped.
  void refill() {
    std::uint64_t word = 0;
    std::memcpy(&word, next_, sizeof word);
    bits_ |= (std::endian::native == std::endian::little ? __builtin_bswap64(word) : word) >> count_;
    next_ += (63 - count_) / 8;
    count_ |= 56U;
  }

  std::uint64_t peek(unsigned count) const { return bits_ >> (64 - count); }

  std::int16_t value_of(const Symbol& symbol) const {
    return static_cast<std::int16_t>((bits_ >> ((0U - symbol.bits) & 63U)) + symbol.bias);
  }

  void drop(unsigned count) {
    bits_ <<= count;
    count_ -= count;
  }

  bool has_passed(const std::byte* end) const { return next_ - count_ / 8 > end; }

 private:
  const std::byte* next_;
  std::uint64_t bits_ = 0;
  std::uint64_t count_ = 0;
};

}  // namespace wds::image::baseline
