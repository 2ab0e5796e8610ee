#pragma once

#include <algorithm>

#include "image/codecs/jpeg.hpp"
#include "image/codecs/libjpeg.hpp"

/// Holds our own JPEG decoder against libjpeg-turbo, for the tests and the fuzzer.
namespace test {

/// The coefficients in a window of MCUs: each component's blocks row by row, and 64 numbers for each.
using Coefficients = std::vector<std::vector<std::int16_t>>;

inline std::optional<Coefficients> own_coefficients(const wds::image::jpeg::Frame& frame,
                                                    const wds::image::Rect& window) {
  using wds::image::jpeg::BlockGroup;
  Coefficients all(frame.components.size());
  const auto use = [&](std::size_t component, int /*row*/, std::span<BlockGroup> groups) {
    for (int block = 0; block < window.width * frame.components[component].across; ++block) {
      for (int i = 0; i < 64; ++i)
        all[component].push_back(groups[block / BlockGroup::blocks]
                                     .values[BlockGroup::place(block % BlockGroup::blocks, i / 8, i % 8)]);
    }
    std::ranges::fill(groups, BlockGroup());
  };
  return read_blocks(frame, window, true, use) ? std::optional(all) : std::nullopt;
}

/// Gives nothing if libjpeg refuses the file.
inline std::optional<Coefficients> their_coefficients(std::string_view file,
                                                      const wds::image::jpeg::Frame& frame,
                                                      const wds::image::Rect& window) try {
  wds::image::JpegReader reader(file, false);
  jvirt_barray_ptr* arrays = nullptr;
  reader.errors.run([&] { arrays = jpeg_read_coefficients(&reader.info); });
  Coefficients all(frame.components.size());
  for (std::size_t component = 0; component < all.size(); ++component) {
    const int across = frame.components[component].across;
    const int down = frame.components[component].down;
    for (int row = window.y * down; row < (window.y + window.height) * down; ++row) {
      JBLOCKROW blocks = *reader.info.mem->access_virt_barray(reinterpret_cast<j_common_ptr>(&reader.info),
                                                              arrays[component], row, 1, FALSE);
      for (int block = window.x * across; block < (window.x + window.width) * across; ++block)
        all[component].insert(all[component].end(), std::begin(blocks[block]), std::end(blocks[block]));
    }
  }
  return all;
} catch (const wds::DataError&) {
  return std::nullopt;
}

enum class Agreement { equal, gave_up, wrong };

/// Whatever we accept, libjpeg must accept with the same coefficients. And the window must not decide whether
/// we accept a file, unless restart markers let us jump.
inline Agreement compare_with_libjpeg(std::string_view file, const wds::Limits& limits, wds::Random& random) {
  const wds::image::Jpeg jpeg(file, limits);
  const auto frame = jpeg.frame();
  if (!frame) return Agreement::gave_up;
  const wds::image::Rect whole{0, 0, frame->mcus().width, frame->mcus().height};
  const wds::image::Rect window =
      wds::image::random_crop(whole.width, whole.height, {.scale = {0.001, 1}}, random);
  const auto all = own_coefficients(*frame, whole);
  const auto part = own_coefficients(*frame, window);
  if (!all) return part && !frame->has_dense_markers() ? Agreement::wrong : Agreement::gave_up;
  const bool same =
      all == their_coefficients(file, *frame, whole) && part == their_coefficients(file, *frame, window);
  return same ? Agreement::equal : Agreement::wrong;
}

}  // namespace test
