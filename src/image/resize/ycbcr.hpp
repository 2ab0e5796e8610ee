#pragma once

#include "image/resize/resize.hpp"
#include "image/ycbcr.hpp"

namespace wds::image {

/// Resizes each component on its own, and only then converts the colours, on far fewer pixels. The taps are
/// those of the whole picture. `region` must reach one pixel beyond them, where the picture does. It gives
/// nothing if the processor has no vectors.
std::optional<Planes> resize(const YCbCr& region, const Taps& across, const Taps& down, int channels);

/// Whether that `resize` is faithful in `part`. Fine detail in strong colours, such as red stripes on white,
/// gives levels beyond 0 to 255, which others clip before they resize. This judges by a sample of the pixels,
/// and `region` must reach as far as for `resize`.
bool is_in_gamut(const YCbCr& region, const Rect& part);

}  // namespace wds::image
