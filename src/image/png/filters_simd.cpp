// A pixel is guessed from those to its left, above it, and above and to its left. So a row cannot be split
// among a vector's lanes. But several rows can go together, if each lags one pixel behind the one above it.

#include <cstring>

#include "image/png/filters.hpp"
#include "image/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/png/filters_simd.cpp"
#include <hwy/foreach_target.h>

#include "image/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace wds::image::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR
namespace {

/// Four pixels, in four bytes each.
using QuadTag = hn::FixedTag<std::uint8_t, 16>;
using Quad = hn::Vec<QuadTag>;

enum Filter { none, sub, up, average, paeth };

template <class ByteAt>
Quad quad_of(const ByteAt& byte_at) {
  std::array<std::uint8_t, 16> bytes{};
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::uint8_t>(byte_at(i));
  return hn::LoadU(QuadTag(), bytes.data());
}

HWY_INLINE void transpose_pixels(std::array<Quad, 4>& v) {
  interleave<std::uint32_t>(QuadTag(), v[0], v[1]);
  interleave<std::uint32_t>(QuadTag(), v[2], v[3]);
  interleave<std::uint64_t>(QuadTag(), v[0], v[2]);
  interleave<std::uint64_t>(QuadTag(), v[1], v[3]);
  v = {v[0], v[2], v[1], v[3]};
}

/// Paeth's guess is the one of the three that is nearest to left + above - corner. Written like this, it
/// needs no more than 8 bits.
HWY_INLINE Quad paeth_guess(Quad left, Quad above, Quad corner) {
  const Quad low = hn::Min(left, above);
  const Quad high = hn::Max(left, above);
  const Quad over_low = hn::SaturatedSub(corner, low);
  const Quad under_high = hn::SaturatedSub(high, corner);
  const auto is_half_or_less = [](Quad part, Quad whole)
                                   HWY_ATTR { return hn::Max(hn::SaturatedAdd(part, part), whole) == whole; };
  return hn::IfThenElse(is_half_or_less(over_low, under_high), high,
                        hn::IfThenElse(is_half_or_less(under_high, over_low), low, corner));
}

/// Four rows, with one in each quarter of a vector.
struct FourRows {
  explicit FourRows(const std::uint8_t* filters) {
    const auto where = [&](Filter one, Filter other) HWY_ATTR {
      return quad_of(
          [&](std::size_t i) { return filters[i / 4] == one || filters[i / 4] == other ? 255 : 0; });
    };
    uses_left = where(sub, paeth);
    uses_above = where(up, paeth);
    averages = where(average, average);
  }

  /// Takes each row's next pixel. The last quarter of `row_above` is the pixel above that of the first row.
  HWY_INLINE Quad step(Quad differences, Quad row_above) {
    const Quad above = hn::CombineShiftRightBytes<12>(QuadTag(), latest, row_above);
    const Quad mean = hn::AverageRound(latest, above) - ((latest ^ above) & hn::Set(QuadTag(), 1));
    // With zeros in place of what it must not use, Paeth's guess is also that of none, sub and up.
    const Quad guess = paeth_guess(latest & uses_left, above & uses_above, corner);
    corner = above & uses_left & uses_above;
    latest = differences + (mean & averages) + guess;
    return latest;
  }

  Quad uses_left{};
  Quad uses_above{};
  Quad averages{};
  Quad latest = hn::Zero(QuadTag());
  Quad corner = hn::Zero(QuadTag());
};

}  // namespace
#endif

/// The rows lie `stride` apart: that above, the filtered ones, and the results.
bool undo_filters([[maybe_unused]] std::uint8_t* above, [[maybe_unused]] std::size_t stride,
                  [[maybe_unused]] const std::uint8_t* filters, [[maybe_unused]] std::size_t row_bytes,
                  [[maybe_unused]] std::size_t pixel_bytes) {
#if HWY_TARGET != HWY_SCALAR
  static_assert(RowFilters::rows == 8);
  const QuadTag quad;
  const hn::Repartition<std::uint32_t, QuadTag> pixels;
  const Quad spread = quad_of([&](std::size_t i) { return i / 4 * pixel_bytes + i % 4 % pixel_bytes; });
  const Quad gather = quad_of([&](std::size_t i) { return i / pixel_bytes % 4 * 4 + i % pixel_bytes; });
  const std::size_t lagging_stride = stride - pixel_bytes;
  FourRows upper(filters);
  FourRows lower(filters + 4);
  for (std::size_t at = 0; at < row_bytes + 7 * pixel_bytes; at += 4 * pixel_bytes) {
    const std::uint8_t* in = above + stride + at;
    std::array<std::array<Quad, 4>, 2> v{};
#pragma GCC unroll 8
    for (std::size_t row = 0; row < 8; ++row)
      v[row / 4][row % 4] = hn::TableLookupBytes(hn::LoadU(quad, in + row * lagging_stride), spread);
    transpose_pixels(v[0]);
    transpose_pixels(v[1]);
    auto top =
        hn::Shuffle0321(hn::BitCast(pixels, hn::TableLookupBytes(hn::LoadU(quad, above + at), spread)));
#pragma GCC unroll 4
    for (std::size_t x = 0; x < 4; ++x, top = hn::Shuffle0321(top)) {
      v[1][x] = lower.step(v[1][x], upper.latest);
      v[0][x] = upper.step(v[0][x], hn::BitCast(quad, top));
    }
    transpose_pixels(v[0]);
    transpose_pixels(v[1]);
    std::uint8_t* out = above + 9 * stride + at;
#pragma GCC unroll 8
    for (std::size_t row = 0; row < 8; ++row)
      hn::StoreU(hn::TableLookupBytes(v[row / 4][row % 4], gather), quad, out + row * lagging_stride);
  }
#endif
  return HWY_TARGET != HWY_SCALAR;
}

}  // namespace wds::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wds::image {

HWY_EXPORT(undo_filters);

RowFilters::RowFilters(int width, int pixel_bytes)
    : pixel_bytes_(pixel_bytes), row_bytes_(pixel_bytes_ * width), memory_(start_of(1 + 2 * rows)) {}

bool RowFilters::undo(const std::byte* filtered, std::size_t stride, int count) {
  constexpr std::uint8_t last_filter = 4;
  std::array<std::uint8_t, rows> filters{};
  std::memcpy(&memory_[start_of(0)], row(rows - 1), row_bytes_);
  for (int i = 0; i < count; ++i, filtered += stride) {
    filters[i] = static_cast<std::uint8_t>(*filtered);
    if (filters[i] > last_filter) return false;
    std::memcpy(&memory_[start_of(1 + i)], filtered + 1, row_bytes_);
  }
  return HWY_DYNAMIC_DISPATCH(undo_filters)(&memory_[start_of(0)], start_of(1) - start_of(0), filters.data(),
                                            row_bytes_, pixel_bytes_);
}

}  // namespace wds::image
#endif
