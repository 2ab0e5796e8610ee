#pragma once

#include <functional>

#include "image/codecs/libjpeg.hpp"
#include "image/pixels.hpp"

namespace wds::image {

using WriteMarkers = std::function<void(jpeg_compress_struct&)>;

struct JpegSettings {
  int quality;
  unsigned restart_interval = 0;
  bool has_own_codes =
      false;  ///< Huffman codes that suit the picture make it smaller, but take a second pass.
  WriteMarkers write_markers{};
};

/// Gives no bytes if the picture is too large for the format.
Bytes encode_jpeg(const Pixels& pixels, const JpegSettings& settings);

}  // namespace wds::image
