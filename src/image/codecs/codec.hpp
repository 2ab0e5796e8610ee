#pragma once

#include <string_view>

#include "core/support_list.hpp"
#include "image/pixels.hpp"

namespace wds::image {

/// How one file format is read. All but `recognises` throw `DataError` for a damaged file.
struct Codec {
  bool (*recognises)(std::string_view file);

  /// The size that `decode` gives, from the header.
  Size (*size)(std::string_view file);

  /// From 1 to 8, as in EXIF, where 1 means upright.
  int (*orientation)(std::string_view file);

  /// The first frame or page, not turned. Unless the format is `stored`, it is grey or RGB, perhaps with
  /// alpha, in uint8, uint16 or float32 from 0 to 1. A codec may come nearer to the format where that is
  /// quicker.
  Array (*decode)(std::string_view file, const Format& format, const Limits& limits);
};

extern const Codec avif_codec;
extern const Codec bmp_codec;
extern const Codec gif_codec;
extern const Codec jpeg_codec;
extern const Codec png_codec;
extern const Codec tiff_codec;
extern const Codec webp_codec;
extern const Codec other_codec;  ///< For PNM and JPEG 2000, through OpenCV.

/// The codec for a file's content. Without one, the `DataError` says what the file is instead.
const Codec& codec_of(std::string_view file);

/// For formats that store no orientation.
inline int always_upright(std::string_view /*file*/) { return 1; }

/// The libraries behind the codecs, for `format_support`. Each throws if its library is missing.
Reader avif_reader();
Reader tiff_reader();
Reader webp_reader();
Reader opencv_reader(const std::string& extension);

/// Throws `DataError`, also in a build without OpenCV. `name` is the format's, for messages.
Array decode_with_opencv(std::string_view file, std::string_view name);

/// Each gives no bytes if the format cannot hold the picture. `extension` names the format.
Bytes encode_png(const Pixels& pixels);
Bytes encode_16_bit_png(const Array& picture);
Bytes encode_webp(const Pixels& pixels);
Bytes encode_with_opencv(const Pixels& pixels, const std::string& extension);

}  // namespace wds::image
