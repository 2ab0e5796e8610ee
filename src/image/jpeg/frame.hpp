#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "image/ycbcr.hpp"

/// A decoder for crops of ordinary JPEGs. It only skips over the blocks outside the crop, which is
/// much quicker than decoding them. It reports no errors: at anything unusual it gives up, and libjpeg-turbo
/// then judges the file.
namespace wds::image::jpeg {

/// A Huffman table as a file stores it.
struct HuffmanCode {
  std::array<std::uint8_t, 17> counts{};  ///< How many codes there are of each length.
  std::array<std::uint8_t, 256> symbols{};
  bool operator==(const HuffmanCode&) const = default;
};

struct Component {
  int across = 1;  ///< Its blocks in one MCU, the unit that holds all components of a patch of the picture.
  int down = 1;
  std::array<std::uint16_t, 64> quantization{};  ///< Row by row.
  unsigned id = 0;                               ///< By which a scan names it.
  HuffmanCode dc{};                              ///< These two are set only in a baseline file.
  HuffmanCode ac{};
};

/// The picture in a file: grey, or Y, Cb and Cr.
struct Frame {
  Size size;
  std::vector<Component> components;
  bool is_progressive = false;
  int restart_interval =
      0;  ///< In a baseline file, the MCUs from one restart marker to the next, if it has any.
  std::string_view data{};  ///< All of a progressive file, or a baseline one from its first coded byte.

  /// Where restart markers are this close, a piece that is missing from the file takes one of them with it.
  bool has_dense_markers() const { return restart_interval > 0 && restart_interval <= 16; }

  Size mcu_size() const { return {8 * components[0].across, 8 * components[0].down}; }
  Size mcus() const {
    return {(size.width - 1) / mcu_size().width + 1, (size.height - 1) / mcu_size().height + 1};
  }
};

/// The coefficients of four neighbouring blocks, laid out so that one vector spans several blocks.
struct alignas(64) BlockGroup {
  static constexpr int blocks = 4;

  /// The place in `values` of a block's coefficient, by its row and column in the block.
  static constexpr int place(int block, int row, int column) { return column * 8 * blocks + block * 8 + row; }

  std::array<std::int16_t, std::size_t{64} * blocks> values{};
};

/// Takes one row of a component's blocks, counted from the window's top. It must set them to zero again.
using UseBlocks = std::function<void(std::size_t component, int row, std::span<BlockGroup> groups)>;

/// Reads the coefficients in `window`, a rectangle of MCUs. With `checks_all`, it also makes sure that the
/// file has all later blocks. Returns false if it has given up.
bool read_baseline_blocks(const Frame& frame, const Rect& window, bool checks_all, const UseBlocks& use);
bool read_progressive_blocks(const Frame& frame, const Rect& window, bool checks_all, const UseBlocks& use);

inline bool read_blocks(const Frame& frame, const Rect& window, bool checks_all, const UseBlocks& use) {
  return (frame.is_progressive ? read_progressive_blocks : read_baseline_blocks)(frame, window, checks_all,
                                                                                 use);
}

/// Decodes at least the pixels in `region`, into `memory` if that is large enough.
std::optional<YCbCr> decode(const Frame& frame, const Rect& region, bool checks_all,
                            const Bytes& memory = {});

}  // namespace wds::image::jpeg
