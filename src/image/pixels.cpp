#include "image/pixels.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds::image {

Pixels::Pixels(int columns, int rows, int channel_count, const Bytes& memory)
    : width(columns), height(rows), channels(channel_count) {
  const std::size_t size = stride() * static_cast<std::size_t>(height);
  bytes = memory.size() >= size ? memory.slice(0, size) : Bytes::allocate_aligned(size);
}

Pixels pixels_in(const Array& picture) {
  const Shape& shape = picture.shape();
  const auto bytes = static_cast<int>(size_of(picture.dtype()) * (shape.size() > 2 ? shape[2] : 1));
  return {static_cast<int>(shape[1]), static_cast<int>(shape[0]), bytes, picture.bytes()};
}

Array array_of(const Pixels& pixels, DType dtype) {
  Shape shape{pixels.height, pixels.width, pixels.channels / static_cast<int>(size_of(dtype))};
  if (shape[2] == 1) shape.pop_back();
  return {dtype, shape, pixels.bytes};
}

Pixels turned(const Pixels& pixels, int orientation) {
  if (orientation == 1) return pixels;
  const bool transposed = orientation >= 5;
  const bool mirror_x = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool mirror_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Pixels result(transposed ? pixels.height : pixels.width, transposed ? pixels.width : pixels.height,
                pixels.channels);
  std::uint8_t* out = result.row(0);
  for (int y = 0; y < result.height; ++y) {
    for (int x = 0; x < result.width; ++x) {
      const int column = transposed ? y : x;
      const int row = transposed ? x : y;
      const std::ptrdiff_t from = mirror_x ? pixels.width - 1 - column : column;
      out = std::copy_n(pixels.row(mirror_y ? pixels.height - 1 - row : row) + from * pixels.channels,
                        pixels.channels, out);
    }
  }
  return result;
}

Size checked_pixels(std::uint64_t width, std::uint64_t height, const Limits& limits) {
  constexpr std::uint64_t longest_side = 1U << 24U;
  if (width == 0 || height == 0) throw DataError("the image has no pixels; replace it");
  if (width > longest_side || height > longest_side || width * height > limits.pixels) {
    throw DataError(cat("an image of ", width, " x ", height, " is past the limit of ", limits.pixels,
                        " pixels; raise limits.pixels"));
  }
  return {static_cast<int>(width), static_cast<int>(height)};
}

// Not cv::cvtColor, which would start OpenCV's threads beside ours.
Pixels with_channels(Pixels pixels, int channels) {
  if (pixels.channels == channels) return pixels;
  Pixels converted(pixels.width, pixels.height, channels);
  const std::uint8_t* in = pixels.row(0);
  const int step = pixels.channels < 3 ? 0 : 1;
  for (std::uint8_t* out = converted.row(0); out != converted.row(pixels.height);
       out += channels, in += pixels.channels) {
    const std::uint8_t red = in[0];
    const std::uint8_t green = in[step];
    const std::uint8_t blue = in[step + step];
    if (channels == 1) {
      out[0] = static_cast<std::uint8_t>((red * 19595U + green * 38470U + blue * 7471U + 32768U) >> 16U);
      continue;
    }
    out[0] = red;
    out[1] = green;
    out[2] = blue;
    if (channels == 4) out[3] = pixels.channels == 2 ? in[1] : 255;
  }
  return converted;
}

Pixels looked_up(const Pixels& indices, const Palette& palette, int channels) {
  Pixels colours(indices.width, indices.height, channels);
  std::uint8_t* out = colours.row(0);
  for (const std::uint8_t index : std::span(indices.row(0), indices.bytes.size())) {
    for (int c = 0; c < channels; ++c) *out++ = palette[index][c];
  }
  return colours;
}

RowWriter::RowWriter(Array target, const Format& format, const std::optional<Normalization>& normalize)
    : target_(std::move(target)), format_(format), scaling_(normalize.value_or(Normalization())) {
  for (int c = 0; format.floating && c < format.channels; ++c) {
    for (int level = 0; level < 256; ++level) {
      levels_[c][level] = (static_cast<float>(level) / 255 - scaling_.mean[c]) / scaling_.deviation[c];
    }
  }
}

RowWriter::RowWriter(const Planes& planes)
    : RowWriter({DType::uint8, {planes.channels, static_cast<std::int64_t>(planes.step())}, planes.bytes},
                {.channels = planes.channels, .channels_first = true}, {}) {}

Shape RowWriter::shape(const Format& format, int width, int height) {
  if (format.channels == 1) return {height, width};
  return format.channels_first ? Shape{format.channels, height, width}
                               : Shape{height, width, format.channels};
}

void RowWriter::write(int y, const std::uint8_t* row, int width) const {
  const auto channels = static_cast<std::size_t>(format_.channels);
  const auto columns = static_cast<std::size_t>(width);
  const std::size_t first_pixel = static_cast<std::size_t>(y) * columns;
  if (!format_.floating && !format_.channels_first) {
    std::memcpy(target_.bytes().data() + first_pixel * channels, row, columns * channels);
    return;
  }
  const std::size_t step = format_.channels_first ? 1 : channels;
  for (std::size_t c = 0; c < channels; ++c) {
    const std::size_t start =
        first_pixel * step + (format_.channels_first ? c * target_.size() / channels : c);
    if (format_.floating) {
      float* out = target_.values<float>().data() + start;
      for (std::size_t x = 0; x < columns; ++x) out[x * step] = levels_[c][row[x * channels + c]];
    } else {
      std::uint8_t* out = target_.values<std::uint8_t>().data() + start;
      for (std::size_t x = 0; x < columns; ++x) out[x] = row[x * channels + c];
    }
  }
}

void RowWriter::write(int y, const float* row, int width) const {
  const auto channels = static_cast<std::size_t>(format_.channels);
  if (!format_.floating) {
    std::vector<std::uint8_t> levels(width * channels);
    std::transform(row, row + levels.size(), levels.begin(),
                   [](float value) { return std::lrint(255 * std::clamp(value, 0.0F, 1.0F)); });
    return write(y, levels.data(), width);
  }
  const std::size_t step = format_.channels_first ? 1 : channels;
  for (std::size_t c = 0; c < channels; ++c) {
    float* out = target_.values<float>().data() + static_cast<std::size_t>(y) * width * step +
                 (format_.channels_first ? c * target_.size() / channels : c);
    for (std::size_t x = 0; x < static_cast<std::size_t>(width); ++x)
      out[x * step] =
          (std::clamp(row[x * channels + c], 0.0F, 1.0F) - scaling_.mean[c]) / scaling_.deviation[c];
  }
}

void RowWriter::write_all(const Array& picture) const {
  const Pixels pixels = pixels_in(picture);
  for (int y = 0; y < pixels.height; ++y) {
    picture.dtype() == DType::uint8 ? write(y, pixels.row(y), pixels.width)
                                    : write(y, reinterpret_cast<const float*>(pixels.row(y)), pixels.width);
  }
}

}  // namespace wds::image
