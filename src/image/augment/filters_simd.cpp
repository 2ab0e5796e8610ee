// The operations in which a pixel depends on others: blurring, sharpening and warping.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <numeric>

#include "image/augment/operations.hpp"
#include "image/simd.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/augment/filters_simd.cpp"
#include <hwy/foreach_target.h>

#include "image/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace wds::image::HWY_NAMESPACE {
namespace {

/// Mirrors a place beyond an edge back into the picture, without repeating the edge itself.
int reflected(int place, int length) {
  if (place >= 0 && place < length) return place;
  const int period = std::max(1, 2 * length - 2);
  const int folded = std::abs(place) % period;
  return folded < length ? folded : period - folded;
}

/// The weights from the centre outwards, in units of 2^-15, as far as they matter.
std::vector<std::int16_t> gaussian(int kernel, double sigma) {
  std::vector<double> exact(kernel / 2 + 1);
  for (std::size_t i = 0; i < exact.size(); ++i)
    exact[i] = std::exp(-0.5 * std::pow(static_cast<double>(i) / sigma, 2));
  const double total = 2 * std::accumulate(exact.begin(), exact.end(), 0.0) - 1;
  std::vector<std::int16_t> weights{0};
  int centre = INT16_MAX;
  for (std::size_t i = 1; i < exact.size() && exact[i] > 0.0003; ++i)
    centre -= 2 * weights.emplace_back(static_cast<std::int16_t>(std::lround(exact[i] / total * 32768)));
  weights[0] = static_cast<std::int16_t>(centre);
  return weights;
}

/// Levels are in 64ths here, so that the two that share a weight can be added first.
void blur(const Planes& in, const Planes& out, const Operation& operation) {
  const hn::ScalableTag<std::int16_t> words;
  const hn::Rebind<std::uint8_t, decltype(words)> bytes;
  const std::vector<std::int16_t> weights = gaussian(operation.kernel, operation.amount);
  const int radius = static_cast<int>(weights.size()) - 1;
  const int width = in.width;
  const int lanes = static_cast<int>(hn::Lanes(words));
  const auto blend = [&, weight = weights.data()](auto at) HWY_ATTR {
    auto sum = hn::MulFixedPoint15(at(0), hn::Set(words, weight[0]));
    for (int k = 1; k <= radius; ++k)
      sum = sum + hn::MulFixedPoint15(at(-k) + at(k), hn::Set(words, weight[k]));
    return sum;
  };
  std::vector<std::int16_t> padded_row(width + 2 * radius + lanes);
  std::int16_t* row = padded_row.data() + radius;
  std::vector<const std::uint8_t*> padded_rows(in.height + 2 * radius);
  for (int c = 0; c < in.channels; ++c) {
    for (int y = -radius; y < in.height + radius; ++y)
      padded_rows[y + radius] = in.row(c, reflected(y, in.height));
    for (int y = 0; y < in.height; ++y) {
      const std::uint8_t** rows = &padded_rows[y + radius];
      for (int x = 0; x < width; x += lanes) {
        const auto level = [=](int k) HWY_ATTR {
          return hn::ShiftLeft<6>(hn::PromoteTo(words, hn::LoadU(bytes, rows[k] + x)));
        };
        hn::StoreU(blend(level), words, row + x);
      }
      for (int k = 1; k <= radius; ++k) {
        row[-k] = row[reflected(k, width)];
        row[width - 1 + k] = row[reflected(width - 1 - k, width)];
      }
      std::uint8_t* result = out.row(c, y);
      for (int x = 0; x < width; x += lanes) {
        const auto sum = blend([=](int k) HWY_ATTR { return hn::LoadU(words, row + x + k); });
        hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRight<6>(sum + hn::Set(words, 32))), bytes, result + x);
      }
    }
  }
}

/// Blends with a smoothed picture. The outermost pixels stay as they are.
void sharpen(const Planes& in, const Planes& out, double factor) {
  const std::size_t width = in.width;
  for (int c = 0; c < in.channels; ++c) {
    for (int y = 0; y < in.height; ++y) {
      const std::uint8_t* row = in.row(c, y);
      std::uint8_t* result = out.row(c, y);
      if (y == 0 || y == in.height - 1) {
        std::memcpy(result, row, width);
        continue;
      }
      for (std::size_t x = 1; x + 1 < width; x += float_lanes) {
        const auto three = [](const std::uint8_t* at)
                               HWY_ATTR { return load_ints(at - 1) + load_ints(at) + load_ints(at + 1); };
        const auto square = three(row + x - width) + three(row + x) + three(row + x + width);
        const Floats level = load_levels(row + x);
        const Floats smooth = hn::Round((hn::ConvertTo(FloatTag(), square) + all(4) * level) * all(1.0 / 13));
        store_levels(level + (smooth - level) * all(1 - factor), result + x);
      }
      result[0] = row[0];
      result[width - 1] = row[width - 1];
    }
  }
}

/// Where an output pixel lies in the input: `x[0] * column + x[1] * row + x[2]`, and likewise for y.
struct Affine {
  std::array<double, 3> x{1, 0, 0};
  std::array<double, 3> y{0, 1, 0};
};

