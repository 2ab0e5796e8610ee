#pragma once

#include <opencv2/core.hpp>

#include "wds/core/array.hpp"

/// Arrays as OpenCV matrices, for augmentation of the user's own. Link a `wds::image` that was built with
/// OpenCV.
namespace wds::image {

/// A writable view of an HW or HWC array, valid while the array lives. Channels stay in RGB order.
cv::Mat to_mat(const Array& array);

/// A copy of a two-dimensional matrix, with shape HW or HWC.
Array to_array(const cv::Mat& mat);

}  // namespace wds::image
