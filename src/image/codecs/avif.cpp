#include "core/shared_library.hpp"
#include "image/codecs/codec.hpp"

namespace wds::image {
namespace {

bool is_avif(std::string_view file) {
  constexpr std::size_t longest_list_of_brands = 56;
  const std::string_view brands =
      file.size() > 12 && file.substr(4, 4) == "ftyp" ? file.substr(8, longest_list_of_brands) : "";
  return brands.find("avif") != std::string_view::npos || brands.starts_with("avis");
}

}  // namespace
}  // namespace wds::image

#ifdef WDS_SONAME_avif
#include <avif/avif.h>

#include <array>
#include <cstring>
#include <memory>

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds::image {
namespace {

[[maybe_unused]] Package libavif_package() {
  const std::string soname = WDS_SONAME_avif;
  const std::string numbered = "libavif" + soname.substr(soname.rfind('.') + 1);
  // Before 1.0, each minor version had a soname of its own.
  return {
      AVIF_VERSION_MAJOR > 0 ? cat("libavif=", AVIF_VERSION_MAJOR) : cat("libavif=0.", AVIF_VERSION_MINOR),
      {{"debian", numbered, 12},
       {"ubuntu", numbered, 22},
       {"fedora", "libavif"},
       {"rhel", "libavif", 0, " with the repository EPEL enabled"},
       {"suse", numbered},
       {"arch", "libavif"},
       {"alpine", "libavif"}}};
}

struct LibAvif {
#ifdef WDS_LINK_TIFF_AND_AVIF
  SharedLibrary library = SharedLibrary::holding(&::avifVersion);
#else
  SharedLibrary library{WDS_SONAME_avif, "an AVIF image", libavif_package()};
#endif
  WDS_FUNCTION(library, avifVersion);
  WDS_FUNCTION(library, avifCodecName);
  WDS_FUNCTION(library, avifDecoderCreate);
  WDS_FUNCTION(library, avifDecoderDestroy);
  WDS_FUNCTION(library, avifDecoderSetIOMemory);
  WDS_FUNCTION(library, avifDecoderParse);
  WDS_FUNCTION(library, avifDecoderNextImage);
  WDS_FUNCTION(library, avifRGBImageSetDefaults);
  WDS_FUNCTION(library, avifImageYUVToRGB);
  WDS_FUNCTION(library, avifResultToString);
};

const LibAvif& libavif() {
  static const LibAvif calls;
  return calls;
}

void require_avif(avifResult result) {
  if (result != AVIF_RESULT_OK)
    throw DataError(cat("the AVIF image is damaged or truncated (", libavif().avifResultToString(result),
                        "); replace it"));
}

std::unique_ptr<avifDecoder, void (*)(avifDecoder*)> parse_avif(std::string_view file) {
  const LibAvif& calls = libavif();
  std::unique_ptr<avifDecoder, void (*)(avifDecoder*)> decoder(calls.avifDecoderCreate(),
                                                               calls.avifDecoderDestroy);
  if (!decoder) throw std::bad_alloc();
  decoder->strictFlags = AVIF_STRICT_DISABLED;  // Browsers show files that lack some required boxes.
  require_avif(calls.avifDecoderSetIOMemory(decoder.get(), reinterpret_cast<const std::uint8_t*>(file.data()),
                                            file.size()));
  require_avif(calls.avifDecoderParse(decoder.get()));
  return decoder;
}

/// The file turns the picture anticlockwise, and then may exchange its top and bottom, or its left and right.
int orientation_of(const avifImage& image) {
  constexpr std::array<std::array<int, 4>, 3> orientations{{{1, 8, 3, 6}, {4, 5, 2, 7}, {2, 7, 4, 5}}};
  std::uint8_t axis = 0;
  std::memcpy(&axis, &image.imir, 1);  // Its one member has another name in each version.
  const std::size_t mirror = (image.transformFlags & AVIF_TRANSFORM_IMIR) != 0 ? 1 + axis % 2 : 0;
  return orientations.at(mirror).at((image.transformFlags & AVIF_TRANSFORM_IROT) != 0 ? image.irot.angle % 4
                                                                                      : 0);
}

Size avif_size(std::string_view file) {
  const auto decoder = parse_avif(file);
  return checked_pixels(decoder->image->width, decoder->image->height);
}

int avif_orientation(std::string_view file) { return orientation_of(*parse_avif(file)->image); }

Array decode_avif(std::string_view file, const Format& format, const Limits& limits) {
  const LibAvif& calls = libavif();
  const auto decoder = parse_avif(file);
  checked_pixels(decoder->image->width, decoder->image->height, limits);
  require_avif(calls.avifDecoderNextImage(decoder.get()));
  const avifImage& image = *decoder->image;
  checked_pixels(image.width, image.height, limits);

  avifRGBImage colours{};
  calls.avifRGBImageSetDefaults(&colours, &image);
  colours.depth = format.as_stored ? image.depth : format.floating && image.depth > 8 ? 16 : 8;
  colours.format = image.alphaPlane != nullptr ? AVIF_RGB_FORMAT_RGBA : AVIF_RGB_FORMAT_RGB;
  const int bytes = colours.depth > 8 ? 2 : 1;
  const Pixels pixels(static_cast<int>(image.width), static_cast<int>(image.height),
                      bytes * (image.alphaPlane != nullptr ? 4 : 3));
  colours.pixels = pixels.row(0);
  colours.rowBytes = static_cast<std::uint32_t>(pixels.stride());
  require_avif(calls.avifImageYUVToRGB(&image, &colours));
  return array_of(pixels, bytes == 2 ? DType::uint16 : DType::uint8);
}

}  // namespace

const Codec avif_codec{is_avif, avif_size, avif_orientation, decode_avif};

Reader avif_reader() {
  const std::string name = cat("libavif ", libavif().avifVersion());
  const char* codec = libavif().avifCodecName(AVIF_CODEC_CHOICE_AUTO, AVIF_CODEC_FLAG_CAN_DECODE);
  if (codec == nullptr)
    throw UsageError(name + " was built without a decoder; install one that has dav1d or aom");
  return {cat(name, " with ", codec), libavif().library.path()};
}

}  // namespace wds::image
#else
namespace wds::image {
namespace {

template <class Result, class... Arguments>
Result refuse_avif(Arguments... /*unused*/) {
  refuse_format_left_out("AVIF images", "libavif (libavif-dev on Debian)");
}

}  // namespace

const Codec avif_codec{is_avif, refuse_avif, refuse_avif, refuse_avif};

Reader avif_reader() { return refuse_avif<Reader>(); }

}  // namespace wds::image
#endif
