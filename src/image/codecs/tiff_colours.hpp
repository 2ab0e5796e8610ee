#pragma once

#include "image/pixels.hpp"

namespace wds::image {

/// What the numbers of a TIFF mean.
struct TiffColours {
  enum class Model { grey, white_is_zero, palette, true_colour, inks, lab };
  enum class Alpha { none, plain, premultiplied };

  /// Turns the stored numbers into what `Codec::decode` gives. Throws `DataError` if they are no picture.
  Array picture_of(const Array& numbers) const;

  Model model = Model::grey;
  Alpha alpha = Alpha::none;  ///< Of the first band after the colours.
  int bits = 8;
  Palette palette{};
};

}  // namespace wds::image
