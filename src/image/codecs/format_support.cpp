#include <gif_lib.h>
#include <png.h>

#include "core/text.hpp"
#include "image/codecs/libjpeg.hpp"
#include "image/codecs/readers.hpp"
#include "image/pixels.hpp"

namespace wds::image {

std::vector<FormatSupport> format_support() {
  SupportList list;
  // libjpeg-turbo and giflib tell their versions only in their headers.
  list.add("images", {"jpeg"}, [] {
    constexpr int number = LIBJPEG_TURBO_VERSION_NUMBER;
    return Reader{cat("libjpeg-turbo ", number / 1'000'000, ".", number / 1000 % 1000, ".", number % 1000)};
  });
  list.add("images", {"png"}, [] { return Reader{cat("libpng ", png_get_libpng_ver(nullptr))}; });
  list.add("images", {"gif"},
           [] { return Reader{cat("giflib ", GIFLIB_MAJOR, ".", GIFLIB_MINOR, ".", GIFLIB_RELEASE)}; });
  list.add("images", {"avif"}, avif_reader);
  // With OpenCV, libtiff is loaded only for a TIFF's own numbers.
  list.add("images", {has_opencv() ? "tiff as stored" : "tiff"}, tiff_reader);
  if (has_opencv()) list.add("images", {"tiff"}, [] { return other_reader("tiff"); });
  for (const char* extension : {"webp", "bmp", "pnm", "jp2"})
    list.add("images", {extension}, [&] { return other_reader(extension); });
  return list.entries();
}

}  // namespace wds::image