Affine affine_of(const Operation& operation, const Planes& planes) {
  using Kind = Operation::Kind;
  const double amount = operation.amount;
  if (operation.kind == Kind::shear_x) return {.x = {1, amount, amount / 2}};
  if (operation.kind == Kind::shear_y) return {.y = {amount, 1, amount / 2}};
  if (operation.kind == Kind::translate_x) return {.x = {1, 0, -amount}};
  if (operation.kind == Kind::translate_y) return {.y = {0, 1, -amount}};
  const double cos = std::cos(amount * std::numbers::pi / 180);
  const double sin = std::sin(amount * std::numbers::pi / 180);
  const double x = (planes.width - 1) / 2.0;
  const double y = (planes.height - 1) / 2.0;
  return {{cos, -sin, x - cos * x + sin * y}, {sin, cos, y - sin * x - cos * y}};
}

/// All channels of a pixel in one number, so that one gather fetches them. The picture has a frame in the
/// fill colour, one pixel wide at the top and left, and two at the bottom and right.
std::vector<std::int32_t> packed(const Planes& in, const std::array<std::uint8_t, 3>& fill) {
  const std::int32_t frame = fill[0] + (fill[1] << 8U) + (fill[2] << 16U);
  const std::size_t width = in.width;
  const std::size_t step = in.channels == 3 ? in.step() : 0;
  std::vector<std::int32_t> pixels((width + 3) * (in.height + 3) + float_lanes);
  std::int32_t* out = std::fill_n(pixels.data(), width + 4, frame);
  for (int y = 0; y < in.height; ++y) {
    const std::uint8_t* row = in.row(0, y);
    for (std::size_t x = 0; x < width; x += float_lanes)
      hn::StoreU(load_ints(row + x) + hn::ShiftLeft<8>(load_ints(row + step + x)) +
                     hn::ShiftLeft<16>(load_ints(row + 2 * step + x)),
                 IntTag(), out + x);
    out = std::fill_n(out + width, 3, frame);
  }
  std::fill(out, pixels.data() + pixels.size(), frame);
  return pixels;
}

void warp(const Planes& planes, const Operation& operation) {
  const IntTag ints;
  const std::vector<std::int32_t> source = packed(planes, operation.warp.fill);
  const Affine affine = affine_of(operation, planes);
  const int width = planes.width;
  const int height = planes.height;
  const int channels = planes.channels;
  const std::size_t step = planes.step();
  const bool bilinear = operation.warp.bilinear;
  const std::int32_t* origin = source.data() + width + 4;
  const auto level = [&](auto pixels, int c)
                         HWY_ATTR { return hn::And(hn::ShiftRightSame(pixels, 8 * c), hn::Set(ints, 255)); };
  for (int row = 0; row < height; ++row) {
    std::uint8_t* out = planes.row(0, row);
    for (int column = 0; column < width; column += float_lanes) {
      const Floats columns = hn::Iota(FloatTag(), 0) + all(column);
      const auto place = [&](const std::array<double, 3>& by, int length) HWY_ATTR {
        return hn::Min(hn::Max(columns * all(by[0]) + all(by[1] * row + by[2]), all(-1)), all(length));
      };
      const Floats x = place(affine.x, width);
      const Floats y = place(affine.y, height);
      const Floats left = bilinear ? hn::Floor(x) : hn::Round(x);
      const Floats top = bilinear ? hn::Floor(y) : hn::Round(y);
      const auto index = hn::ConvertTo(ints, top) * hn::Set(ints, width + 3) + hn::ConvertTo(ints, left);
      const auto first = hn::GatherIndex(ints, origin, index);
      if (!bilinear) {
        for (int c = 0; c < channels; ++c) store_ints(level(first, c), out + c * step + column);
        continue;
      }
      const std::array others{hn::GatherIndex(ints, origin + 1, index),
                              hn::GatherIndex(ints, origin + width + 3, index),
                              hn::GatherIndex(ints, origin + width + 4, index)};
      for (int c = 0; c < channels; ++c) {
        const auto across = [&](auto from, auto to) HWY_ATTR {
          const Floats start = hn::ConvertTo(FloatTag(), level(from, c));
          return start + (hn::ConvertTo(FloatTag(), level(to, c)) - start) * (x - left);
        };
        const Floats upper = across(first, others[0]);
        store_ints(hn::NearestInt(upper + (across(others[1], others[2]) - upper) * (y - top)),
                   out + c * step + column);
      }
    }
  }
}

}  // namespace

void filter_here(Planes& planes, const Operation& operation) {
  if (operation.kind != Operation::Kind::blur && operation.kind != Operation::Kind::sharpness)
    return warp(planes, operation);
  Planes out(planes.width, planes.height, planes.channels);
  operation.kind == Operation::Kind::blur ? blur(planes, out, operation)
                                          : sharpen(planes, out, operation.amount);
  planes = std::move(out);
}

}  // namespace wds::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace wds::image {

HWY_EXPORT(filter_here);

void filter(Planes& planes, const Operation& operation) {
  HWY_DYNAMIC_DISPATCH(filter_here)(planes, operation);
}

}  // namespace wds::image
#endif
