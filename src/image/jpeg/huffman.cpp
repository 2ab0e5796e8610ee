#include "image/jpeg/huffman.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace wds::image::jpeg {
namespace {

/// Larger magnitudes do not occur among the AC coefficients of 8-bit pictures, and are left to `SlowTable`.
constexpr unsigned most_magnitude_bits = 10;

struct Code {
  unsigned code;
  unsigned length;
  unsigned size;  ///< How many magnitude bits follow.
  unsigned step;

  Code(unsigned bits, unsigned count, unsigned symbol, bool is_dc)
      : code(bits), length(count), size(symbol & 15U), step((symbol >> 4U) + 1) {
    constexpr unsigned sixteen_zeros = 0xf0;
    if (!is_dc && size == 0 && symbol != sixteen_zeros) step = Symbol::end_of_block;
  }

  /// A magnitude whose first bit is 0 stands for a negative number.
  Symbol symbol(bool negative) const {
    const unsigned bias = (negative ? 1 - (1U << size) : 0) - (code << size);
    return {static_cast<std::uint8_t>(length + size), static_cast<std::uint8_t>(step),
            static_cast<std::uint16_t>(bias)};
  }
};

RunAndSize run_and_size(unsigned length, unsigned symbol) {
  const unsigned size = symbol & 15U;
  return {static_cast<std::uint8_t>(length), static_cast<std::uint8_t>(symbol >> 4U),
          static_cast<std::uint8_t>(size), static_cast<std::uint8_t>(length + size)};
}

/// The codes that a table of `width` bits can hold, the shortest first.
std::vector<Code> short_codes(const HuffmanCode& all, unsigned width, bool is_dc) {
  std::vector<Code> codes;
  unsigned next = 0;
  const std::uint8_t* symbol = all.symbols.data();
  for (unsigned length = 1; length <= width; ++length, next *= 2) {
    for (unsigned i = 0; i < all.counts[length]; ++i) {
      const Code code(next++, length, *symbol++, is_dc);
      if (code.size <= most_magnitude_bits) codes.push_back(code);
    }
  }
  return codes;
}

/// Calls `fill(first, count, symbol, needed_bits)` for each run of a table's entries that begin with one
/// code and one sign.
template <class Fill>
void each_run(const std::vector<Code>& codes, unsigned width, Fill fill) {
  for (const Code& code : codes) {
    const unsigned sign_bits = code.size > 0 ? 1 : 0;
    const unsigned needed = code.length + sign_bits;
    for (unsigned sign = 0; needed <= width && sign <= sign_bits; ++sign)
      fill(((code.code << sign_bits) + sign) << (width - needed), 1U << (width - needed),
           code.symbol(sign == 0), needed);
  }
}

void build_pairs(const std::vector<Code>& codes, std::span<Pair> pairs) {
  constexpr unsigned width = Tables::pair_bits;
  constexpr Symbol unknown{.step = Symbol::end_of_block};
  std::array<std::uint8_t, 1U << width> needed_bits;
  needed_bits.fill(width);
  std::ranges::fill(pairs, Pair{unknown, unknown});
  each_run(codes, width, [&](unsigned first, unsigned count, Symbol symbol, unsigned needed) {
    std::fill_n(&pairs[first], count, Pair{symbol, symbol});
    std::fill_n(&needed_bits[first], count, needed);
  });
  for (unsigned index = 0; index < pairs.size(); ++index) {
    const Symbol first = pairs[index].first;
    const unsigned rest = (index << first.bits) & ((1U << width) - 1);
    if (first.step == Symbol::end_of_block || first.bits + needed_bits[rest] > width) continue;
    const Symbol second = pairs[rest].first;
    pairs[index].both = {
        static_cast<std::uint8_t>(first.bits + second.bits),
        static_cast<std::uint8_t>(first.step + second.step),
        static_cast<std::uint16_t>(second.bias - (index >> (width - first.bits) << second.bits))};
  }
}

/// After its first symbol, an entry goes on as in the narrower table for the bits that are left. The table
/// of each width starts at 2 to the power of that width.
void build_skips(const std::vector<Code>& codes, std::span<Skip> skips) {
  std::array<Skip, 1U << Tables::skip_bits> narrower{};
  std::ranges::fill(skips, Skip{0, Skip::unknown});
  for (unsigned width = 1; width <= Tables::skip_bits; ++width) {
    Skip* table = width < Tables::skip_bits ? &narrower[1U << width] : skips.data();
    for (const Code& code : codes) {
      if (code.length > width) break;
      const unsigned bits = code.length + code.size;
      const bool ends_block = code.step == Symbol::end_of_block;
      const Skip own{static_cast<std::uint8_t>(bits),
                     static_cast<std::uint8_t>(ends_block ? Skip::ends_block : code.step)};
      const std::span<Skip> entries(table + (code.code << (width - code.length)),
                                    1U << (width - code.length));
      // Going on only after short steps keeps their sum below `Skip::unknown`.
      if (ends_block || bits >= width || code.step > 4 * bits) {
        std::ranges::fill(entries, own);
        continue;
      }
      const std::size_t count = 1U << (width - bits);
      for (std::size_t i = 0; i < count; ++i)  // Neither byte overflows, so one sum adds both.
        entries[i] = std::bit_cast<Skip>(static_cast<std::uint16_t>(
            std::bit_cast<std::uint16_t>(own) + std::bit_cast<std::uint16_t>(narrower[count + i])));
      for (std::size_t done = count; done < entries.size(); done *= 2)
        std::copy_n(entries.begin(), done, &entries[done]);
    }
  }
}

}  // namespace

