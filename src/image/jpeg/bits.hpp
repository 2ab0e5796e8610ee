#pragma once

#include <bit>
#include <cstring>

#include "image/jpeg/huffman.hpp"

namespace wds::image::jpeg {

inline constexpr std::string_view end_of_image = "\xff\xd9";

/// The coded bytes of a scan, without the markers and without the zero that follows each 0xff.
struct CodedBytes {
  /// A reader notices only after an MCU that it has passed the end. No MCU is as long as this.
  static constexpr std::size_t spare = 4096;

  /// For scans of up to that many bytes.
  explicit CodedBytes(std::size_t most) : bytes(Bytes::allocate(most + spare)) {}

  /// Takes the scan with which `rest` starts, and leaves `rest` at the marker after it, or else empty.
  /// Returns false unless the restart markers are in order.
  bool take_scan(std::string_view& rest);

  Bytes bytes;
  std::vector<std::size_t> starts;  ///< Where each restart interval starts, and then where the last one ends.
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

  /// Up to 56 bits, which may be none.
  std::uint64_t take(unsigned count) {
    const std::uint64_t taken = bits_ >> 1U >> (63 - count);
    drop(count);
    return taken;
  }

  bool has_passed(const std::byte* end) const { return next_ - count_ / 8 > end; }

 private:
  const std::byte* next_;
  std::uint64_t bits_ = 0;
  std::uint64_t count_ = 0;
};

}  // namespace wds::image::jpeg
