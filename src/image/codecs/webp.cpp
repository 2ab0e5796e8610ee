// Takes the place of opencv_codecs.cpp in a build without OpenCV, where WebP is the only other format.

#include <webp/decode.h>
#include <webp/encode.h>

#include <memory>

#include "core/text.hpp"
#include "image/codecs/readers.hpp"
#include "image/pixels.hpp"
#include "wds/core/error.hpp"

namespace wds::image {

bool has_opencv() { return false; }

Reader other_reader(const std::string& extension) {
  if (extension != "webp") {
    throw UsageError(
        "this libwds was built without OpenCV; give the field a decoder of your own, or store it as JPEG, "
        "PNG or WebP");
  }
  const int version = WebPGetDecoderVersion();
  return {cat("libwebp ", version >> 16, ".", version >> 8 & 0xff, ".", version & 0xff)};
}

std::optional<Array> decode_other_format(std::string_view file, std::string_view format, Keep /*keep*/) {
  if (format != "WebP") {
    throw DataError(cat(
        "this libwds was built without OpenCV, so it cannot decode a ", format,
        " image; give the field a decoder of your own, store it as JPEG, PNG or WebP, or skip such samples"));
  }
  const auto* data = reinterpret_cast<const std::uint8_t*>(file.data());
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(data, file.size(), &features) != VP8_STATUS_OK) return std::nullopt;
  const Pixels pixels(features.width, features.height, features.has_alpha != 0 ? 4 : 3);
  const auto decode_into = pixels.channels == 4 ? WebPDecodeRGBAInto : WebPDecodeRGBInto;
  const int stride = static_cast<int>(pixels.stride());
  if (decode_into(data, file.size(), pixels.row(0), pixels.bytes.size(), stride) == nullptr)
    return std::nullopt;
  return array_of(pixels);
}

Bytes encode_other_format(const Pixels& pixels, const std::string& format) {
  if (format != "webp")
    throw UsageError(cat("this libwds was built without OpenCV, so it cannot write ", format, "; use png"));
  const Pixels colour = with_channels(pixels, pixels.channels == 4 ? 4 : 3);
  const auto encode_losslessly = colour.channels == 4 ? WebPEncodeLosslessRGBA : WebPEncodeLosslessRGB;
  std::uint8_t* file = nullptr;
  const std::size_t size =
      encode_losslessly(colour.row(0), colour.width, colour.height, static_cast<int>(colour.stride()), &file);
  const std::unique_ptr<std::uint8_t, void (*)(void*)> owner(file, WebPFree);
  return Bytes::copy_of({reinterpret_cast<const char*>(file), size});
}

}  // namespace wds::image
