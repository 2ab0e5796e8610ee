// Resizes interleaved pixels.

#include <algorithm>
#include <cstring>

#include "image/resize/resize.hpp"
#include "image/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/resize/resize_simd.cpp"
#include <hwy/foreach_target.h>

#include "image/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace wds::image::HWY_NAMESPACE {

// Pixels are scaled by 2^7 and weights by 2^14, and each product drops 15 bits: a blended row is in
// 64ths of a level, and an output in 32nds.

/// Blends `count` rows, `stride` apart, into `size` values. `out` must have room for a whole vector.
void blend_rows(const std::uint8_t* rows, std::size_t stride, const std::int16_t* weights, int count,
                std::size_t size, std::int16_t* out) {
  const hn::ScalableTag<std::int16_t> words;
  const hn::Rebind<std::uint8_t, decltype(words)> bytes;
  const std::size_t lanes = hn::Lanes(words);
  const auto blend = [&](std::size_t x, const auto& load) HWY_ATTR {
    const auto level = [&](std::size_t k) HWY_ATTR {
      return hn::ShiftLeft<7>(hn::PromoteTo(words, load(rows + k * stride + x)));
    };
    const auto weight = [&](std::size_t k) HWY_ATTR { return hn::Set(words, weights[k]); };
    hn::StoreU(weighted_sum(words, count, level, weight), words, out + x);
  };
  if (size < lanes) {
    return blend(0, [&](const std::uint8_t* row) HWY_ATTR {
      std::array<std::uint8_t, Planes::spare> copy{};
      std::memcpy(copy.data(), row, size);
      return hn::LoadU(bytes, copy.data());
    });
  }
  // The last vector overlaps rather than overruns.
  for (std::size_t next = 0; next < size; next += lanes)
    blend(std::min(next, size - lanes),
          [&](const std::uint8_t* row) HWY_ATTR { return hn::LoadU(bytes, row); });
}

/// Blends along a row, two output pixels to a vector, four lanes each. Lanes beyond the channels hold
/// leftovers, which the next pixel overwrites. `Count` is `count` where that is small, so that the loop
/// unrolls.
template <int Count>
void blend_columns(const std::int16_t* row, const int* starts, const std::int16_t* weights, int count,
                   int pairs, std::ptrdiff_t channels, std::uint8_t* out) {
  const std::ptrdiff_t taps = Count > 0 ? Count : count;
  for (int pair = 0; pair < pairs; ++pair, starts += 2, weights += 8 * taps, out += 2 * channels) {
    std::array<std::uint8_t, 8> levels;
#if HWY_TARGET == HWY_SCALAR
    for (int lane = 0; lane < 8; ++lane) {
      const hn::ScalableTag<std::int16_t> one;
      const auto level = [&](std::size_t k) {
        return hn::Set(one, row[starts[lane / 4] + k * channels + lane % 4]);
      };
      const auto weight = [&](std::size_t k) { return hn::Set(one, weights[8 * k + lane]); };
      const int sum = hn::GetLane(weighted_sum(one, taps, level, weight)) + 16;
      levels[lane] = static_cast<std::uint8_t>(std::clamp(sum >> 5, 0, 255));
    }
#else
    const hn::FixedTag<std::int16_t, 8> both;
    const hn::Half<decltype(both)> one;
    const hn::Rebind<std::uint8_t, decltype(both)> bytes;
    const auto level = [&](std::size_t k) HWY_ATTR {
      return hn::Combine(both, hn::LoadU(one, row + starts[1] + k * channels),
                         hn::LoadU(one, row + starts[0] + k * channels));
    };
    const auto weight = [&](std::size_t k) HWY_ATTR { return hn::LoadU(both, weights + 8 * k); };
    const auto sum = weighted_sum(both, taps, level, weight) + hn::Set(both, 16);
    hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<5>(sum)), bytes, levels.data());
#endif
    std::memcpy(out, levels.data(), 4);
    std::memcpy(out + channels, levels.data() + 4, 4);
  }
}

void resize_rows(const Pixels& source, int left, int top, const Taps& across, const Taps& down,
                 const RowWriter& out) {
  const std::size_t width = across.first.size();
  const std::size_t pairs = (width + 1) / 2;
  const auto count = static_cast<std::size_t>(across.count);
  const auto channels = static_cast<std::size_t>(source.channels);
  std::vector<int> starts(2 * pairs);
  std::vector<std::int16_t> weights(8 * pairs * count);
  for (std::size_t x = 0; x < width; ++x) {
    starts[x] = (across.first[x] - across.begin) * source.channels;
    for (std::size_t k = 0; k < count; ++k)
      std::fill_n(&weights[(x / 2 * count + k) * 8 + x % 2 * 4], 4, across.weights[x * count + k]);
  }

  const auto blend = count == 2   ? blend_columns<2>
                     : count == 3 ? blend_columns<3>
                     : count == 4 ? blend_columns<4>
                                  : blend_columns<0>;
  const std::size_t size = static_cast<std::size_t>(across.end - across.begin) * channels;
  std::vector<std::int16_t> blended(size + Planes::spare);
  std::vector<std::uint8_t> row(2 * pairs * channels + 4);
  for (std::size_t y = 0; y < down.first.size(); ++y) {
    const std::uint8_t* rows =
        source.row(down.first[y] - top) + static_cast<std::size_t>(across.begin - left) * channels;
    blend_rows(rows, source.stride(), &down.weights[y * static_cast<std::size_t>(down.count)], down.count,
               size, blended.data());
    blend(blended.data(), starts.data(), weights.data(), across.count, static_cast<int>(pairs),
          source.channels, row.data());
    out.write(static_cast<int>(y), row.data(), static_cast<int>(width));
  }
}

}  // namespace wds::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wds::image {

HWY_EXPORT(resize_rows);

namespace {

bool is_opaque(const Pixels& source, const Rect& part) {
  std::uint8_t alpha = 255;
  for (int y = part.y; source.channels == 4 && alpha == 255 && y < part.y + part.height; ++y) {
    const std::uint8_t* row = source.row(y);
    for (std::ptrdiff_t x = part.x; x < part.x + part.width; ++x) alpha &= row[4 * x + 3];
  }
  return alpha == 255;
}

}  // namespace

void resize(const Pixels& source, int left, int top, const Taps& across, const Taps& down,
            const RowWriter& out) {
  if (!is_opaque(source,
                 {across.begin - left, down.begin - top, across.end - across.begin, down.end - down.begin}))
    return resize_in_floats(source, DType::uint8, left, top, across, down, out);
  HWY_DYNAMIC_DISPATCH(resize_rows)(source, left, top, across, down, out);
}

}  // namespace wds::image
#endif
