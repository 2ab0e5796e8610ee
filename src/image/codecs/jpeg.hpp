#pragma once

#include <memory>
#include <string_view>

#include "image/jpeg/frame.hpp"
#include "image/pixels.hpp"

namespace wds::image {

bool is_jpeg(std::string_view file);

struct JpegReader;

/// A JPEG whose header has been read, and which can be decoded once.
class Jpeg {
 public:
  Jpeg(std::string_view file, const Limits& limits);
  ~Jpeg();

  int width() const;
  int height() const;
  bool is_grey() const;

  /// Whether colour has one sample for one, two or four pixels, as in nearly every file. Only then is a
  /// reduced or partial decode faithful.
  bool has_usual_sampling() const;

  /// What our own decoder needs, if this is a file of the kind that it takes.
  std::optional<jpeg::Frame> frame() const;

  /// Decodes at 1 / `reduction` of the size. `region`, in those reduced pixels, says what is needed, and is
  /// widened to what was decoded. The result uses `memory` if that is large enough. `checks_all` is
  /// `ResizeOptions::check_whole_file`.
  Pixels decode(Rect& region, int reduction, int channels, const Bytes& memory = {}, bool checks_all = true);

 private:
  std::unique_ptr<JpegReader> reader_;
};

}  // namespace wds::image
