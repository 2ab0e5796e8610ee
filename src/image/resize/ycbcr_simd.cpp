// Blending is quick only across rows, where a vector holds neighbours that share their weights. So a strip of
// rows is blended, transposed, blended again and transposed back.

#include <algorithm>

#include "image/resize/ycbcr.hpp"
#include "image/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/resize/ycbcr_simd.cpp"
#include <hwy/foreach_target.h>

#include "image/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace wds::image::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR
namespace {

using RowTag = hn::CappedTag<std::int16_t, 32>;
using StripTag = hn::CappedTag<std::int16_t, 16>;
using Column = hn::Vec<StripTag>;
constexpr std::size_t strip_height = hn::MaxLanes(StripTag());

std::size_t padded(std::size_t count) { return (count + 31) / 32 * 32; }

/// Eight values from a row of a strip, and in a strip of 16 also those eight rows below.
template <class Tag>
HWY_INLINE Column load_eights(Tag tag, const std::int16_t* values, std::size_t stride) {
  if constexpr (hn::MaxLanes(Tag()) == 8) {
    return hn::LoadU(tag, values);
  } else {
    return hn::Combine(tag, hn::LoadU(hn::Half<Tag>(), values + 8 * stride),
                       hn::LoadU(hn::Half<Tag>(), values));
  }
}

template <class Tag>
HWY_INLINE void store_eights(Tag tag, hn::Vec<Tag> eights, std::int16_t* values, std::size_t stride) {
  if constexpr (hn::MaxLanes(Tag()) == 8) {
    hn::StoreU(eights, tag, values);
  } else {
    const hn::Half<Tag> half;
    hn::StoreU(hn::LowerHalf(half, eights), half, values);
    hn::StoreU(hn::UpperHalf(half, eights), half, values + 8 * stride);
  }
}

/// Resizes one component. Levels are in 64ths after the first blend, and in 32nds after the second.
class StripResizer {
 public:
  StripResizer(const Plane& plane, const Taps& across, const Taps& down)
      : plane_(plane),
        across_(across),
        down_(down),
        source_width_(padded(across.end - across.begin)),
        width_(padded(across.first.size())),
        starts_(width_),
        weights_(width_ * across.count),
        memory_(Bytes::allocate_aligned((2 * source_width_ + width_) * strip_height * sizeof(std::int16_t))),
        rows_(reinterpret_cast<std::int16_t*>(memory_.data())),
        columns_(rows_ + source_width_ * strip_height),
        results_(columns_ + source_width_ * strip_height) {
    for (std::size_t x = 0; x < across.first.size(); ++x)
      starts_[x] = (across.first[x] - across.begin) * strip_height;
    // A 32-bit number is spread over a vector by the load itself.
    for (std::size_t i = 0; i < across.weights.size(); ++i)
      weights_[i] = static_cast<std::uint16_t>(across.weights[i]) * 0x10001U;
  }

  void resize_strip(std::size_t top) {
    with_count(down_.count, [&](auto count) HWY_ATTR { blend_rows(top, count); });
    for (std::size_t x = 0; x < static_cast<std::size_t>(across_.end - across_.begin); x += 8) {
      std::array<Column, 8> v{};
#pragma GCC unroll 8
      for (std::size_t i = 0; i < 8; ++i)
        v[i] = load_eights(StripTag(), rows_ + i * source_width_ + x, source_width_);
      transpose(StripTag(), v);
#pragma GCC unroll 8
      for (std::size_t i = 0; i < 8; ++i) hn::Store(v[i], StripTag(), columns_ + (x + i) * strip_height);
    }
    with_count(across_.count, [&](auto count) HWY_ATTR { blend_columns(count); });
  }

  const std::int16_t* row(std::size_t in_strip) const { return results_ + in_strip * width_; }

 private:
  /// Passes the usual counts as constants, so that their loops unroll.
  template <class Use>
  static void with_count(std::size_t count, Use use) {
    if (count == 2) return use(std::integral_constant<std::size_t, 2>());
    if (count == 3) return use(std::integral_constant<std::size_t, 3>());
    if (count == 4) return use(std::integral_constant<std::size_t, 4>());
    use(count);
  }

  template <class Count>
  void blend_rows(std::size_t top, Count given) {
    const std::size_t count = given;  // GCC 14 unrolls no loop whose condition has a conversion.
    const RowTag words;
    const hn::Rebind<std::uint8_t, RowTag> bytes;
    const std::size_t stride = plane_.stride;
    const std::size_t width = source_width_;
    for (std::size_t i = 0; i < strip_height; ++i) {
      const std::size_t y = std::min(top + i, down_.first.size() - 1);
      const std::uint8_t* in =
          plane_.samples + (down_.first[y] - plane_.top) * stride + (across_.begin - plane_.left);
      const std::int16_t* HWY_RESTRICT weights = &down_.weights[y * count];
      std::int16_t* HWY_RESTRICT out = rows_ + i * width;
      for (std::size_t x = 0; x < width; x += hn::Lanes(words)) {
        const auto level = [&](std::size_t k) HWY_ATTR {
          return hn::ShiftLeft<7>(hn::PromoteTo(words, hn::LoadU(bytes, in + k * stride + x)));
        };
        const auto weight = [&](std::size_t k) HWY_ATTR { return hn::Set(words, weights[k]); };
        hn::Store(weighted_sum(words, count, level, weight), words, out + x);
      }
    }
  }

