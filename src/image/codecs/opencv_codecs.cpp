// The formats that have no codec of their own here: WebP, BMP, TIFF, JPEG 2000 and PNM.

#include <algorithm>
#include <opencv2/core.hpp>
#include <opencv2/imgcodecs.hpp>

#include "image/codecs/readers.hpp"
#include "image/pixels.hpp"
#include "wds/core/error.hpp"

namespace wds::image {
namespace {

/// A copy with red and blue exchanged, which leads both to OpenCV's order and from it.
Array swapped_copy(const cv::Mat& mat, Keep keep) {
  const bool narrows = keep == Keep::colours || mat.depth() == CV_8U;
  const double scale = !narrows || mat.depth() == CV_8U ? 1 : mat.depth() == CV_16U ? 1.0 / 257 : 255;
  const int depth = narrows ? CV_8U : mat.depth() == CV_16U ? CV_16U : CV_32F;
  const std::ptrdiff_t bytes = CV_ELEM_SIZE1(depth);
  const Pixels pixels(mat.cols, mat.rows, mat.channels() * static_cast<int>(bytes));
  mat.convertTo(cv::Mat(mat.size(), CV_MAKETYPE(depth, mat.channels()), pixels.row(0)), depth, scale);
  for (std::uint8_t* pixel = pixels.row(0); mat.channels() > 2 && pixel != pixels.row(pixels.height);
       pixel += pixels.channels)
    std::swap_ranges(pixel, pixel + bytes, pixel + 2 * bytes);
  return array_of(pixels, narrows ? DType::uint8 : depth == CV_16U ? DType::uint16 : DType::float32);
}

bool is_plain_image(const cv::Mat& mat) {
  const int depth = mat.depth();
  return !mat.empty() && mat.channels() != 2 &&
         (depth == CV_8U || depth == CV_16U || depth == CV_32F || depth == CV_64F);
}

cv::Mat view_of(const Pixels& pixels) {
  return {pixels.height, pixels.width, CV_8UC(pixels.channels), pixels.row(0)};
}

/// OpenCV always looks the colours up, so it gets a copy in which entry n of the palette is grey n.
std::optional<Array> decode_bmp_indices(std::string_view file) {
  std::vector<std::uint8_t> copy(file.begin(), file.end());
  const std::size_t palette = 14 + std::size_t{copy[14]};
  const std::size_t end = std::min<std::size_t>(copy.size(), copy[10] + 256 * std::size_t{copy[11]});
  if (copy[14] < 40) return std::nullopt;
  for (std::size_t at = palette; at < std::min(end, palette + 1024); ++at)
    copy[at] = static_cast<std::uint8_t>((at - palette) / 4);
  const cv::Mat mat = cv::imdecode(copy, cv::IMREAD_GRAYSCALE);
  return mat.empty() ? std::nullopt : std::optional(swapped_copy(mat, Keep::all));
}

}  // namespace

bool has_opencv() { return true; }

// OpenCV can be asked for a decoder only with a file, but it has each of these in both directions or in
// neither.
Reader other_reader(const std::string& extension) {
  const std::string name = "OpenCV " + cv::getVersionString();
  if (!cv::haveImageWriter("." + extension))
    throw UsageError(name + " was built without these formats; build libwds with one that has them");
  return {name};
}

std::optional<Array> decode_other_format(std::string_view file, std::string_view format, Keep keep) try {
  constexpr std::size_t bmp_bits_at = 28;
  if (keep == Keep::all && format == "BMP" && file.size() > bmp_bits_at && file[bmp_bits_at] <= 8)
    return decode_bmp_indices(file);
  if (file.size() > std::numeric_limits<int>::max()) return std::nullopt;
  const cv::Mat mat =
      cv::imdecode({reinterpret_cast<const std::uint8_t*>(file.data()), static_cast<int>(file.size())},
                   cv::IMREAD_UNCHANGED);
  if (!is_plain_image(mat)) return std::nullopt;
  return swapped_copy(mat, keep);
} catch (const cv::Exception&) {
  return std::nullopt;
}

Bytes encode_other_format(const Pixels& pixels, const std::string& format) try {
  const Pixels swapped =
      pixels_in(swapped_copy(view_of(format == "ppm" ? with_channels(pixels, 3) : pixels), Keep::colours));
  std::vector<std::uint8_t> file;
  if (!cv::imencode("." + format, view_of(swapped), file)) return {};
  return Bytes::copy_of({reinterpret_cast<const char*>(file.data()), file.size()});
} catch (const cv::Exception&) {
  return {};
}

}  // namespace wds::image
