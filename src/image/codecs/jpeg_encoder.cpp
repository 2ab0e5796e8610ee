#include "image/codecs/jpeg_encoder.hpp"

#include <algorithm>

namespace wds::image {

Bytes encode_jpeg(const Pixels& pixels, const JpegSettings& settings) {
  if (std::max(pixels.width, pixels.height) > JPEG_MAX_DIMENSION) return {};
  JpegErrors errors;
  JpegWriter writer;
  errors.run([&] {
    writer.create(errors);
    jpeg_compress_struct& info = writer.info;
    info.image_width = static_cast<JDIMENSION>(pixels.width);
    info.image_height = static_cast<JDIMENSION>(pixels.height);
    info.input_components = pixels.channels;
    info.in_color_space = pixels.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&info);
    jpeg_set_quality(&info, settings.quality, TRUE);
    info.restart_interval = settings.restart_interval;
    info.optimize_coding = settings.has_own_codes ? TRUE : FALSE;
    jpeg_start_compress(&info, TRUE);
    if (settings.write_markers) settings.write_markers(info);
    while (info.next_scanline < info.image_height) {
      JSAMPROW row = pixels.row(static_cast<int>(info.next_scanline));
      jpeg_write_scanlines(&info, &row, 1);
    }
    jpeg_finish_compress(&info);
  });
  return writer.bytes();
}

}  // namespace wds::image
