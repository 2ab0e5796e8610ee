#include <cstring>

#include "image/planes.hpp"
#include "image/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/planes_simd.cpp"
#include <hwy/foreach_target.h>

#include "image/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace wds::image::HWY_NAMESPACE {
namespace {

/// Writes `load(channel, pixel)` for all pixels. The last vector goes through a copy, since the next row of
/// the batch follows directly.
template <class Tag, class Load>
void write_all(Tag tag, const Planes& planes, bool channels_first, hn::TFromD<Tag>* out, Load load) {
  const std::size_t area = planes.area();
  const std::size_t whole = area / hn::Lanes(tag) * hn::Lanes(tag);
  std::array<hn::TFromD<Tag>, 3 * hn::MaxLanes(Tag())> rest{};
  if (channels_first || planes.channels == 1) {
    for (int c = 0; c < planes.channels; ++c, out += area) {
      for (std::size_t i = 0; i < whole; i += hn::Lanes(tag)) hn::StoreU(load(c, i), tag, out + i);
      hn::StoreU(load(c, whole), tag, rest.data());
      std::memcpy(out + whole, rest.data(), (area - whole) * sizeof rest[0]);
    }
    return;
  }
  for (std::size_t i = 0; i <= whole; i += hn::Lanes(tag))
    hn::StoreInterleaved3(load(0, i), load(1, i), load(2, i), tag, i < whole ? out + 3 * i : rest.data());
  std::memcpy(out + 3 * whole, rest.data(), 3 * (area - whole) * sizeof rest[0]);
}

}  // namespace

void write_levels(const Planes& planes, const Layout& layout, std::byte* target) {
  const std::uint8_t* in = planes.row(0);
  const std::size_t step = planes.step();
  if (layout.floating) {
    write_all(FloatTag(), planes, layout.channels_first, reinterpret_cast<float*>(target),
              [=](int c, std::size_t i) HWY_ATTR {
                return (load_levels(in + c * step + i) - all(layout.zero[c])) / all(layout.unit[c]);
              });
    return;
  }
  const hn::ScalableTag<std::uint8_t> bytes;
  write_all(bytes, planes, layout.channels_first, reinterpret_cast<std::uint8_t*>(target),
            [=](int c, std::size_t i) HWY_ATTR { return hn::LoadU(bytes, in + c * step + i); });
}

}  // namespace wds::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wds::image {

HWY_EXPORT(write_levels);

void write_planes(const Planes& planes, const Layout& layout, std::byte* target) {
  HWY_DYNAMIC_DISPATCH(write_levels)(planes, layout, target);
}

}  // namespace wds::image
#endif