bool SlowTable::build(const HuffmanCode& code, bool is_dc) {
  code_ = code;
  is_dc_ = is_dc;
  std::uint32_t next = 0;
  int symbols = 0;
  for (unsigned length = 1; length <= 16; ++length, next *= 2) {
    first_symbol_[length] = symbols - static_cast<int>(next);
    symbols += code.counts[length];
    next += code.counts[length];
    end_[length] = next;
    if (next >= 1U << length || symbols > 256) return false;  // No code may be all ones.
  }
  return !is_dc || std::all_of(code.symbols.begin(), code.symbols.begin() + symbols,
                               [](int size) { return size < 16; });
}

RunAndSize SlowTable::find_code(std::uint64_t bits) const {
  for (unsigned length = 1; length <= 16; ++length) {
    const auto code = static_cast<unsigned>(bits >> (64 - length));
    if (code < end_[length])
      return run_and_size(length, code_.symbols[static_cast<int>(code) + first_symbol_[length]]);
  }
  return {};
}

Symbol SlowTable::find(std::uint64_t bits) const {
  const RunAndSize found = find_code(bits);
  if (found.length == 0) return {};
  const Code code(static_cast<unsigned>(bits >> (64 - found.length)), found.length,
                  found.run * 16U + found.size, is_dc_);
  return code.symbol(bits << found.length >> 63U == 0);
}

bool ScanTable::build(const HuffmanCode& code, bool is_dc, unsigned largest) {
  if (!slow_.build(code, is_dc)) return false;
  RunAndSize* next = short_codes_.data();
  const std::uint8_t* symbol = code.symbols.data();
  for (unsigned length = 1; length <= 16; ++length) {
    for (unsigned i = 0; i < code.counts[length]; ++i) {
      const RunAndSize own = run_and_size(length, *symbol++);
      if (own.size > largest) return false;
      if (length <= width) next = std::fill_n(next, 1U << (width - length), own);
    }
  }
  return true;
}

bool Tables::build(const Component& component) {
  if (is_built && slow_dc.code() == component.dc && slow_ac.code() == component.ac) return true;
  is_built = false;
  if (!slow_dc.build(component.dc, true) || !slow_ac.build(component.ac, false)) return false;
  dc.fill({});
  each_run(short_codes(component.dc, dc_bits, true), dc_bits,
           [&](unsigned first, unsigned count, Symbol symbol, unsigned /*needed*/) {
             std::fill_n(&dc[first], count, symbol);
           });
  const std::vector<Code> codes = short_codes(component.ac, std::max(pair_bits, skip_bits), false);
  build_pairs(codes, pairs);
  build_skips(codes, skips);
  is_built = true;
  return true;
}

}  // namespace wds::image::jpeg
