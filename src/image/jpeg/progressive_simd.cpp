// Huffman decoding of progressive files. It uses no vectors, but it gains from the bit operations that came
// with AVX2.
//
// To find where a block ends in a later scan, it is enough to know which of its coefficients are not zero.
// So one word is kept for each block of the picture, and coefficients only for those in the window.

#include <algorithm>

#include "image/jpeg/scans.hpp"
#include "image/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/jpeg/progressive_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace wds::image::jpeg::HWY_NAMESPACE {
namespace {

/// A set of a block's coefficients, with one bit for each in zigzag order.
using Mask = std::uint64_t;

/// For each value of a byte, the numbers of its set bits, with one in each byte of a word.
constexpr auto set_bits = [] {
  std::array<std::uint64_t, 256> all{};
  for (unsigned byte = 0; byte < all.size(); ++byte) {
    for (unsigned bit = 8; bit-- > 0;)
      all[byte] = (byte >> bit & 1U) != 0 ? all[byte] << 8U | bit : all[byte];
  }
  return all;
}();

/// Lists the members of a set, without a branch. Returns where the list ends.
HWY_INLINE const std::uint8_t* list_members(Mask set, std::uint8_t* out) {
#pragma GCC unroll 8
  for (unsigned byte = 0; byte < 8; ++byte, set >>= 8U) {
    const std::uint64_t members = set_bits[set & 255U] + byte * 0x0808080808080808U;
    std::memcpy(out, &members, sizeof members);
    out += __builtin_popcountll(set & 255U);
  }
  return out;
}

/// All that is known of one component so far.
struct Blocks {
  Blocks(const Frame& frame, const Component& component, const Rect& mcus)
      : across(component.across),
        down(component.down),
        size((frame.size.width * across - 1) / frame.mcu_size().width + 1,
             (frame.size.height * down - 1) / frame.mcu_size().height + 1),
        window{mcus.x * across, mcus.y * down, mcus.width * across, mcus.height * down},
        groups_in_row((window.width - 1) / BlockGroup::blocks + 1),
        groups(groups_in_row * window.height),
        nonzero(static_cast<std::size_t>(size.width) * size.height) {}

  /// Null outside the window.
  HWY_INLINE std::int16_t* block_at(int x, int y) {
    const unsigned column = x - window.x;
    const unsigned row = y - window.y;
    if (column >= static_cast<unsigned>(window.width) || row >= static_cast<unsigned>(window.height))
      return nullptr;
    return &groups[row * groups_in_row + column / BlockGroup::blocks]
                .values[BlockGroup::place(static_cast<int>(column % BlockGroup::blocks), 0, 0)];
  }

