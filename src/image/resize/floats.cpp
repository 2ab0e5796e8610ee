// Resizes in floating point: pictures of more than 8 bits, and those whose colours count by their alpha.

#include <algorithm>

#include "image/resize/resize.hpp"

namespace wds::image {
namespace {

/// Compilers keep these four numbers in one vector.
struct Colour {
  void add(float weight, const Colour& other) {
    for (std::size_t c = 0; c < 4; ++c) levels[c] += weight * other.levels[c];
  }

  alignas(16) std::array<float, 4> levels{};
};

constexpr float weight_unit = 0x1p-14F;

template <class Element, std::size_t Channels>
void load_colours(const std::uint8_t* row, std::vector<Colour>& colours) {
  constexpr float unit = std::is_same_v<Element, float> ? 1 : 1.0F / 255;
  const auto* in = reinterpret_cast<const Element*>(row);
  for (Colour& colour : colours) {
    const float alpha = Channels == 4 ? unit * in[Channels - 1] : 1;
    Colour own;
    for (std::size_t c = 0; c < Channels; ++c) own.levels[c] = unit * alpha * in[c];
    own.levels[3] = alpha;
    colour = own;
    in += Channels;
  }
}

void blend_across(const std::vector<Colour>& row, const Taps& across, Colour* out) {
  const std::int16_t* weight = across.weights.data();
  for (const int first : across.first) {
    const Colour* in = &row[first - across.begin];
    Colour sum;
    for (int k = 0; k < across.count; ++k) sum.add(weight_unit * static_cast<float>(*weight++), in[k]);
    *out++ = sum;
  }
}

}  // namespace

void resize_in_floats(const Pixels& source, DType dtype, int left, int top, const Taps& across,
                      const Taps& down, const RowWriter& out) {
  const std::size_t channels = source.channels / size_of(dtype);
  const auto load = dtype == DType::uint8 ? load_colours<std::uint8_t, 4>
                    : channels == 1       ? load_colours<float, 1>
                    : channels == 3       ? load_colours<float, 3>
                                          : load_colours<float, 4>;
  const std::size_t width = across.first.size();
  std::vector<Colour> row(across.end - across.begin);
  std::vector<Colour> narrow_rows(width * down.count);  // Row y has the place y modulo their count.
  const auto narrow_row = [&](int y) { return &narrow_rows[y % down.count * width]; };
  std::vector<Colour> sums(width);
  std::vector<float> levels(width * channels);
  int next = 0;
  for (std::size_t y = 0; y < down.first.size(); ++y) {
    for (next = std::max(next, down.first[y]); next < down.first[y] + down.count; ++next) {
      load(source.row(next - top) + static_cast<std::size_t>(across.begin - left) * source.channels, row);
      blend_across(row, across, narrow_row(next));
    }
    std::ranges::fill(sums, Colour());
    for (int k = 0; k < down.count; ++k) {
      const float weight = weight_unit * static_cast<float>(down.weights[y * down.count + k]);
      const Colour* in = narrow_row(down.first[y] + k);
      for (Colour& sum : sums) sum.add(weight, *in++);
    }
    float* level = levels.data();
    for (const Colour& sum : sums) {
      const float alpha = sum.levels[3];
      const float factor = channels < 4 ? 1 : alpha > 0 ? 1 / alpha : 0;
      for (std::size_t c = 0; c < channels; ++c) *level++ = c == 3 ? alpha : factor * sum.levels[c];
    }
    out.write(static_cast<int>(y), levels.data(), static_cast<int>(width));
  }
}

}  // namespace wds::image
