// Changes of colour. They compute in floats and round as torchvision does for uint8.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "image/augment/operations.hpp"
#include "image/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/augment/colours_simd.cpp"
#include <hwy/foreach_target.h>

#include "image/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace wds::image::HWY_NAMESPACE {
namespace {

using Colour = std::array<Floats, 3>;
using ByteTag = hn::ScalableTag<std::uint8_t>;

template <class Change>
void each_level(const Planes& planes, int channel, Change change) {
  for (std::uint8_t *at = planes.row(channel), *end = at + planes.area(); at < end; at += float_lanes)
    store_levels(change(load_levels(at)), at);
}

template <class Change>
void each_byte(const Planes& planes, Change change) {
  for (std::uint8_t *at = planes.row(0), *end = planes.row(planes.channels); at < end;
       at += hn::Lanes(ByteTag()))
    hn::Store(change(hn::Load(ByteTag(), at)), ByteTag(), at);
}

/// A grey picture is left as it is.
template <class Change>
void each_colour(const Planes& planes, Change change) {
  const std::size_t step = planes.step();
  for (std::uint8_t *at = planes.row(0), *end = at + planes.area(); planes.channels == 3 && at < end;
       at += float_lanes) {
    const Colour changed =
        change(Colour{load_levels(at), load_levels(at + step), load_levels(at + 2 * step)});
    store_levels(changed[0], at);
    store_levels(changed[1], at + step);
    store_levels(changed[2], at + 2 * step);
  }
}

HWY_INLINE Floats grey_of(const Colour& colour) {
  return hn::Floor(colour[0] * all(0.2989) + colour[1] * all(0.587) + colour[2] * all(0.114));
}

double mean_grey(const Planes& planes) {
  const std::size_t step = planes.step();
  const std::size_t area = planes.area();
  for (int c = 0; c < planes.channels; ++c) std::memset(planes.row(c) + area, 0, Planes::spare);
  double total = 0;
  constexpr std::size_t run = 1U << 16U;  // A float holds the sum of so many levels exactly.
  for (std::size_t start = 0; start < area; start += run) {
    Floats sum = all(0);
    for (const std::uint8_t *at = planes.row(0) + start, *end = at + std::min(run, area - start); at < end;
         at += float_lanes)
      sum = sum + (planes.channels == 1
                       ? load_levels(at)
                       : grey_of({load_levels(at), load_levels(at + step), load_levels(at + 2 * step)}));
    total += hn::GetLane(hn::SumOfLanes(FloatTag(), sum));
  }
  return total / static_cast<double>(area);
}

/// Turns the hue, which runs from 0 to 6 here. The highest and the lowest of the three levels stay.
HWY_INLINE Colour turned_by(const Colour& colour, double share) {
  const Floats red = colour[0];
  const Floats green = colour[1];
  const Floats blue = colour[2];
  const Floats high = hn::Max(red, hn::Max(green, blue));
  const Floats range = high - hn::Min(red, hn::Min(green, blue));
  const Floats sixths = hn::IfThenElse(
      high == red, green - blue,
      hn::IfThenElse(high == green, blue - red + all(2) * range, red - green + all(4) * range));
  const Floats hue = sixths / hn::Max(range, all(1)) + all(6 * share);
  const auto level = [&](double own_hue) HWY_ATTR {
    const Floats gap = hue - all(own_hue);
    const Floats distance = hn::Abs(gap - all(6) * hn::Round(gap * all(1.0 / 6)));
    const Floats lack = hn::Min(hn::Max(distance - all(1), all(0)), all(1));
    return (high - range * lack) * all(255.999 / 255);
  };
  return {level(0), level(2), level(4)};
}

void stretch(const Planes& planes, int channel) {
  std::uint8_t* levels = planes.row(channel);
  std::memset(levels + planes.area(), levels[0], Planes::spare);
  auto lows = hn::Load(ByteTag(), levels);
  auto highs = lows;
  for (std::size_t i = 0; i < planes.area(); i += hn::Lanes(ByteTag())) {
    lows = hn::Min(lows, hn::Load(ByteTag(), levels + i));
    highs = hn::Max(highs, hn::Load(ByteTag(), levels + i));
  }
  std::array<std::uint8_t, 2 * hn::MaxLanes(ByteTag())> extremes{};
  hn::StoreU(lows, ByteTag(), extremes.data());
  hn::StoreU(highs, ByteTag(), &extremes[extremes.size() / 2]);
  const double low = std::ranges::min(extremes);
  const float unit = static_cast<float>(std::ranges::max(extremes) - low) * (1 / 255.0F);
  if (unit > 0)
    each_level(planes, channel, [=](Floats level) HWY_ATTR { return (level - all(low)) / all(unit); });
}

void equalize(const Planes& planes, int channel) {
  const std::span levels(planes.row(channel), planes.area());
  // Neighbours are often equal, and one counter would wait for itself.
  std::array<std::array<std::uint32_t, 256>, 2> halves{};
  for (std::size_t i = 0; i < levels.size(); ++i) ++halves[i % 2][levels[i]];
  std::array<std::uint64_t, 256> counts{};
  std::ranges::transform(halves[0], halves[1], counts.begin(), std::plus());
  const std::uint64_t brightest =
      *std::find_if(counts.rbegin(), counts.rend(), [](auto count) { return count > 0; });
  const std::uint64_t step = (levels.size() - brightest) / 255;
  if (step == 0) return;
  std::exclusive_scan(counts.begin(), counts.end(), counts.begin(), step / 2);
  std::array<std::int32_t, 256> table{};
  std::ranges::transform(counts, table.begin(), [&](std::uint64_t darker) { return darker / step; });
  for (std::size_t i = 0; i < levels.size(); i += float_lanes)
    store_ints(hn::GatherIndex(IntTag(), table.data(), load_ints(&levels[i])), &levels[i]);
}

}  // namespace

