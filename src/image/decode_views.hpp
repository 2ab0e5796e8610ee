#pragma once

#include "image/resize/view.hpp"

namespace wds::image {

/// A view, and where its pixels go.
struct Output {
  View view;
  const ResizeOptions* options;
  Array target;
};

/// Decodes a picture once, and only as much of a JPEG, PNG or WebP as the views need. `choose` gets the
/// picture's size. All options must agree with `common` in the channels and in EXIF rotation, and none may be
/// `stored`.
void decode_views(const Bytes& bytes, const ResizeOptions& common, const Limits& limits,
                  const std::function<std::vector<Output>(Size picture)>& choose);

}  // namespace wds::image
