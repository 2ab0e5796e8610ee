#pragma once

#include <cmath>

#include "support/testing.hpp"
#include "wds/image.hpp"

namespace test {

/// Smooth waves, different in each channel, with some noise.
inline Array picture(int width, int height, int channels = 3) {
  Array array(DType::uint8, {height, width, channels});
  Random random(1);
  std::uint8_t* out = array.values<std::uint8_t>().data();
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      for (int c = 0; c < channels; ++c)
        *out++ = static_cast<std::uint8_t>(70 + 40 * c + 50 * std::sin(x / (9.0 + c) + y / 13.0) +
                                           random.uniform(0, 10));
    }
  }
  return array;
}

inline Bytes picture_file(const std::string& format, const Array& array) {
  return encode({format, array}, image::encoders(95));
}

/// In decibels; 100 for equal pictures.
inline double psnr(const Array& a, const Array& b) {
  REQUIRE(a.describe() == b.describe());
  const auto first = a.values<std::uint8_t>();
  const auto second = b.values<std::uint8_t>();
  double squares = 0;
  for (std::size_t i = 0; i < first.size(); ++i) squares += (first[i] - second[i]) * (first[i] - second[i]);
  return squares == 0 ? 100 : 10 * std::log10(255.0 * 255 * static_cast<double>(first.size()) / squares);
}

/// A shard of `count` pictures of several sizes, with labels from 0 to 2.
inline std::string picture_shard(const TempFolder& folder, const std::string& name, int count) {
  TarWriter writer(folder / name, {.encoders = image::encoders(90)});
  for (int i = 0; i < count; ++i)
    writer.write({.key = cat(name.substr(0, name.find('.')), "-", i),
                  .fields = {{"jpg", picture(40 + i % 7 * 9, 50 + i % 3 * 8)}, {"cls", i % 3}}});
  return writer.close().url;
}

}  // namespace test
