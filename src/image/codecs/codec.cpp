#include "image/codecs/codec.hpp"

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds::image {
namespace {

/// The name of a format that people take for an ordinary picture, but that has no codec here.
const char* unsupported_format(std::string_view file) {
  using namespace std::string_view_literals;
  if (file.starts_with("\xff\x0a") || file.starts_with("\0\0\0\x0cJXL "sv)) return "JPEG XL";
  if (file.starts_with("8BPS")) return "Photoshop";
  if (file.starts_with("\x76\x2f\x31\x01")) return "OpenEXR";
  if (file.starts_with("%PDF")) return "PDF";
  const std::string_view brand = file.size() > 12 && file.substr(4, 4) == "ftyp" ? file.substr(8, 4) : "";
  if (brand.starts_with("hei") || brand.starts_with("hev") || brand == "mif1" || brand == "msf1")
    return "HEIC";
  return nullptr;
}

}  // namespace

const Codec& codec_of(std::string_view file) {
  for (const Codec* codec : {&jpeg_codec, &png_codec, &webp_codec, &gif_codec, &avif_codec, &tiff_codec,
                             &bmp_codec, &other_codec}) {
    if (codec->recognises(file)) return *codec;
  }
  if (const char* name = unsupported_format(file)) {
    throw DataError(cat("the image is in the format ", name,
                        ", which libwds does not decode; convert it to JPEG, PNG or WebP, give the field a "
                        "decoder of your own, or skip such samples"));
  }
  throw DataError(file.empty()                  ? "the image is empty; replace it"
                  : trim(file).starts_with('<') ? "not an image but an HTML or XML page; replace it"
                                                : cat("not an image in a known format (it starts with ",
                                                      quote(file.substr(0, 12)), "); replace it"));
}

}  // namespace wds::image
