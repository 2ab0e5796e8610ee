#include "image/resize/view.hpp"

#include <algorithm>
#include <cmath>

#include "image/augment/operations.hpp"

namespace wds::image {
namespace {

/// The source pixel under the centre of an output pixel.
int nearest_in(const Span& span, int output, int outputs) {
  return std::clamp(static_cast<int>(span.start + (output + 0.5) * span.length / outputs), span.low,
                    span.high - 1);
}

}  // namespace

ViewTaps::ViewTaps(const View& view, Interpolation interpolation, int reduction)
    : across(make_taps(view.across, view.size.width, interpolation, reduction)),
      down(make_taps(view.down, view.size.height, interpolation, reduction)) {
  if (view.mirrored) across.mirror();
}

View Crop::draw(Size picture, Random& random) const {
  View view = choose(picture, random);
  view.operations = draw_operations(options.augment, view.size, random);
  return view;
}

View view_in_other(View view, Size picture, Size other) {
  const auto scale = [](Span& span, int from, int to) {
    const double factor = static_cast<double>(to) / from;
    span = {span.start * factor, span.length * factor, std::min(to - 1, static_cast<int>(span.low * factor)),
            std::min(to, static_cast<int>(std::ceil(span.high * factor)))};
  };
  scale(view.across, picture.width, other.width);
  scale(view.down, picture.height, other.height);
  return view;
}

View SharedDraw::view_for(Size picture) {
  if (!first_) return first_.emplace(crop_.draw(picture, random_), picture).first;
  if (crop_.draws_box) return view_in_other(first_->first, first_->second, picture);
  Random again = before_;
  return crop_.draw(picture, again);
}

void write_view(const View& view, const ResizeOptions& options, const Array& target,
                const std::function<void(const RowWriter&)>& resize_into) {
  if (view.operations.empty()) return resize_into(RowWriter(target, options.format, options.normalize));
  Planes planes(view.size.width, view.size.height, options.format.channels);
  resize_into(RowWriter(planes));
  finish(planes, view.operations, options, target);
}

Size size_of_picture(const Array& picture) {
  return {static_cast<int>(picture.shape()[1]), static_cast<int>(picture.shape()[0])};
}

void resize_view(const Array& picture, const View& view, const ResizeOptions& options, const Array& target) {
  const ViewTaps taps(view, options.interpolation, 1);
  write_view(view, options, target, [&](const RowWriter& writer) {
    picture.dtype() == DType::uint8
        ? resize(pixels_in(picture), 0, 0, taps.across, taps.down, writer)
        : resize_in_floats(pixels_in(picture), DType::float32, 0, 0, taps.across, taps.down, writer);
  });
}

Array pick_view(const Array& picture, const View& view, const std::function<Array(DType, Shape)>& allocate) {
  const auto [width, height] = view.size;
  Shape shape = picture.shape();
  shape[0] = height;
  shape[1] = width;
  Array target = allocate(picture.dtype(), shape);
  const Pixels source = pixels_in(picture);
  std::vector<std::size_t> columns(width);
  for (int x = 0; x < width; ++x)
    columns[view.mirrored ? width - 1 - x : x] =
        static_cast<std::size_t>(nearest_in(view.across, x, width)) * source.channels;
  std::uint8_t* out = pixels_in(target).row(0);
  for (int y = 0; y < height; ++y) {
    const std::uint8_t* row = source.row(nearest_in(view.down, y, height));
    for (const std::size_t column : columns) out = std::copy_n(row + column, source.channels, out);
  }
  return target;
}

Array box_of(const View& view, Size picture) {
  const std::array<double, box_numbers> numbers{
      view.across.start,   view.down.start,      view.across.length,       view.down.length,
      1.0 * picture.width, 1.0 * picture.height, view.mirrored ? 1.0 : 0.0};
  return Array::of(std::vector<float>(numbers.begin(), numbers.end()));
}

Decoder required_decoder(std::string name, std::string_view field, Decoder::Function function) {
  Decoder made = decoder(field, {});
  made.name = std::move(name);
  made.decode = std::move(function);
  made.required = true;
  return made;
}

}  // namespace wds::image
