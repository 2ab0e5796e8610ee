#include <gif_lib.h>
#include <png.h>

#include "core/text.hpp"
#include "image/codecs/codec.hpp"
#include "image/codecs/libjpeg.hpp"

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
  list.add("images", {"tiff"}, tiff_reader);
  list.add("images", {"webp"}, webp_reader);
  list.add("images", {"bmp"}, [] { return Reader{"libwds"}; });
  for (const char* extension : {"pnm", "jp2"})
    list.add("images", {extension}, [&] { return opencv_reader(extension); });
  return list.entries();
}

}  // namespace wds::image
