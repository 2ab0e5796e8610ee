#pragma once

#include <string_view>

namespace wds::image {

/// From 1 to 8. It is looked for wherever Pillow does: before and after the pixels, and in texts.
int png_orientation(std::string_view file);

}  // namespace wds::image
