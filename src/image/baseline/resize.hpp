#pragma once

#include "image/baseline/scan.hpp"
#include "image/resize.hpp"

namespace wds::image::baseline {

/// Resizes each component on its own, and only then converts the colours, on far fewer pixels. The taps are
/// those of the whole picture. `decoded` must reach one pixel beyond them, where the picture does.
Planes resize(const Scan& scan, const Decoded& decoded, const Taps& across, const Taps& down, int channels);

}  // namespace wds::image::baseline
