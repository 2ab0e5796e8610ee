// Reads PNM and JPEG 2000, and writes BMP, TIFF and PNM.

#include "core/text.hpp"
#include "image/codecs/codec.hpp"
#include "wds/core/error.hpp"

#ifdef WDS_HAS_OPENCV
#include <algorithm>
#include <opencv2/core.hpp>
#include <opencv2/imgcodecs.hpp>

namespace wds::image {
namespace {

/// A copy with red and blue exchanged, which leads both to OpenCV's order and from it.
Array swapped_copy(const cv::Mat& mat) {
  const int depth = mat.depth() == CV_8U || mat.depth() == CV_16U ? mat.depth() : CV_32F;
  const std::ptrdiff_t bytes = CV_ELEM_SIZE1(depth);
  const Pixels pixels(mat.cols, mat.rows, mat.channels() * static_cast<int>(bytes));
  mat.convertTo(cv::Mat(mat.size(), CV_MAKETYPE(depth, mat.channels()), pixels.row(0)), depth);
  for (std::uint8_t* pixel = pixels.row(0); mat.channels() > 2 && pixel != pixels.row(pixels.height);
       pixel += pixels.channels)
    std::swap_ranges(pixel, pixel + bytes, pixel + 2 * bytes);
  return array_of(pixels, depth == CV_8U ? DType::uint8 : depth == CV_16U ? DType::uint16 : DType::float32);
}

cv::Mat view_of(const Pixels& pixels) {
  return {pixels.height, pixels.width, CV_8UC(pixels.channels), pixels.row(0)};
}

cv::Mat decoded_or_empty(std::string_view file) try {
  if (file.size() > std::numeric_limits<int>::max()) return {};
  return cv::imdecode({reinterpret_cast<const std::uint8_t*>(file.data()), static_cast<int>(file.size())},
                      cv::IMREAD_UNCHANGED);
} catch (const cv::Exception&) {
  return {};
}

}  // namespace

// OpenCV can be asked for a decoder only with a file, but it has each of these in both directions or in
// neither.
Reader opencv_reader(const std::string& extension) {
  const std::string name = "OpenCV " + cv::getVersionString();
  if (!cv::haveImageWriter("." + extension))
    throw UsageError(name + " was built without these formats; build libwds with one that has them");
  return {name};
}

Array decode_with_opencv(std::string_view file, std::string_view name) {
  const cv::Mat mat = decoded_or_empty(file);
  const int depth = mat.depth();
  if (mat.empty() || (depth != CV_8U && depth != CV_16U && depth != CV_32F && depth != CV_64F))
    throw DataError(cat("the ", name, " image is damaged or of an unsupported kind; replace it"));
  return swapped_copy(mat);
}

Bytes encode_with_opencv(const Pixels& pixels, const std::string& extension) try {
  const Pixels swapped =
      pixels_in(swapped_copy(view_of(extension == "ppm" ? with_channels(pixels, 3) : pixels)));
  std::vector<std::uint8_t> file;
  if (!cv::imencode("." + extension, view_of(swapped), file)) return {};
  return Bytes::copy_of({reinterpret_cast<const char*>(file.data()), file.size()});
} catch (const cv::Exception&) {
  return {};
}

}  // namespace wds::image
#else
namespace wds::image {

Reader opencv_reader(const std::string& /*extension*/) {
  throw UsageError(
      "this libwds was built without OpenCV; give the field a decoder of your own, or store it as JPEG, PNG "
      "or WebP");
}

Array decode_with_opencv(std::string_view /*file*/, std::string_view name) {
  throw DataError(cat(
      "this libwds was built without OpenCV, so it cannot decode a ", name,
      " image; give the field a decoder of your own, store it as JPEG, PNG or WebP, or skip such samples"));
}

Bytes encode_with_opencv(const Pixels& /*pixels*/, const std::string& extension) {
  throw UsageError(cat("this libwds was built without OpenCV, so it cannot write ", extension, "; use png"));
}

}  // namespace wds::image
#endif
