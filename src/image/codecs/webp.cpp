#include "image/codecs/webp.hpp"

#include <webp/decode.h>
#include <webp/demux.h>
#include <webp/encode.h>

#include <algorithm>
#include <memory>

#include "core/stored_numbers.hpp"
#include "core/text.hpp"
#include "image/codecs/codec.hpp"
#include "image/codecs/exif.hpp"
#include "wds/core/error.hpp"

namespace wds::image {
namespace {

void require_webp(bool holds) {
  if (!holds) throw DataError("the WebP image is damaged or truncated; replace it");
}

WebPData data_of(std::string_view file) {
  return {reinterpret_cast<const std::uint8_t*>(file.data()), file.size()};
}

bool is_webp(std::string_view file) {
  return file.size() >= 12 && file.starts_with("RIFF") && file.substr(8, 4) == "WEBP";
}

WebPBitstreamFeatures features_of(std::string_view file) {
  WebPBitstreamFeatures features{};
  require_webp(WebPGetFeatures(data_of(file).bytes, file.size(), &features) == VP8_STATUS_OK);
  return features;
}

Size webp_size(std::string_view file) {
  const WebPBitstreamFeatures features = features_of(file);
  return checked_pixels(features.width, features.height);
}

/// Widens `region` by `margin`, and so that it starts where a colour sample does.
WebPDecoderConfig config_for(Rect& region, Size size, int margin) {
  const int left = std::max(0, region.x - margin) / 2 * 2;
  const int top = std::max(0, region.y - margin) / 2 * 2;
  region = {left, top, std::min(size.width, region.x + region.width + margin) - left,
            std::min(size.height, region.y + region.height + margin) - top};
  WebPDecoderConfig config;
  require_webp(WebPInitDecoderConfig(&config) != 0);
  config.options.use_cropping = 1;
  config.options.crop_left = region.x;
  config.options.crop_top = region.y;
  config.options.crop_width = region.width;
  config.options.crop_height = region.height;
  config.output.is_external_memory = 1;
  return config;
}

void decode_as_configured(std::string_view file, WebPDecoderConfig& config) {
  const VP8StatusCode status = WebPDecode(data_of(file).bytes, file.size(), &config);
  if (status == VP8_STATUS_OUT_OF_MEMORY) throw std::bad_alloc();
  require_webp(status == VP8_STATUS_OK);
}

Pixels first_frame(std::string_view file, Size size) {
  const WebPData data = data_of(file);
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> frames(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  std::uint8_t* canvas = nullptr;
  int time = 0;
  require_webp(frames && WebPAnimDecoderGetNext(frames.get(), &canvas, &time) != 0);
  Pixels pixels(size.width, size.height, 4);
  std::copy_n(canvas, pixels.bytes.size(), pixels.row(0));
  return pixels;
}

Array decode_webp(std::string_view file, const Format& format, const Limits& limits) {
  const Size size = webp_size(file);
  checked_pixels(size.width, size.height, limits);
  const std::optional<StillWebP> still = StillWebP::of(file);
  if (!still)
    return array_of(with_channels(first_frame(file, size), features_of(file).has_alpha != 0 ? 4 : 3));
  Rect all{0, 0, size.width, size.height};
  return array_of(still->decode(all, format.as_stored ? still->has_alpha() : format.channels == 4));
}

int webp_orientation(std::string_view file) {
  const WebPData data = data_of(file);
  const std::unique_ptr<WebPDemuxer, void (*)(WebPDemuxer*)> chunks(WebPDemux(&data), WebPDemuxDelete);
  const auto content = [&](const char* name) -> std::string_view {
    WebPChunkIterator found{};
    if (!chunks || WebPDemuxGetChunk(chunks.get(), name, 1, &found) == 0) return {};
    return {reinterpret_cast<const char*>(found.chunk.bytes), found.chunk.size};
  };
  return orientation_in(content("EXIF"), content("XMP "));
}

}  // namespace

const Codec webp_codec{is_webp, webp_size, webp_orientation, decode_webp};

std::optional<StillWebP> StillWebP::of(std::string_view file) {
  constexpr int lossy = 1;
  if (!is_webp(file)) return std::nullopt;
  if (file.size() < 8 + little_endian_at(file, 4, 4))
    throw DataError("the WebP image is truncated; replace it");
  const WebPBitstreamFeatures features = features_of(file);
  if (features.has_animation != 0) return std::nullopt;
  StillWebP still;
  still.file_ = file;
  still.size_ = {features.width, features.height};
  still.has_alpha_ = features.has_alpha != 0;
  still.is_lossy_ = features.format == lossy;
  return still;
}

Pixels StillWebP::decode(Rect& region, bool with_alpha, const Bytes& memory) const {
  // Colour at the edge of what is decoded is not blended with its neighbour's, hence the margin.
  WebPDecoderConfig config = config_for(region, size_, 2);
  Pixels pixels(region.width, region.height, with_alpha ? 4 : 3, memory);
  config.output.colorspace = with_alpha ? MODE_RGBA : MODE_RGB;
  config.output.u.RGBA = {pixels.row(0), static_cast<int>(pixels.stride()), pixels.bytes.size()};
  decode_as_configured(file_, config);
  return pixels;
}

std::optional<YCbCr> StillWebP::decode_planes(Rect region, const Bytes& memory) const {
  if (!is_lossy_) return std::nullopt;
  WebPDecoderConfig config = config_for(region, size_, 0);
  const std::size_t width = region.width;
  const std::size_t half_width = (width + 1) / 2;
  const std::size_t luma_bytes = width * region.height;
  const std::size_t colour_bytes = half_width * ((region.height + 1) / 2);
  const std::size_t bytes = luma_bytes + 2 * colour_bytes + Planes::spare;
  YCbCr planes{size_, 2, true, {}, memory.size() >= bytes ? memory : Bytes::allocate(bytes)};

  WebPYUVABuffer& out = config.output.u.YUVA;
  config.output.colorspace = MODE_YUV;
  out.y = reinterpret_cast<std::uint8_t*>(planes.memory.data());
  out.u = out.y + luma_bytes;
  out.v = out.u + colour_bytes;
  out.y_stride = region.width;
  out.u_stride = out.v_stride = static_cast<int>(half_width);
  out.y_size = luma_bytes;
  out.u_size = out.v_size = colour_bytes;
  decode_as_configured(file_, config);
  planes.planes = {{out.y, width, region.x, region.y},
                   {out.u, half_width, region.x / 2, region.y / 2},
                   {out.v, half_width, region.x / 2, region.y / 2}};
  return planes;
}

Reader webp_reader() {
  const int version = WebPGetDecoderVersion();
  return {cat("libwebp ", version >> 16, ".", version >> 8 & 0xff, ".", version & 0xff)};
}

Bytes encode_webp(const Pixels& pixels) {
  const Pixels colour = with_channels(pixels, pixels.channels == 4 ? 4 : 3);
  const auto encode_losslessly = colour.channels == 4 ? WebPEncodeLosslessRGBA : WebPEncodeLosslessRGB;
  std::uint8_t* file = nullptr;
  const std::size_t size =
      encode_losslessly(colour.row(0), colour.width, colour.height, static_cast<int>(colour.stride()), &file);
  const std::unique_ptr<std::uint8_t, void (*)(void*)> owner(file, WebPFree);
  return Bytes::copy_of({reinterpret_cast<const char*>(file), size});
}

}  // namespace wds::image
