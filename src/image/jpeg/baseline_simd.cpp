// Huffman decoding of baseline files. It uses no vectors, but it gains from the shifts that came with AVX2.

#include <memory>

#include "image/jpeg/bits.hpp"
#include "image/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/jpeg/baseline_simd.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace wds::image::jpeg::HWY_NAMESPACE {
namespace {

constexpr std::size_t last = 63;

// In both loops below, `done` is the number of the last coefficient that has been read. The first look-up of
// each round comes before the refill, so that it need not wait for it.

HWY_INLINE bool read_ac(BitReader& bits, const Tables& tables, std::int16_t* block) {
  std::size_t done = 0;
  const auto take = [&](const Pair& pair) HWY_ATTR {
    block[zigzag_places[done + pair.first.step]] = bits.value_of(pair.first);
    done += pair.both.step;
    block[zigzag_places[done]] = bits.value_of(pair.both);
    bits.drop(pair.both.bits);
  };
  while (true) {
    const Pair* pair = &tables.pairs[bits.peek(Tables::pair_bits)];
    bits.refill();
    if (HWY_LIKELY(done + pair->both.step < last)) {
      take(*pair);
      pair = &tables.pairs[bits.peek(Tables::pair_bits)];
      if (HWY_LIKELY(done + pair->both.step < last)) {
        take(*pair);
        continue;
      }
    }
    if (HWY_LIKELY(pair->both.bits != 0)) {
      const bool first_fills_block = done + pair->first.step - last < 16;
      take(first_fills_block ? Pair{pair->first, pair->first} : *pair);
      return true;
    }
    bits.refill();
    const Symbol symbol = tables.slow_ac.find(bits.peek(64));
    if (symbol.bits == 0) return false;
    take({symbol, symbol});
    if (done >= last) return true;
  }
}

HWY_INLINE bool skip_ac(BitReader& bits, const Tables& tables) {
  std::size_t done = 0;
  while (true) {
    const Skip* skip = &tables.skips[bits.peek(Tables::skip_bits)];
    bits.refill();
    if (HWY_LIKELY(done + skip->step < last)) {
      done += skip->step;
      bits.drop(skip->bits);
      skip = &tables.skips[bits.peek(Tables::skip_bits)];
      if (HWY_LIKELY(done + skip->step < last)) {
        done += skip->step;
        bits.drop(skip->bits);
        continue;
      }
    }
    const std::size_t end = done + skip->step;
    if (HWY_LIKELY(end == last || (skip->step >= Skip::ends_block && end - Skip::ends_block < last))) {
      bits.drop(skip->bits);
      return true;
    }
    // The code is long, or the block ends among the entry's symbols.
    bits.refill();
    Symbol symbol = tables.pairs[bits.peek(Tables::pair_bits)].first;
    if (symbol.bits == 0) symbol = tables.slow_ac.find(bits.peek(64));
    if (symbol.bits == 0) return false;
    bits.drop(symbol.bits);
    done += symbol.step;
    if (done >= last) return true;
  }
}

/// One of the blocks of an MCU.
struct Slot {
  const Tables* tables;
  std::size_t component;
  BlockGroup* row;  ///< Its row of blocks in the window.
  std::size_t across;
  std::size_t column;  ///< In the MCU.
};

class McuReader {
 public:
  McuReader(const CodedBytes& coded, std::vector<Slot> slots, std::size_t interval, bool jumps)
      : coded_(coded), slots_(std::move(slots)), interval_(interval), jumps_(jumps) {}

  bool skip_to(std::size_t mcu) {
    if (jumps_) next_ = std::max(next_, mcu / interval_ * interval_);
    return read<false>(mcu - next_);
  }

