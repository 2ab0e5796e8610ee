// The inverse DCT of Arai, Agui and Nakajima, on as many blocks at once as a vector holds.

#include <cmath>
#include <numbers>

#include "image/jpeg/frame.hpp"
#include "image/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/jpeg/idct_simd.cpp"
#include <hwy/foreach_target.h>

#include "image/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace wds::image::HWY_NAMESPACE {

using jpeg::BlockGroup;

#if HWY_TARGET != HWY_SCALAR
namespace {

using WordTag = hn::CappedTag<std::int16_t, std::size_t{8} * BlockGroup::blocks>;
using Words = hn::Vec<WordTag>;

/// Multiplies by a number between -1 and 1.
HWY_INLINE Words times(Words values, double factor) {
  return hn::MulFixedPoint15(values, hn::Set(WordTag(), static_cast<std::int16_t>(factor * 32768)));
}

/// Transforms across the eight vectors. The factors are 1.414, 1.848, 1.082 and 2.613.
HWY_INLINE void transform(std::array<Words, 8>& v) {
  const Words sum04 = v[0] + v[4];
  const Words gap04 = v[0] - v[4];
  const Words sum26 = v[2] + v[6];
  const Words gap26 = v[2] - v[6];
  const Words turned26 = times(gap26, 0.414214) + gap26 - sum26;
  const std::array even{sum04 + sum26, gap04 + turned26, gap04 - turned26, sum04 - sum26};

  const Words sum53 = v[5] + v[3];
  const Words gap53 = v[5] - v[3];
  const Words sum17 = v[1] + v[7];
  const Words gap17 = v[1] - v[7];
  const Words gap_of_sums = sum17 - sum53;
  const Words odd0 = sum17 + sum53;
  const Words odd1 = times(gap17, 0.847759) + gap17 - times(gap53, 0.765367) - odd0;
  const Words odd2 = times(gap_of_sums, 0.414214) + gap_of_sums - odd1;
  const Words odd3 = times(gap17, 0.765367) + times(gap53, 0.847759) + gap53 - odd2;
  v = {even[0] + odd0, even[1] + odd1, even[2] + odd2, even[3] + odd3,
       even[3] - odd3, even[2] - odd2, even[1] - odd1, even[0] - odd0};
}

}  // namespace
#endif

/// Returns false if the processor has no vectors.
bool inverse_dct([[maybe_unused]] std::span<BlockGroup> groups, [[maybe_unused]] const BlockGroup& steps,
                 [[maybe_unused]] const BlockGroup& scales, [[maybe_unused]] std::uint8_t* out,
                 [[maybe_unused]] std::size_t stride) {
#if HWY_TARGET != HWY_SCALAR
  const WordTag words;
  const hn::Rebind<std::uint8_t, WordTag> bytes;
  constexpr std::size_t width = std::size_t{8} * BlockGroup::blocks;
  for (BlockGroup& group : groups) {
    for (std::size_t x = 0; x < width; x += hn::Lanes(words), out += hn::Lanes(words)) {
      std::array<Words, 8> v{};  // On Arm, GCC cannot call the constructor that it would need without braces.
#pragma GCC unroll 8
      for (std::size_t i = 0; i < 8; ++i) {
        const std::size_t at = i * width + x;
        const Words coefficients = hn::Load(words, &group.values[at]) * hn::Load(words, &steps.values[at]);
        v[i] = hn::MulFixedPoint15(coefficients, hn::Load(words, &scales.values[at]));
        hn::Store(hn::Zero(words), words, &group.values[at]);
      }
      transform(v);
      transpose(words, v);
      v[0] = v[0] + hn::Set(words, 128 * 32 + 16);  // Levels are stored less 128, and this also rounds them.
      transform(v);
#pragma GCC unroll 8
      for (std::size_t y = 0; y < 8; ++y)
        hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<5>(v[y])), bytes, out + y * stride);
    }
  }
#endif
  return HWY_TARGET != HWY_SCALAR;
}

}  // namespace wds::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wds::image {

HWY_EXPORT(inverse_dct);

namespace jpeg {
namespace {

/// A group whose blocks all hold `value(row, column)`.
template <class Value>
BlockGroup group_of(Value value) {
  BlockGroup group;
  for (int i = 0; i < 64 * BlockGroup::blocks; ++i)
    group.values[BlockGroup::place(i / 64, i / 8 % 8, i % 8)] =
        static_cast<std::int16_t>(value(i / 8 % 8, i % 8));
  return group;
}

/// The factors that the transform leaves out. Coefficients come in 16ths, and levels go on in 32nds.
const BlockGroup& scales() {
  const auto factor = [](int i) {
    return i == 0 ? 1 : std::numbers::sqrt2 * std::cos(i * std::numbers::pi / 16);
  };
  static const BlockGroup group = group_of(
      [&](int row, int column) { return std::lround(factor(row) * factor(column) / 8 * 2 * 32768); });
  return group;
}

}  // namespace

std::optional<YCbCr> decode(const Frame& frame, const Rect& region, bool checks_all, const Bytes& memory) {
  const auto transform = HWY_DYNAMIC_DISPATCH(inverse_dct);
  if (!transform({}, scales(), scales(), nullptr, 0)) return std::nullopt;
  const Size mcu = frame.mcu_size();
  Rect window{region.x / mcu.width, region.y / mcu.height};
  window.width = (region.x + region.width - 1) / mcu.width + 1 - window.x;
  window.height = (region.y + region.height - 1) / mcu.height + 1 - window.y;

  YCbCr decoded{frame.size, {frame.components[0].across, frame.components[0].down}};
  std::vector<BlockGroup> steps;
  std::vector<std::size_t> starts{0};
  for (const Component& component : frame.components) {
    steps.push_back(
        group_of([&](int row, int column) { return 16 * component.quantization[row * 8 + column]; }));
    const std::size_t groups = (window.width * component.across - 1) / BlockGroup::blocks + 1;
    const std::size_t stride = groups * 8 * BlockGroup::blocks;
    decoded.planes.push_back(
        {nullptr, stride, window.x * component.across * 8, window.y * component.down * 8});
    starts.push_back(starts.back() + stride * window.height * component.down * 8);
  }
  const std::size_t size = starts.back() + Planes::spare;
  decoded.memory = memory.size() >= size ? memory : Bytes::allocate(size);
  auto* samples = reinterpret_cast<std::uint8_t*>(decoded.memory.data());
  for (std::size_t i = 0; i < decoded.planes.size(); ++i) decoded.planes[i].samples = samples + starts[i];

  const auto use = [&](std::size_t component, int row, std::span<BlockGroup> groups) {
    const std::size_t stride = decoded.planes[component].stride;
    transform(groups, steps[component], scales(), samples + starts[component] + stride * row * 8, stride);
  };
  if (!read_blocks(frame, window, checks_all, use)) return std::nullopt;
  return decoded;
}

}  // namespace jpeg
}  // namespace wds::image
#endif
