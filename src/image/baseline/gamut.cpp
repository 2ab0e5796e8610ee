#include <algorithm>

#include "image/baseline/resize.hpp"

namespace wds::image::baseline {

bool is_in_gamut(const Scan& scan, const Decoded& decoded, const Rect& region) {
  if (decoded.planes.size() == 1) return true;
  // Resizing only averages what clipping would have cut off, so this keeps the result above 40 dB.
  constexpr std::int64_t most_mean_square = 6;
  const std::int64_t probes =
      std::clamp<std::int64_t>(std::int64_t{region.width} * region.height / 8, 1, 512);
  const int across = scan.components[0].across - 1;
  const int down = scan.components[0].down - 1;
  const auto level = [&](std::size_t component, int x, int y) -> int {
    const Plane& plane = decoded.planes[component];
    return plane.samples[(y - plane.top) * plane.stride + (x - plane.left)];
  };
  // As in libjpeg, a pixel takes a quarter of its colour from the next sample in each subsampled direction.
  const auto chroma = [&](std::size_t component, int x, int y) {
    const int next_x = std::clamp(x + (x % 2 == 0 ? -across : across), 0, scan.size.width - 1) >> across;
    const int next_y = std::clamp(y + (y % 2 == 0 ? -down : down), 0, scan.size.height - 1) >> down;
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
    const int x = region.x + static_cast<int>((std::uint64_t{x_fraction} * region.width) >> 32U);
    const int y = region.y + static_cast<int>((std::uint64_t{y_fraction} * region.height) >> 32U);
    const int luma = level(0, x, y);
    const int blue = chroma(1, x, y);
    const int red = chroma(2, x, y);
    sum += squared_excess(luma + 359 * red / 256) + squared_excess(luma - (88 * blue + 183 * red) / 256) +
           squared_excess(luma + 454 * blue / 256);
  }
  return sum <= 3 * most_mean_square * probes;
}

}  // namespace wds::image::baseline
