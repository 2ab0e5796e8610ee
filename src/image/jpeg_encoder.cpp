// Each of these needs the one before it.
// clang-format off
#include <cstdio>
#include <jpeglib.h>
// clang-format on

#include <csetjmp>
#include <cstdlib>

#include "image/pixels.hpp"

namespace wds::image {
namespace {

struct JpegCompressor {
  JpegCompressor() {
    info.err = jpeg_std_error(&errors);
    info.client_data = this;
    errors.error_exit = [](j_common_ptr common) {
      std::longjmp(static_cast<JpegCompressor*>(common->client_data)->failure, 1);
    };
  }
  JpegCompressor(const JpegCompressor&) = delete;
  JpegCompressor& operator=(const JpegCompressor&) = delete;
  ~JpegCompressor() {
    jpeg_destroy_compress(&info);
    std::free(file);
  }

  /// libjpeg leaves by `longjmp` on an error, so this function must own nothing.
  bool compress(const Pixels& pixels, int quality) {
    if (setjmp(failure) != 0) return false;
    jpeg_create_compress(&info);
    jpeg_mem_dest(&info, &file, &size);
    info.image_width = static_cast<JDIMENSION>(pixels.width);
    info.image_height = static_cast<JDIMENSION>(pixels.height);
    info.input_components = pixels.channels;
    info.in_color_space = pixels.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&info);
    jpeg_set_quality(&info, quality, TRUE);
    jpeg_start_compress(&info, TRUE);
    while (info.next_scanline < info.image_height) {
      JSAMPROW row = pixels.row(static_cast<int>(info.next_scanline));
      jpeg_write_scanlines(&info, &row, 1);
    }
    jpeg_finish_compress(&info);
    return true;
  }

  jpeg_compress_struct info{};
  jpeg_error_mgr errors{};
  std::jmp_buf failure{};
  unsigned char* file = nullptr;
  unsigned long size = 0;
};

}  // namespace

Bytes encode_jpeg(const Pixels& pixels, int quality) {
  JpegCompressor compressor;
  if (!compressor.compress(pixels, quality)) return {};
  return Bytes::copy_of({reinterpret_cast<const char*>(compressor.file), compressor.size});
}

}  // namespace wds::image
