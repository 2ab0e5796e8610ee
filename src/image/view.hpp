#pragma once

#include <functional>

#include "image/resize.hpp"

namespace wds::image {

/// What to take from an image, and the size to give it.
struct View {
  Span across;
  Span down;
  Size size;
  bool mirrored = false;
};

/// A kind of crop, apart from what it is taken of.
struct Crop {
  std::string name;  ///< With its settings, from the size on.
  std::function<View(Size picture, Random& random)> choose;
  ResizeOptions options;
  bool has_one_size = true;  ///< Only then can its results be written straight into a batch.
};

Crop random_resized(Size size, const CropOptions& options);
Crop central(int shorter_side, Size size, const ResizeOptions& options);

/// Resizes a view of a picture from `decode_whole` into `target`, which has the shape of `format`.
void resize_view(const Array& picture, const View& view, const ResizeOptions& options, const Array& target);

/// The same for `stored`, with memory from `allocate`. It takes the nearest pixels.
Array pick_view(const Array& picture, const View& view, const std::function<Array(DType, Shape)>& allocate);

/// What `ResizeOptions::box` describes.
Array box_of(const View& view, Size picture);

/// A decoder that fails on a sample without `field`.
Decoder required_decoder(std::string name, std::string_view field, Decoder::Function function);

}  // namespace wds::image
