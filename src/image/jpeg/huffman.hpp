#pragma once

#include "image/jpeg/frame.hpp"

/// Tables that are looked up with the next few bits of a scan.
namespace wds::image::jpeg {

/// A Huffman code and the magnitude bits after it. Read as one number, those bits plus `bias` give the
/// coefficient, modulo 2^16.
struct Symbol {
  /// This step is longer than any run of zeros, even at the end of a block.
  static constexpr int end_of_block = 80;

  std::uint8_t bits = 0;  ///< It is 0 if the table has no answer.
  std::uint8_t step = 0;  ///< How far the coefficient lies from the one before it, in zigzag order.
  std::uint16_t bias = 0;
};

/// Where each coefficient of the zigzag goes. A step past the end writes to the last place, as in libjpeg.
inline constexpr auto zigzag_places = [] {
  std::array<std::uint8_t, 63 + 16 + Symbol::end_of_block> all{};
  all.fill(BlockGroup::place(0, 7, 7));
  for (int sum = 0, next = 0; sum < 15; ++sum) {
    for (int i = 0; i <= sum; ++i) {
      const int row = sum % 2 == 1 ? i : sum - i;
      if (row < 8 && sum - row < 8) all[next++] = BlockGroup::place(0, row, sum - row);
    }
  }
  return all;
}();

/// A Huffman code, and the two halves of the byte that it stands for.
struct alignas(4) RunAndSize {
  std::uint8_t length = 0;  ///< Of the code. All members are 0 if there is no such code.
  std::uint8_t run = 0;     ///< How many zeros come before the coefficient.
  std::uint8_t size = 0;    ///< How many magnitude bits follow the code.
  std::uint8_t bits = 0;    ///< The length plus the size.
};

/// Two symbols. `both` counts its bits and its step from the start of `first`. Where only one symbol is
/// known, the two are equal.
struct Pair {
  Symbol first;
  Symbol both;
};

/// As many symbols as possible, without their values.
struct Skip {
  static constexpr int ends_block = 128;
  static constexpr int unknown = 127;

  std::uint8_t bits = 0;
  std::uint8_t step = 0;  ///< The sum of the steps, plus `ends_block` if an end-of-block code follows them.
};

/// Decodes any code, however long, by comparing it with the last code of each length.
class SlowTable {
 public:
  /// Returns false if the codes do not fit their lengths.
  bool build(const HuffmanCode& code, bool is_dc);

  /// The symbol at the top of `bits`.
  Symbol find(std::uint64_t bits) const;
  RunAndSize find_code(std::uint64_t bits) const;

  const HuffmanCode& code() const { return code_; }

 private:
  HuffmanCode code_;
  bool is_dc_ = false;
  std::array<std::uint32_t, 17> end_{};  // The first code that is longer, for each length.
  std::array<int, 17> first_symbol_{};   // A code plus this is its place among the symbols.
};

/// The table of one scan of a progressive file. Each scan has its own codes, so it must be quick to build.
class ScanTable {
 public:
  /// Returns false if the codes do not fit their lengths, or if a symbol has a size above `largest`.
  bool build(const HuffmanCode& code, bool is_dc, unsigned largest);

  /// The symbol at the top of `bits`.
  RunAndSize find(std::uint64_t bits) const {
    const RunAndSize symbol = short_codes_[bits >> (64 - width)];
    return __builtin_expect(symbol.length != 0, 1) != 0 ? symbol : slow_.find_code(bits);
  }

 private:
  static constexpr unsigned width = 10;

  std::array<RunAndSize, 1U << width> short_codes_{};
  SlowTable slow_;
};

/// All tables of one component of a baseline file. No entry takes more than 23 bits.
struct Tables {
  static constexpr unsigned dc_bits = 9;
  static constexpr unsigned pair_bits = 11;
  static constexpr unsigned skip_bits = 12;

  /// Does nothing if they were last built for the same codes, as most files of one camera or program are.
  bool build(const Component& component);

  std::array<Pair, 1U << pair_bits> pairs;
  std::array<Skip, 1U << skip_bits> skips;
  std::array<Symbol, 1U << dc_bits> dc;
  SlowTable slow_dc;
  SlowTable slow_ac;
  bool is_built = false;
};

}  // namespace wds::image::jpeg
