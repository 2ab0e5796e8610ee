// The formats that have no codec of their own here: WebP, BMP, TIFF, JPEG 2000 and PNM.

#include <opencv2/core.hpp>
#include <opencv2/imgcodecs.hpp>

#include "image/pixels.hpp"

namespace wds::image {
namespace {

/// An 8-bit copy with red and blue exchanged, which leads both to OpenCV's order and from it.
Pixels swapped_bytes(const cv::Mat& mat) {
  const double scale = mat.depth() == CV_8U ? 1 : mat.depth() == CV_16U ? 1.0 / 257 : 255;
  Pixels pixels(mat.cols, mat.rows, mat.channels());
  mat.convertTo(cv::Mat(mat.size(), CV_8UC(mat.channels()), pixels.row(0)), CV_8U, scale);
  for (std::uint8_t* pixel = pixels.row(0); pixels.channels > 2 && pixel != pixels.row(pixels.height);
       pixel += pixels.channels) {
    std::swap(pixel[0], pixel[2]);
  }
  return pixels;
}

bool is_plain_image(const cv::Mat& mat) {
  const int depth = mat.depth();
  return !mat.empty() && mat.channels() != 2 &&
         (depth == CV_8U || depth == CV_16U || depth == CV_32F || depth == CV_64F);
}

cv::Mat view_of(const Pixels& pixels) {
  return {pixels.height, pixels.width, CV_8UC(pixels.channels), pixels.row(0)};
}

}  // namespace

std::optional<Pixels> decode_other_format(std::string_view file, std::string_view /*format*/) try {
  if (file.size() > std::numeric_limits<int>::max()) return std::nullopt;
  const cv::Mat mat =
      cv::imdecode({reinterpret_cast<const std::uint8_t*>(file.data()), static_cast<int>(file.size())},
                   cv::IMREAD_UNCHANGED);
  if (!is_plain_image(mat)) return std::nullopt;
  return swapped_bytes(mat);
} catch (const cv::Exception&) {
  return std::nullopt;
}

Bytes encode_other_format(const Pixels& pixels, const std::string& format) try {
  const Pixels swapped = swapped_bytes(view_of(format == "ppm" ? with_channels(pixels, 3) : pixels));
  std::vector<std::uint8_t> file;
  if (!cv::imencode("." + format, view_of(swapped), file)) return {};
  return Bytes::copy_of({reinterpret_cast<const char*>(file.data()), file.size()});
} catch (const cv::Exception&) {
  return {};
}

}  // namespace wds::image
