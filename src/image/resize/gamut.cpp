#include <algorithm>

#include "image/resize/ycbcr.hpp"

namespace wds::image {

bool is_in_gamut(const YCbCr& region, const Rect& part) {
  if (region.planes.size() == 1) return true;
  // Resizing only averages what clipping would have cut off, so this keeps the result above 40 dB.
  constexpr std::int64_t most_mean_square = 6;
  const std::int64_t probes = std::clamp<std::int64_t>(std::int64_t{part.width} * part.height / 8, 1, 512);
  const int across = region.subsampling.width - 1;
  const int down = region.subsampling.height - 1;
  const auto level = [&](std::size_t component, int x, int y) -> int {
    const Plane& plane = region.planes[component];
    return plane.samples[(y - plane.top) * plane.stride + (x - plane.left)];
  };
  // As in libjpeg, a pixel takes a quarter of its colour from the next sample in each subsampled direction.
  const auto chroma = [&](std::size_t component, int x, int y) {
    const int next_x = std::clamp(x + (x % 2 == 0 ? -across : across), 0, region.size.width - 1) >> across;
    const int next_y = std::clamp(y + (y % 2 == 0 ? -down : down), 0, region.size.height - 1) >> down;
    const auto in_row = [&](int row) {
      return 3 * level(component, x >> across, row) + level(component, next_x, row);
    };
    return (3 * in_row(y >> down) + in_row(next_y) + 8) / 16 - 128;
  };
  const auto squared_excess = [](int value) {
    const int excess = value - std::clamp(value, 0, 255);
    return excess * excess;
  };
  std::int64_t sum = 0;
  for (std::uint32_t i = 0; i < probes; ++i) {
    // These steps spread the probes evenly, and fall in step with no pattern.
    const std::uint32_t x_fraction = i * 3242174889U;
    const std::uint32_t y_fraction = i * 2447445414U;
    const int x = part.x + static_cast<int>((std::uint64_t{x_fraction} * part.width) >> 32U);
    const int y = part.y + static_cast<int>((std::uint64_t{y_fraction} * part.height) >> 32U);
    const bool widens = region.has_studio_range;
    const int luma = widens ? (level(0, x, y) - 16) * 255 / 219 : level(0, x, y);
    const int blue = widens ? chroma(1, x, y) * 255 / 224 : chroma(1, x, y);
    const int red = widens ? chroma(2, x, y) * 255 / 224 : chroma(2, x, y);
    sum += squared_excess(luma + 359 * red / 256) + squared_excess(luma - (88 * blue + 183 * red) / 256) +
           squared_excess(luma + 454 * blue / 256);
  }
  return sum <= 3 * most_mean_square * probes;
}

}  // namespace wds::image
