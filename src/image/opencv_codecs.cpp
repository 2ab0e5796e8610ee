#include <opencv2/core.hpp>
#include <opencv2/imgcodecs.hpp>

#include "core/text.hpp"
#include "image/headers.hpp"
#include "image/pixels.hpp"
#include "wds/core/error.hpp"
#include "wds/opencv.hpp"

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

Bytes encode_image(const Array& array, const std::string& format, int jpeg_quality) {
  const cv::Mat mat = to_mat(array);
  const bool keeps_alpha = format == "png" || format == "webp" || format == "tiff";
  const bool grey_only = format == "pgm" || format == "pbm";
  if (!is_plain_image(mat) || (mat.channels() == 4 && !keeps_alpha) || (grey_only && mat.channels() != 1)) {
    throw UsageError(cat(format, " cannot hold an array of ", array.describe(), "; convert it, or use png"));
  }
  Pixels pixels = swapped_bytes(mat);
  if (format == "ppm") pixels = with_channels(pixels, 3);
  const std::vector<int> settings =
      format == "jpg" ? std::vector<int>{cv::IMWRITE_JPEG_QUALITY, jpeg_quality} : std::vector<int>{};
  std::vector<std::uint8_t> file;
  try {
    if (cv::imencode("." + format, cv::Mat(mat.size(), CV_8UC(pixels.channels), pixels.row(0)), file,
                     settings)) {
      return Bytes::copy_of({reinterpret_cast<const char*>(file.data()), file.size()});
    }
  } catch (const cv::Exception&) {  // reported below
  }
  throw UsageError(cat("an array of ", array.describe(), " could not be encoded as ", format, "; use png"));
}

}  // namespace

Pixels decode_with_opencv(std::string_view file, const Limits& limits) {
  const std::optional<Header> header = read_header(file);
  if (!header) {
    throw DataError(file.empty()                  ? "the image is empty; replace it"
                    : trim(file).starts_with('<') ? "not an image but an HTML or XML page; replace it"
                                                  : cat("not an image in a known format (it starts with ",
                                                        quote(file.substr(0, 12)), "); replace it"));
  }
  if (header->width * header->height > 0) check_size(header->width, header->height, limits);
  if (file.size() < header->least_bytes)
    throw DataError(cat("the ", header->format, " image is truncated; replace it"));
  check_size(header->width, header->height, limits);
  cv::Mat mat;
  try {
    if (file.size() <= std::numeric_limits<int>::max()) {
      mat = cv::imdecode({reinterpret_cast<const std::uint8_t*>(file.data()), static_cast<int>(file.size())},
                         cv::IMREAD_UNCHANGED);
    }
  } catch (const cv::Exception&) {  // reported below
  }
  if (!is_plain_image(mat))
    throw DataError(cat("the ", header->format, " image is damaged or of an unsupported kind; replace it"));
  return swapped_bytes(mat);
}

std::vector<Encoder> encoders(int jpeg_quality) {
  const std::vector<std::vector<std::string>> families{{"jpg", "jpeg", "jpe", "jfif", "img", "image"},
                                                       {"png"},
                                                       {"webp"},
                                                       {"bmp"},
                                                       {"tiff", "tif"},
                                                       {"ppm"},
                                                       {"pgm"},
                                                       {"pbm"},
                                                       {"pnm"}};
  std::vector<Encoder> all;
  all.reserve(families.size());
  for (const auto& names : families) {
    all.push_back({names, [format = names[0], jpeg_quality](const Value& value) {
                     return encode_image(value.array(), format, jpeg_quality);
                   }});
  }
  return all;
}

}  // namespace wds::image
