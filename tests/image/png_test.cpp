// Our own PNG decoder.

#include <hwy/targets.h>

#include "image/pictures.hpp"
#include "image/png_reference.hpp"

namespace {

/// Random filters, with bytes that are either random or nearly equal, since Paeth's filter has rules for
/// ties.
std::string random_rows(image::Size size, int channels, Random& random) {
  const std::uint64_t levels = random.chance(0.5) ? 256 : 3;
  std::string rows;
  for (int y = 0; y < size.height; ++y) {
    rows += static_cast<char>(random.below(5));
    for (int i = 0; i < size.width * channels; ++i) rows += static_cast<char>(random.below(levels) - 1);
  }
  return rows;
}

}  // namespace

TEST_CASE("our decoder undoes every filter as libpng does, with every instruction set") {
  Random random(1);
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    if (target == HWY_SCALAR) continue;
    hwy::SetSupportedTargetsForTest(-target);
    for (int i = 0; i < 100; ++i) {
      const int channels = 1 + i % 4;
      const int width =
          i < 4 ? 2100 : 1 + static_cast<int>(random.below(70));  // The wide ones take several strips.
      const image::Size size(width, i < 4 ? 70 : 1 + static_cast<int>(random.below(40)));
      const std::string rows = random_rows(size, channels, random);
      const std::string file =
          png_of_rows(size, channels, rows, 1 + random.below(i % 3 == 1 && i > 4 ? 9 : 9000));
      CAPTURE(target, i);
      CHECK(agrees_with_libpng(file, {}, random) == std::optional(true));
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST_CASE("a PNG that is cut or changed below the crop still fails, but one that lacks only its end loads") {
  Random random(2);
  const std::string file = png_of_rows(50, 3, random_rows(50, 3, random), 1000);
  const auto corner = [](const std::string& own) {
    return image::decode_resized(Bytes::copy_of(own), {0, 0, 4, 4}, 4, 4);
  };
  CHECK(psnr(corner(file.substr(0, file.size() - 12)), corner(file)) == 100);
  for (std::size_t at = 1000; at < file.size() - 30; at += 97) {
    CAPTURE(at);
    std::string changed = file;
    ++changed[at];
    for (const std::string& bad : {changed, file.substr(0, at), file.substr(0, at) + png_chunk("IEND", "")})
      CHECK(error_of<DataError>([&] { corner(bad); }) == Mentions("PNG"));
  }
}
