#include "image/thumbnail.hpp"

#include "image/resize/resize.hpp"

namespace wds::image {

Array fitted(const Array& picture, int size) {
  const Pixels pixels(static_cast<int>(picture.shape()[1]), static_cast<int>(picture.shape()[0]), 3,
                      picture.bytes());
  const auto shrunk = [&](int side) {
    return std::max(1, static_cast<int>(std::int64_t{side} * size / std::max(pixels.width, pixels.height)));
  };
  const auto taps = [&](int side) {
    return make_taps({0, static_cast<double>(side), 0, side}, shrunk(side), Interpolation::bilinear, 1);
  };
  const RowWriter writer({DType::uint8, {shrunk(pixels.height), shrunk(pixels.width), 3}}, rgb8, {});
  resize(pixels, 0, 0, taps(pixels.width), taps(pixels.height), writer);
  return writer.array();
}

}  // namespace wds::image