  int across;
  int down;
  Size size;  ///< In blocks, without those that only fill up an MCU.
  Rect window;
  std::size_t groups_in_row;
  std::vector<BlockGroup> groups;
  std::vector<Mask> nonzero;
};

/// Where a scan's reader stands. It starts anew at each restart marker.
struct Position {
  BitReader bits;
  std::size_t empty_blocks = 0;  ///< So many further blocks have no new coefficient in the band.
  std::array<std::int16_t, 3> last_dc{};
};

/// Calls `read(position, x, y)` for the first `rows` rows of a grid of MCUs or blocks.
template <class Read>
HWY_INLINE bool walk(const Scan& scan, const CodedBytes& coded, Size grid, int rows, const Read& read) {
  const std::size_t total = static_cast<std::size_t>(grid.width) * grid.height;
  const std::size_t interval = scan.restart_interval > 0 ? scan.restart_interval : total;
  if (coded.starts.size() != (total - 1) / interval + 2) return false;
  const std::size_t* start = coded.starts.data();
  const std::byte* end = nullptr;
  Position position;
  std::size_t left = 0;
  for (int y = 0; y < std::min(rows, grid.height); ++y) {
    for (int x = 0; x < grid.width; ++x, --left) {
      if (HWY_UNLIKELY(left == 0)) {
        position = {BitReader(coded.bytes.data() + *start++)};
        end = coded.bytes.data() + *start;
        left = interval;
      }
      if (HWY_UNLIKELY(!read(position, x, y) || position.bits.has_passed(end))) return false;
    }
  }
  return true;
}

HWY_INLINE std::int16_t read_magnitude(BitReader& bits, const RunAndSize& symbol) {
  const std::uint64_t word = bits.peek(64) << symbol.length;
  const auto magnitude = static_cast<int>(word >> 1U >> (63U - symbol.size));
  // A magnitude whose first bit is 0 stands for a negative number.
  const int is_negative = static_cast<int>(word >> 63U) - 1;
  bits.drop(symbol.bits);
  return static_cast<std::int16_t>(magnitude + (is_negative & (1 - (1 << symbol.size))));
}

HWY_INLINE std::size_t read_empty_blocks(BitReader& bits, const RunAndSize& symbol) {
  bits.drop(symbol.length);
  return (std::size_t{1} << symbol.run) + bits.take(symbol.run);
}

HWY_NOINLINE bool read_dc(const Scan& scan, const CodedBytes& coded, std::vector<Blocks>& all, Size mcus,
                          int mcu_rows) {
  std::vector<ScanTable> tables(scan.members.size());
  for (std::size_t i = 0; i < tables.size(); ++i) {
    if (!scan.refines && !tables[i].build(*scan.members[i].code, true, 15)) return false;
  }
  const bool is_alone = tables.size() == 1;
  const Blocks& first = all[scan.members[0].component];
  const auto read_mcu = [&](Position& at, int x, int y) HWY_ATTR {
    for (std::size_t i = 0; i < tables.size(); ++i) {
      Blocks& blocks = all[scan.members[i].component];
      const int across = is_alone ? 1 : blocks.across;
      const int down = is_alone ? 1 : blocks.down;
      for (int row = 0; row < down; ++row) {
        for (int column = 0; column < across; ++column) {
          at.bits.refill();
          if (scan.refines) {
            at.last_dc[i] = static_cast<std::int16_t>(at.bits.take(1));
          } else {
            const RunAndSize symbol = tables[i].find(at.bits.peek(64));
            if (symbol.length == 0) return false;
            at.last_dc[i] = static_cast<std::int16_t>(at.last_dc[i] + read_magnitude(at.bits, symbol));
          }
          if (std::int16_t* block = blocks.block_at(x * across + column, y * down + row))
            *block = static_cast<std::int16_t>(*block + at.last_dc[i] * (1 << scan.lowest_bit));
        }
      }
    }
    return true;
  };
  return walk(scan, coded, is_alone ? first.size : mcus, is_alone ? mcu_rows * first.down : mcu_rows,
              read_mcu);
}

/// Reads the bands of one scan's blocks. A block is null if its coefficients are not wanted.
struct BandReader {
  HWY_INLINE bool read_first_bits(Position& at, Mask& nonzero, std::int16_t* block) const {
    if (at.empty_blocks > 0) {
      --at.empty_blocks;
      return true;
    }
    Mask found = 0;
    for (unsigned k = first; k <= last; ++k) {
      at.bits.refill();
      const RunAndSize symbol = table.find(at.bits.peek(64));
      if (symbol.size == 0 && symbol.run != 15) {
        if (symbol.length == 0) return false;
        at.empty_blocks = read_empty_blocks(at.bits, symbol) - 1;
        break;
      }
      k += symbol.run;
      if (HWY_UNLIKELY(k > last)) return false;
      found |= Mask{symbol.size != 0} << k;
      const int value = read_magnitude(at.bits, symbol);
      if (block != nullptr) block[zigzag_places[k]] = static_cast<std::int16_t>(value * step);
    }
    nonzero |= found;
    return true;
  }

