#include "image/pixels.hpp"

#include <cstring>

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds::image {

Pixels::Pixels(int columns, int rows, int channel_count, const Bytes& memory)
    : width(columns), height(rows), channels(channel_count) {
  const std::size_t size = stride() * static_cast<std::size_t>(height);
  bytes = memory.size() >= size ? memory.slice(0, size) : Bytes::allocate_aligned(size);
}

void check_size(std::uint64_t width, std::uint64_t height, const Limits& limits) {
  constexpr std::uint64_t longest_side = 1U << 24U;
  if (width == 0 || height == 0) throw DataError("the image has no pixels; replace it");
  if (width > longest_side || height > longest_side || width * height > limits.pixels) {
    throw DataError(cat("an image of ", width, " x ", height, " is past the limit of ", limits.pixels,
                        " pixels; raise limits.pixels"));
  }
}

// Not cv::cvtColor, which would start OpenCV's threads beside ours.
Pixels with_channels(Pixels pixels, int channels) {
  if (pixels.channels == channels) return pixels;
  Pixels converted(pixels.width, pixels.height, channels);
  const std::uint8_t* in = pixels.row(0);
  const int step = pixels.channels == 1 ? 0 : 1;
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
    if (channels == 4) out[3] = 255;
  }
  return converted;
}

RowWriter::RowWriter(Array target, const Format& format, const std::optional<Normalization>& normalize)
    : target_(std::move(target)), format_(format) {
  const Normalization scaling = normalize.value_or(Normalization());
  for (int c = 0; format.floating && c < format.channels; ++c) {
    for (int level = 0; level < 256; ++level) {
      levels_[c][level] = (static_cast<float>(level) / 255 - scaling.mean[c]) / scaling.deviation[c];
    }
  }
}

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

}  // namespace wds::image
