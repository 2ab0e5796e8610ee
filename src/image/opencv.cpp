#include "wds/opencv.hpp"

#include <algorithm>
#include <array>
#include <opencv2/core.hpp>

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds::image {
namespace {

constexpr std::array<std::pair<DType, int>, 8> depths{{{DType::uint8, CV_8U},
                                                       {DType::int8, CV_8S},
                                                       {DType::uint16, CV_16U},
                                                       {DType::int16, CV_16S},
                                                       {DType::int32, CV_32S},
                                                       {DType::float16, CV_16F},
                                                       {DType::float32, CV_32F},
                                                       {DType::float64, CV_64F}}};

}  // namespace

cv::Mat to_mat(const Array& array) {
  const Shape& shape = array.shape();
  const auto* depth = std::find_if(depths.begin(), depths.end(),
                                   [&](const auto& entry) { return entry.first == array.dtype(); });
  const bool is_image = shape.size() == 2 || (shape.size() == 3 && shape[2] >= 1 && shape[2] <= 4);
  if (depth == depths.end() || !is_image || std::max(shape[0], shape[1]) > std::numeric_limits<int>::max()) {
    throw UsageError(
        cat("an array of ", array.describe(),
            " is no image for OpenCV; decode to height, width and up to 4 channels, as rgb8 does"));
  }
  const int channels = shape.size() == 2 ? 1 : static_cast<int>(shape[2]);
  return {static_cast<int>(shape[0]), static_cast<int>(shape[1]), CV_MAKETYPE(depth->second, channels),
          array.bytes().data()};
}

Array to_array(const cv::Mat& mat) {
  const auto* depth = std::find_if(depths.begin(), depths.end(),
                                   [&](const auto& entry) { return entry.second == mat.depth(); });
  if (mat.dims != 2 || depth == depths.end())
    throw UsageError("only a matrix with two dimensions becomes an array; reshape it");
  Shape shape{mat.rows, mat.cols};
  if (mat.channels() > 1) shape.push_back(mat.channels());
  Array array(depth->first, shape);
  mat.copyTo(cv::Mat(mat.size(), mat.type(), array.bytes().data()));
  return array;
}

}  // namespace wds::image
