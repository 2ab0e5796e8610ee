#pragma once

#include "wds/core/array.hpp"

namespace wds::image {

/// An RGB picture of uint8, resized so that its longer side is `size`.
Array fitted(const Array& picture, int size);

}  // namespace wds::image
