#pragma once

#include <optional>
#include <string_view>

#include "image/pixels.hpp"
#include "image/ycbcr.hpp"

namespace wds::image {

/// A WebP that is no animation. libwebp stops at the last row of a region, since the length in the file's
/// header tells whether it was cut.
class StillWebP {
 public:
  /// Gives nothing for any other file. Throws `DataError` for a WebP that was cut.
  static std::optional<StillWebP> of(std::string_view file);

  Size size() const { return size_; }

  /// Decodes at least `region`, which is widened to what was decoded, as RGB or RGBA. The result uses
  /// `memory` if that is large enough.
  Pixels decode(Rect& region, bool with_alpha, const Bytes& memory = {}) const;

  /// The same before the colours are converted. Gives nothing for a lossless file, which has no such form.
  std::optional<YCbCr> decode_planes(Rect region, const Bytes& memory = {}) const;

  bool has_alpha() const { return has_alpha_; }

 private:
  std::string_view file_;
  Size size_ = 0;
  bool has_alpha_ = false;
  bool is_lossy_ = false;
};

}  // namespace wds::image
