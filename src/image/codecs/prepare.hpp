#pragma once

#include "wds/image.hpp"

namespace wds::image {

/// What `prepare_jpeg` gives, and what it could not keep.
struct PreparedFile {
  Bytes file;
  bool lost_alpha = false;  ///< Some pixels were not opaque.
  bool lost_depth = false;  ///< It had more than 8 bits.
};

PreparedFile prepare_file(const Bytes& file, const PrepareOptions& options, const Limits& limits = {});

}  // namespace wds::image