  /// With `Keeps`, the MCUs fill the window's row.
  template <bool Keeps>
  HWY_NOINLINE bool read(std::size_t count) {
    BitReader bits = bits_;  // A local copy stays in registers.
    for (std::size_t mcu = 0; mcu < count; ++mcu, ++next_) {
      if (next_ >= next_restart_) bits = restart();
      for (const Slot& slot : slots_) {
        const Tables& tables = *slot.tables;
        bits.refill();
        Symbol symbol = tables.dc[bits.peek(Tables::dc_bits)];
        if (HWY_UNLIKELY(symbol.bits == 0)) symbol = tables.slow_dc.find(bits.peek(64));
        if (HWY_UNLIKELY(symbol.bits == 0)) return false;
        std::int16_t& dc = last_dc_[slot.component];
        dc = static_cast<std::int16_t>(dc + bits.value_of(symbol));
        bits.drop(symbol.bits);
        if constexpr (Keeps) {
          const std::size_t column = mcu * slot.across + slot.column;
          std::int16_t* block =
              slot.row[column / BlockGroup::blocks].values.data() + column % BlockGroup::blocks * 8;
          block[0] = dc;
          if (!read_ac(bits, tables, block)) return false;
        } else if (!skip_ac(bits, tables)) {
          return false;
        }
      }
      if (bits.has_passed(end_)) return false;
    }
    bits_ = bits;
    return true;
  }

 private:
  BitReader restart() {
    const std::size_t number = next_ / interval_;
    next_restart_ = next_ + interval_;
    end_ = coded_.bytes.data() + coded_.starts[number + 1];
    last_dc_ = {};
    return BitReader(coded_.bytes.data() + coded_.starts[number]);
  }

  const CodedBytes& coded_;
  std::vector<Slot> slots_;
  std::size_t interval_;
  bool jumps_;
  BitReader bits_;
  const std::byte* end_ = nullptr;
  std::size_t next_ = 0;
  std::size_t next_restart_ = 0;
  std::array<std::int16_t, 3> last_dc_{};
};

}  // namespace

bool read_window(const Frame& frame, const Rect& window, bool checks_all, const UseBlocks& use,
                 std::span<Tables> tables) {
  const std::size_t columns = frame.mcus().width;
  const std::size_t total = columns * frame.mcus().height;
  const std::size_t interval = frame.restart_interval > 0 ? frame.restart_interval : total;
  CodedBytes coded(frame.data.size());
  std::string_view rest = frame.data;
  if (!coded.take_scan(rest) || coded.starts.size() != (total - 1) / interval + 2 ||
      (!rest.empty() && !rest.starts_with(end_of_image)))
    return false;
  checks_all = checks_all || rest.empty();  // The file may have been cut short.

  std::vector<std::vector<BlockGroup>> rows;
  std::vector<Slot> slots;
  for (std::size_t number = 0; number < frame.components.size(); ++number) {
    const Component& component = frame.components[number];
    const bool shares =
        number == 2 && component.dc == frame.components[1].dc && component.ac == frame.components[1].ac;
    Tables& own = tables[shares ? 1 : number];
    if (!own.build(component)) return false;
    const std::size_t across = component.across;
    for (int y = 0; y < component.down; ++y) {
      BlockGroup* row = rows.emplace_back((window.width * across - 1) / BlockGroup::blocks + 1).data();
      for (std::size_t x = 0; x < across; ++x) slots.push_back({&own, number, row, across, x});
    }
  }

  McuReader reader(coded, std::move(slots), interval, !checks_all || frame.has_dense_markers());
  for (int y = 0; y < window.height; ++y) {
    if (!reader.skip_to((window.y + y) * columns + window.x) || !reader.read<true>(window.width))
      return false;
    auto row = rows.begin();
    for (std::size_t number = 0; number < frame.components.size(); ++number) {
      const int down = frame.components[number].down;
      for (int i = 0; i < down; ++i) use(number, y * down + i, *row++);
    }
  }
  const bool has_read_last = (window.y + window.height - 1) * columns + window.x + window.width == total;
  return !checks_all || has_read_last || (reader.skip_to(total - 1) && reader.read<false>(1));
}

}  // namespace wds::image::jpeg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wds::image::jpeg {

HWY_EXPORT(read_window);

bool read_baseline_blocks(const Frame& frame, const Rect& window, bool checks_all, const UseBlocks& use) {
  thread_local std::vector<Tables> tables(3);
  return HWY_DYNAMIC_DISPATCH(read_window)(frame, window, checks_all, use, tables);
}

}  // namespace wds::image::jpeg
#endif