  template <class Count>
  void blend_columns(Count given) {
    const std::size_t count = given;
    const StripTag strip;
    const hn::Repartition<std::uint32_t, StripTag> doubled;
    const std::uint32_t* weight = weights_.data();
    const std::size_t* start = starts_.data();
    const std::int16_t* columns = columns_;
    const std::size_t width = width_;
    for (std::int16_t *out = results_, *end = out + across_.first.size(); out < end; out += 8) {
      std::array<Column, 8> v{};
#pragma GCC unroll 8
      for (Column& sum : v) {
        const std::int16_t* in = columns + *start++;
        sum = weighted_sum(
            strip, count, [&](std::size_t k) HWY_ATTR { return hn::Load(strip, in + k * strip_height); },
            [&](std::size_t k) HWY_ATTR { return hn::BitCast(strip, hn::Set(doubled, weight[k])); });
        weight += count;
      }
      transpose(strip, v);
#pragma GCC unroll 8
      for (std::size_t i = 0; i < 8; ++i) store_eights(strip, v[i], out + i * width, width);
    }
  }

  const Plane& plane_;
  const Taps& across_;
  const Taps& down_;
  std::size_t source_width_;
  std::size_t width_;
  std::vector<std::size_t> starts_;
  std::vector<std::uint32_t> weights_;
  Bytes memory_;
  std::int16_t* rows_;
  std::int16_t* columns_;
  std::int16_t* results_;
};

/// JFIF's formula from Y, Cb and Cr. It writes whole vectors, so it must go from the top row down.
void write_row(const std::vector<StripResizer>& components, std::size_t in_strip, bool has_studio_range,
               const Planes& out, int y) {
  const RowTag words;
  const hn::Rebind<std::uint8_t, RowTag> bytes;
  const std::array rows{out.row(0, y), out.row(out.channels / 2, y), out.row(out.channels - 1, y)};
  const std::array in{components.front().row(in_strip), components[components.size() / 2].row(in_strip),
                      components.back().row(in_strip)};
  const bool is_grey = components.size() == 1;
  const auto times = [&](auto values, double factor) HWY_ATTR {
    return hn::MulFixedPoint15(values, hn::Set(words, static_cast<std::int16_t>(factor * 32768)));
  };
  const auto centre = hn::Set(words, 128 * 32);
  for (std::size_t x = 0, width = out.width; x < width; x += hn::Lanes(words)) {
    auto luma = hn::Load(words, in[0] + x);
    auto blue = is_grey ? hn::Zero(words) : hn::Load(words, in[1] + x) - centre;
    auto red = is_grey ? hn::Zero(words) : hn::Load(words, in[2] + x) - centre;
    if (has_studio_range) {
      luma = luma - hn::Set(words, 16 * 32);
      luma = luma + times(luma, 255.0 / 219 - 1);
      blue = blue + times(blue, 255.0 / 224 - 1);
      red = red + times(red, 255.0 / 224 - 1);
    }
    luma = luma + hn::Set(words, 16);  // This rounds the levels.
    const auto store = [&](auto levels, std::uint8_t* row) HWY_ATTR {
      hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<5>(levels)), bytes, row + x);
    };
    store(luma + red + times(red, 0.402), rows[0]);
    store(luma - times(blue, 0.344136) - times(red, 0.714136), rows[1]);
    store(luma + blue + times(blue, 0.772), rows[2]);
  }
}

}  // namespace
#endif

/// Returns false if the processor has no vectors.
bool resize_components([[maybe_unused]] const YCbCr& region,
                       [[maybe_unused]] std::span<const std::array<const Taps*, 2>> taps,
                       [[maybe_unused]] const Planes& out) {
#if HWY_TARGET != HWY_SCALAR
  std::vector<StripResizer> components;
  components.reserve(taps.size());
  for (std::size_t i = 0; i < taps.size(); ++i)
    components.emplace_back(region.planes[i], *taps[i][0], *taps[i][1]);
  for (int y = 0; y < out.height; ++y) {
    if (y % strip_height == 0) {
      for (StripResizer& component : components) component.resize_strip(y);
    }
    write_row(components, y % strip_height, region.has_studio_range, out, y);
  }
#endif
  return HWY_TARGET != HWY_SCALAR;
}

}  // namespace wds::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wds::image {

HWY_EXPORT(resize_components);

std::optional<Planes> resize(const YCbCr& region, const Taps& across, const Taps& down, int channels) {
  Planes out(static_cast<int>(across.first.size()), static_cast<int>(down.first.size()), channels);
  std::optional<Taps> half_across;
  std::optional<Taps> half_down;
  if (region.subsampling.width == 2) half_across = across.for_half_resolution(region.size.width);
  if (region.subsampling.height == 2) half_down = down.for_half_resolution(region.size.height);
  const std::array<const Taps*, 2> colour{half_across ? &*half_across : &across,
                                          half_down ? &*half_down : &down};
  const std::array<std::array<const Taps*, 2>, 3> taps{{{&across, &down}, colour, colour}};
  const std::size_t components = channels == 1 ? 1 : region.planes.size();
  if (!HWY_DYNAMIC_DISPATCH(resize_components)(region, {taps.data(), components}, out)) return std::nullopt;
  return out;
}

}  // namespace wds::image
#endif