void change_colours_here(const Planes& planes, const Operation& operation) {
  using Kind = Operation::Kind;
  const Kind kind = operation.kind;
  const double amount = operation.amount;
  if (kind == Kind::brightness || kind == Kind::contrast) {
    const double offset = kind == Kind::contrast ? mean_grey(planes) * (1 - amount) : 0;
    for (int c = 0; c < planes.channels; ++c)
      each_level(planes, c, [=](Floats level) HWY_ATTR { return level * all(amount) + all(offset); });
  } else if (kind == Kind::saturation || kind == Kind::grayscale) {
    each_colour(planes, [kept = kind == Kind::saturation ? amount : 0](const Colour& colour) HWY_ATTR {
      const Floats grey = grey_of(colour) * all(1 - kept);
      return Colour{colour[0] * all(kept) + grey, colour[1] * all(kept) + grey, colour[2] * all(kept) + grey};
    });
  } else if (kind == Kind::hue) {
    each_colour(planes, [=](const Colour& colour) HWY_ATTR { return turned_by(colour, amount); });
  } else if (kind == Kind::solarize && amount <= 255) {
    const auto threshold = hn::Set(ByteTag(), static_cast<std::uint8_t>(std::ceil(amount)));
    each_byte(planes, [=](auto level) HWY_ATTR {
      return hn::IfThenElse(hn::Max(level, threshold) == level, hn::Not(level), level);
    });
  } else if (kind == Kind::posterize) {
    const auto mask = hn::Set(ByteTag(), static_cast<std::uint8_t>(0xff00U >> static_cast<unsigned>(amount)));
    each_byte(planes, [=](auto level) HWY_ATTR { return hn::And(level, mask); });
  } else if (kind == Kind::autocontrast || kind == Kind::equalize) {
    for (int c = 0; c < planes.channels; ++c) (kind == Kind::equalize ? equalize : stretch)(planes, c);
  }
}

}  // namespace wds::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wds::image {

HWY_EXPORT(change_colours_here);

void change_colours(Planes& planes, const Operation& operation) {
  HWY_DYNAMIC_DISPATCH(change_colours_here)(planes, operation);
}

}  // namespace wds::image
#endif
