#pragma once

#include <functional>
#include <string>
#include <vector>

#include "wds/core/sample.hpp"

namespace wds {

/// How arrays of different sizes are brought to one shape in a batch. Each is extended at the end of each
/// dimension. For a field "f", the batch gains "f.length", each row's own first extent, and for arrays of
/// several dimensions "f.shape", all of its extents.
struct Padding {
  std::vector<std::string> fields{};  ///< The fields to pad.
  double value = 0;                   ///< What they are filled with.
  std::size_t multiple = 1;           ///< The first extent is rounded up to a multiple of this.
};

/// Collates samples after padding them.
Batch collate(std::vector<Sample> samples, const Padding& padding, const Allocator& allocate = {});

/// Says which bucket a sample belongs in.
using BucketOf = std::function<std::size_t(const Sample&)>;

/// The extent of an array field along one axis.
std::size_t length_of(const Sample& sample, std::string_view field, std::size_t axis = 0);

/// Buckets by `length_of`. Ascending `limits` {32, 64} make three: up to 32, up to 64, and longer.
BucketOf by_length(std::string field, std::vector<double> limits, std::size_t axis = 0);

/// The same by the width over the height of an HW or HWC image.
BucketOf by_aspect_ratio(std::string field, std::vector<double> limits);

/// Gives each shape of an array its own bucket, as for the pictures of `image::resize_to_bucket`.
BucketOf by_shape(std::string field);

namespace detail {

/// The function that `by_shape` gives. Unlike other buckets, two of these cannot share a batch.
struct ShapeBucket {
  std::string field;
  std::size_t operator()(const Sample& sample) const;
};

}  // namespace detail

}  // namespace wds