  /// A symbol's run counts only coefficients that are zero. Each other one that it passes has a correction
  /// bit after the symbol.
  HWY_INLINE bool read_next_bit(Position& at, Mask& nonzero, std::int16_t* block) const {
    const Mask old = nonzero & band;
    Mask corrections = 0;
    unsigned next = first;
    const auto take_corrections = [&](unsigned count) HWY_ATTR {
      constexpr unsigned most_at_once = 32;
      if (HWY_UNLIKELY(count > most_at_once)) {
        corrections = corrections << most_at_once | at.bits.take(most_at_once);
        count -= most_at_once;
        at.bits.refill();
      }
      corrections = corrections << count | at.bits.take(count);
    };
    if (at.empty_blocks == 0) {
      std::array<std::uint8_t, 72> zeros;
      const std::uint8_t* end = list_members(~old & band, zeros.data());
      Mask found = 0;
      for (const std::uint8_t* zero = zeros.data(); next <= last;) {
        at.bits.refill();
        const RunAndSize symbol = table.find(at.bits.peek(64));
        if (symbol.size == 0 && symbol.run != 15) {
          if (symbol.length == 0) return false;
          at.empty_blocks = read_empty_blocks(at.bits, symbol);
          break;
        }
        if (HWY_UNLIKELY(symbol.run >= end - zero)) return false;
        const unsigned k = zero[symbol.run];
        zero += symbol.run + 1;
        const int sign = static_cast<int>(at.bits.peek(symbol.bits) & 1U) * 2 - 1;
        if (block != nullptr) block[zigzag_places[k]] = static_cast<std::int16_t>(sign * step * symbol.size);
        found |= Mask{symbol.size} << k;
        at.bits.drop(symbol.bits);
        take_corrections(k - next - symbol.run);
        next = k + 1;
      }
      nonzero |= found;
    }
    if (at.empty_blocks > 0) {
      --at.empty_blocks;
      at.bits.refill();
      take_corrections(__builtin_popcountll(old >> next));
    }
    if (block != nullptr && corrections != 0) correct(old, corrections, block);
    return true;
  }

  /// The last correction belongs to the last of the old coefficients. A set one moves it away from zero.
  HWY_INLINE void correct(Mask old, Mask corrections, std::int16_t* block) const {
    std::array<std::uint8_t, 72> list;
    const std::uint8_t* back = list_members(old, list.data()) - 1;
    for (; corrections != 0; corrections &= corrections - 1) {
      std::int16_t& value = block[zigzag_places[*(back - __builtin_ctzll(corrections))]];
      value = static_cast<std::int16_t>(value + (value >> 15 | 1) * step);
    }
  }

  const ScanTable& table;
  unsigned first;
  unsigned last;
  int step;
  Mask band = ~Mask{0} >> (63 - last) >> first << first;
};

template <bool Refines>
HWY_NOINLINE bool read_band(const Scan& scan, const CodedBytes& coded, Blocks& blocks, int mcu_rows) {
  ScanTable table;
  if (!table.build(*scan.members[0].code, false, Refines ? 1 : 14 - scan.lowest_bit)) return false;
  const BandReader reader{table, scan.first, scan.last, 1 << scan.lowest_bit};
  Mask* nonzero = blocks.nonzero.data();
  return walk(scan, coded, blocks.size, mcu_rows * blocks.down, [&](Position& at, int x, int y) HWY_ATTR {
    return Refines ? reader.read_next_bit(at, *nonzero++, blocks.block_at(x, y))
                   : reader.read_first_bits(at, *nonzero++, blocks.block_at(x, y));
  });
}

}  // namespace

bool read_scans(const Frame& frame, const Rect& window, bool checks_all, const UseBlocks& use) {
  std::vector<Blocks> all;
  all.reserve(frame.components.size());
  for (const Component& component : frame.components) all.emplace_back(frame, component, window);
  // A file without an end marker may have been cut short.
  checks_all = checks_all || !frame.data.ends_with(end_of_image);
  const int mcu_rows = checks_all ? frame.mcus().height : window.y + window.height;
  const auto read = [&](const Scan& scan, const CodedBytes& coded) HWY_ATTR {
    if (scan.first == 0) return read_dc(scan, coded, all, frame.mcus(), mcu_rows);
    return (scan.refines ? read_band<true> : read_band<false>)(scan, coded, all[scan.members[0].component],
                                                               mcu_rows);
  };
  if (!for_each_scan(frame, read)) return false;
  for (std::size_t component = 0; component < all.size(); ++component) {
    Blocks& blocks = all[component];
    for (int row = 0; row < blocks.window.height; ++row)
      use(component, row, std::span(blocks.groups).subspan(row * blocks.groups_in_row, blocks.groups_in_row));
  }
  return true;
}

}  // namespace wds::image::jpeg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wds::image::jpeg {

HWY_EXPORT(read_scans);

bool read_progressive_blocks(const Frame& frame, const Rect& window, bool checks_all, const UseBlocks& use) {
  return HWY_DYNAMIC_DISPATCH(read_scans)(frame, window, checks_all, use);
}

}  // namespace wds::image::jpeg
#endif
