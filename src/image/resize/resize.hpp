#pragma once

#include <cstdint>
#include <vector>

#include "image/pixels.hpp"

namespace wds::image {

/// Which source pixels, with which weights, make each output pixel along one axis.
struct Taps {
  int count = 0;                      ///< For each output pixel.
  std::vector<int> first;             ///< Each one's first source pixel.
  std::vector<std::int16_t> weights;  ///< `count` for each, in units of 2^-14.
  int begin = 0;                      ///< The source pixels that are used at all.
  int end = 0;

  /// Reverses the order of the outputs.
  void mirror();

  /// The same taps for a colour component that has one sample for two pixels, of `length` pixels in all. They
  /// include the blend with which libjpeg would bring it to full resolution.
  Taps for_half_resolution(int length) const;
};

/// One axis of a resize, in source pixels.
struct Span {
  double start = 0;  ///< The part that is stretched over the output.
  double length = 0;
  int low = 0;  ///< The pixels that the filter may touch.
  int high = 0;
};

/// Taps as Pillow places them, for a source that was decoded at 1 / `reduction` of its size.
Taps make_taps(const Span& span, int outputs, Interpolation interpolation, int reduction);

/// Resizes `source`, whose first pixel is number (`left`, `top`) to the taps. Colours count by their
/// alpha.
void resize(const Pixels& source, int left, int top, const Taps& across, const Taps& down,
            const RowWriter& out);

/// The same, but slower, for float32 from 0 to 1 or for RGBA in uint8.
void resize_in_floats(const Pixels& source, DType dtype, int left, int top, const Taps& across,
                      const Taps& down, const RowWriter& out);

}  // namespace wds::image
