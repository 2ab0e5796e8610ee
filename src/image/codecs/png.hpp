#pragma once

#include <string_view>

#include "image/pixels.hpp"

namespace wds::image {

/// As `png_codec.decode`, but without trying `PlainPng` first.
Array decode_with_libpng(std::string_view file, const Format& format, const Limits& limits);

}  // namespace wds::image
