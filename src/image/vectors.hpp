// What the vectorised files share. Highway's guard lets it in once for each instruction set.

#if defined(WDS_IMAGE_VECTORS) == defined(HWY_TARGET_TOGGLE)
#ifdef WDS_IMAGE_VECTORS
#undef WDS_IMAGE_VECTORS
#else
#define WDS_IMAGE_VECTORS
#endif

#include <hwy/highway.h>

#include <array>
#include <cstdint>

HWY_BEFORE_NAMESPACE();
namespace wds::image::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using FloatTag = hn::ScalableTag<float>;
using IntTag = hn::RebindToSigned<FloatTag>;
using Floats = hn::Vec<FloatTag>;
inline constexpr std::size_t float_lanes = hn::MaxLanes(FloatTag());

HWY_INLINE Floats all(double number) { return hn::Set(FloatTag(), static_cast<float>(number)); }

HWY_INLINE hn::Vec<IntTag> load_ints(const std::uint8_t* levels) {
  return hn::PromoteTo(IntTag(), hn::LoadU(hn::Rebind<std::uint8_t, IntTag>(), levels));
}

HWY_INLINE Floats load_levels(const std::uint8_t* levels) {
  return hn::ConvertTo(FloatTag(), load_ints(levels));
}

/// Clamps to the range from 0 to 255.
HWY_INLINE void store_ints(hn::Vec<IntTag> values, std::uint8_t* levels) {
  const hn::Rebind<std::uint8_t, IntTag> bytes;
  hn::StoreU(hn::DemoteTo(bytes, values), bytes, levels);
}

/// Rounds down, as torch does when it converts to uint8.
HWY_INLINE void store_levels(Floats values, std::uint8_t* levels) {
  store_ints(hn::ConvertTo(IntTag(), values), levels);
}

/// The sum of `count` products of 16-bit numbers, each without its lowest 15 bits.
template <class Tag, class Level, class Weight>
HWY_INLINE hn::Vec<Tag> weighted_sum(Tag tag, std::size_t count, const Level& level, const Weight& weight) {
  // Up to here, the errors of rounding each product stay below half a level of the picture.
  constexpr std::size_t most_rounded = 16;
  auto sum = hn::Zero(tag);
  if (count <= most_rounded) {
#pragma GCC unroll 4
    for (std::size_t k = 0; k < count; ++k) sum = sum + hn::MulFixedPoint15(level(k), weight(k));
    return sum;
  }
  // The sum is exact, with its lower 16 bits in a vector of their own. A mask is -1 where they overflow.
  const hn::RebindToUnsigned<Tag> halves;
  auto low = hn::Set(halves, 1U << 14U);
  for (std::size_t k = 0; k < count; ++k) {
    const auto own = hn::BitCast(halves, level(k)) * hn::BitCast(halves, weight(k));
    low = low + own;
    sum = sum + hn::MulHigh(level(k), weight(k)) - hn::BitCast(tag, hn::VecFromMask(halves, low < own));
  }
  return sum + sum + hn::BitCast(tag, hn::ShiftRight<15>(low));
}

#if HWY_TARGET != HWY_SCALAR
/// Interleaves the lanes of two vectors in units of `Unit`, within each 128 bits.
template <class Unit, class Tag, class Vector>
HWY_INLINE void interleave(Tag tag, Vector& low, Vector& high) {
  const hn::Repartition<Unit, Tag> units;
  const auto first = hn::BitCast(units, low);
  const auto second = hn::BitCast(units, high);
  low = hn::BitCast(tag, hn::InterleaveLower(units, first, second));
  high = hn::BitCast(tag, hn::InterleaveUpper(units, first, second));
}

/// Transposes each 8 x 8 square of 16-bit numbers that lies in the same 128 bits of eight vectors.
template <class Tag, class Vector>
HWY_INLINE void transpose(Tag tag, std::array<Vector, 8>& v) {
  interleave<std::int16_t>(tag, v[0], v[1]);
  interleave<std::int16_t>(tag, v[2], v[3]);
  interleave<std::int16_t>(tag, v[4], v[5]);
  interleave<std::int16_t>(tag, v[6], v[7]);
  interleave<std::int32_t>(tag, v[0], v[2]);
  interleave<std::int32_t>(tag, v[1], v[3]);
  interleave<std::int32_t>(tag, v[4], v[6]);
  interleave<std::int32_t>(tag, v[5], v[7]);
  interleave<std::int64_t>(tag, v[0], v[4]);
  interleave<std::int64_t>(tag, v[2], v[6]);
  interleave<std::int64_t>(tag, v[1], v[5]);
  interleave<std::int64_t>(tag, v[3], v[7]);
  v = {v[0], v[4], v[2], v[6], v[1], v[5], v[3], v[7]};
}
#endif

}  // namespace wds::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
