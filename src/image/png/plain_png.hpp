#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "image/pixels.hpp"

namespace wds::image {

/// A chunk of a PNG file.
struct PngChunk {
  /// Takes the chunk with which `rest` starts. Gives nothing if it is not all there.
  static std::optional<PngChunk> take(std::string_view& rest);

  bool has_right_checksum() const;

  std::string_view name;
  std::string_view data;
};

inline constexpr std::string_view png_signature = "\x89PNG\r\n\x1a\n";

/// A decoder for the PNGs that photos are stored as: 8 bits, no palette, no transparent colour and no
/// interlacing. It unpacks them with ISA-L, and only as far as a crop reaches. It reports no errors: at
/// anything unusual it gives up, and libpng then judges the file.
class PlainPng {
 public:
  /// Gives nothing for any other file, or unless all chunks up to the last are there with right checksums.
  static std::optional<PlainPng> of(std::string_view file);

  Size size() const { return size_; }

  /// The pixels of a region, with the file's own channels, in `memory` if that is large enough.
  std::optional<Pixels> decode(const Rect& region, const Bytes& memory = {}) const;

 private:
  Size size_ = 0;
  int channels_ = 0;
  std::vector<std::string_view> packed_;
};

}  // namespace wds::image
