#pragma once

#include <functional>

#include "image/resize/resize.hpp"

namespace wds::image {

/// What to take from an image, and the size to give it.
struct View {
  Span across;
  Span down;
  Size size;
  bool mirrored = false;
  bool may_alias = false;  ///< Whether libjpeg may decode at a reduced size, which garbles fine stripes.
  std::vector<augment::Operation> operations{};
};

struct ViewTaps {
  /// For a source that was decoded at 1 / `reduction` of its size.
  ViewTaps(const View& view, Interpolation interpolation, int reduction);

  Taps across;
  Taps down;
};

/// A kind of crop, apart from what it is taken of.
struct Crop {
  std::string name;  ///< With its settings, from the size on.
  std::function<View(Size picture, Random& random)> choose;
  ResizeOptions options;
  bool has_one_size = true;  ///< Only then can its results be written straight into a batch.
  bool draws_box = false;    ///< Otherwise the box follows from the picture's size.

  /// Chooses a view, and draws its augmentation.
  View draw(Size picture, Random& random) const;
};

/// The same part of a picture of another size.
View view_in_other(View view, Size picture, Size other);

/// One draw of a crop, for all the pictures of a sample.
class SharedDraw {
 public:
  SharedDraw(const Crop& crop, Random& random) : crop_(crop), random_(random), before_(random) {}

  /// The first picture draws the view, and the others follow it.
  View view_for(Size picture);

 private:
  const Crop& crop_;
  Random& random_;
  Random before_;
  std::optional<std::pair<View, Size>> first_;
};

/// Checks the settings, and returns them as text for a decoder's name.
std::string checked_settings(int width, int height, const ResizeOptions& options);

/// The decoder that gives `field` that crop. Its name starts with `kind`.
Decoder crop_decoder(const char* kind, std::string_view field, Crop crop);

Crop random_resized(Size size, const CropOptions& options);
Crop central(int shorter_side, Size size, const ResizeOptions& options);

/// Lets `resize_into` write the view's pixels, and brings them into `target` by way of the view's operations.
void write_view(const View& view, const ResizeOptions& options, const Array& target,
                const std::function<void(const RowWriter&)>& resize_into);

/// The size of a picture from `decode_whole`.
Size size_of_picture(const Array& picture);

/// Resizes a view of a picture from `decode_whole` into `target`, which has the shape of `format`.
void resize_view(const Array& picture, const View& view, const ResizeOptions& options, const Array& target);

/// The same for `stored`, with memory from `allocate`. It takes the nearest pixels.
Array pick_view(const Array& picture, const View& view, const std::function<Array(DType, Shape)>& allocate);

/// What `ResizeOptions::box` describes.
inline constexpr std::size_t box_numbers = 7;
Array box_of(const View& view, Size picture);

/// A decoder that fails on a sample without `field`.
Decoder required_decoder(std::string name, std::string_view field, Decoder::Function function);

}  // namespace wds::image
