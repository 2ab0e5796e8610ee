#pragma once

#include "image/baseline/scan.hpp"
#include "image/resize/resize.hpp"

namespace wds::image::baseline {

/// Resizes each component on its own, and only then converts the colours, on far fewer pixels. The taps are
/// those of the whole picture. `decoded` must reach one pixel beyond them, where the picture does.
Planes resize(const Scan& scan, const Decoded& decoded, const Taps& across, const Taps& down, int channels);

/// Whether `resize` is faithful in this region. Fine detail in strong colours, such as red stripes on white,
/// gives levels beyond 0 to 255, which others clip before they resize. This judges by a sample of the pixels,
/// and `decoded` must reach as far as for `resize`.
bool is_in_gamut(const Scan& scan, const Decoded& decoded, const Rect& region);

}  // namespace wds::image::baseline
