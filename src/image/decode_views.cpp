#include "image/decode_views.hpp"

#include <algorithm>

#include "image/augment/operations.hpp"
#include "image/codecs/codec.hpp"
#include "image/codecs/jpeg.hpp"
#include "image/codecs/webp.hpp"
#include "image/png/plain_png.hpp"
#include "image/resize/ycbcr.hpp"

namespace wds::image {
namespace {

/// The largest of libjpeg-turbo's vectorised reductions that covers the output with room to spare. They
/// average blocks of pixels, which aliases, and only the resize that follows can smooth that away.
int reduction_for(const Output& output) {
  constexpr double spare = 1.75;  // with none, sharp photos fall to 26 dB of Pillow's resize
  const View& view = output.view;
  const double shrink = std::min(view.across.length / view.size.width, view.down.length / view.size.height);
  int reduction = view.may_alias ? 8 : 1;
  while (reduction > 1 && shrink < spare * reduction) reduction /= 2;
  return reduction;
}

/// Memory that this thread decodes into, so that it stays in the cache. Larger regions get their own.
const Bytes& scratch_memory() {
  thread_local const Bytes memory = Bytes::allocate(std::size_t{4} << 20U);
  return memory;
}

std::vector<ViewTaps> taps_of(const std::vector<Output>& outputs, int reduction) {
  std::vector<ViewTaps> all;
  all.reserve(outputs.size());
  for (const Output& output : outputs)
    all.emplace_back(output.view, output.options->interpolation, reduction);
  return all;
}

/// The smallest rectangle that holds all pixels that the taps use, and a margin where `whole` has room.
Rect region_of(std::span<const ViewTaps> all, Size whole, int margin) {
  int left = whole.width;
  int top = whole.height;
  int right = 0;
  int bottom = 0;
  for (const ViewTaps& taps : all) {
    left = std::min(left, std::max(0, taps.across.begin - margin));
    top = std::min(top, std::max(0, taps.down.begin - margin));
    right = std::max(right, std::min(whole.width, taps.across.end + margin));
    bottom = std::max(bottom, std::min(whole.height, taps.down.end + margin));
  }
  return {left, top, right - left, bottom - top};
}

/// Resizes the views from a region of the picture, whose first pixel is that of `place`.
void write_views(const Pixels& pixels, const Rect& place, const std::vector<ViewTaps>& taps,
                 const std::vector<Output>& outputs) {
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    write_view(outputs[i].view, *outputs[i].options, outputs[i].target, [&](const RowWriter& writer) {
      resize(pixels, place.x, place.y, taps[i].across, taps[i].down, writer);
    });
  }
}

/// Converts the colours of `part` at its own size. Gives nothing if the processor has no vectors.
std::optional<Pixels> in_rgb(const YCbCr& region, const Rect& part) {
  const auto unchanged = [](int start, int length) {
    return make_taps({1.0 * start, 1.0 * length, start, start + length}, length, Interpolation::bilinear, 1);
  };
  const std::optional<Planes> planes =
      resize(region, unchanged(part.x, part.width), unchanged(part.y, part.height), 3);
  if (!planes) return std::nullopt;
  Pixels pixels(part.width, part.height, 3);
  write_planes(*planes, {}, pixels.bytes.data());
  return pixels;
}

/// Resizes the views from a region whose colours are not converted yet. Returns false if there is none, or if
/// the processor has no vectors.
bool write_views(const std::optional<YCbCr>& region, int channels, const std::vector<ViewTaps>& taps,
                 const std::vector<Output>& outputs) {
  if (!region) return false;
  const auto is_faithful = [&](const ViewTaps& own) {
    return is_in_gamut(*region, region_of({&own, 1}, region->size, 0));
  };
  if (channels > 1 && !std::ranges::all_of(taps, is_faithful)) {
    const Rect part = region_of(taps, region->size, 0);
    const std::optional<Pixels> pixels = in_rgb(*region, part);
    if (pixels) write_views(*pixels, part, taps, outputs);
    return pixels.has_value();
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    std::optional<Planes> planes = resize(*region, taps[i].across, taps[i].down, channels);
    if (!planes) return false;
    finish(*planes, outputs[i].view.operations, *outputs[i].options, outputs[i].target);
  }
  return true;
}

void crop_jpeg(Jpeg& file, const ResizeOptions& common, const std::vector<Output>& outputs) {
  const Size size(file.width(), file.height());
  const int channels = common.format.channels;
  if (const std::optional<jpeg::Frame> frame = file.frame(); frame && common.dct_scaling && channels < 4) {
    const std::vector<ViewTaps> taps = taps_of(outputs, 1);
    if (write_views(jpeg::decode(*frame, region_of(taps, size, 1), common.check_whole_file, scratch_memory()),
                    channels, taps, outputs))
      return;
  }
  int reduction = common.dct_scaling && file.has_usual_sampling() ? 8 : 1;
  for (const Output& output : outputs) reduction = std::min(reduction, reduction_for(output));
  const std::vector<ViewTaps> taps = taps_of(outputs, reduction);
  Rect region = region_of(taps, size, 0);
  const Pixels pixels = file.decode(region, reduction, channels, scratch_memory(), common.check_whole_file);
  write_views(pixels, region, taps, outputs);
}

void crop_webp(const StillWebP& file, const ResizeOptions& common, const std::vector<Output>& outputs) {
  const int channels = common.format.channels;
  const std::vector<ViewTaps> taps = taps_of(outputs, 1);
  if (common.dct_scaling && channels == 3 &&
      write_views(file.decode_planes(region_of(taps, file.size(), 1), scratch_memory()), channels, taps,
                  outputs))
    return;
  Rect region = region_of(taps, file.size(), 0);
  const Pixels pixels = with_channels(file.decode(region, channels == 4, scratch_memory()), channels);
  write_views(pixels, region, taps, outputs);
}

/// Returns false if the decoder has given up.
bool crop_png(const PlainPng& file, const ResizeOptions& common, const std::vector<Output>& outputs) {
  const std::vector<ViewTaps> taps = taps_of(outputs, 1);
  const Rect region = region_of(taps, file.size(), 0);
  const std::optional<Pixels> pixels = file.decode(region, scratch_memory());
  if (pixels) write_views(with_channels(*pixels, common.format.channels), region, taps, outputs);
  return pixels.has_value();
}

}  // namespace

void decode_views(const Bytes& bytes, const ResizeOptions& common, const Limits& limits,
                  const std::function<std::vector<Output>(Size picture)>& choose) {
  const std::string_view file = bytes.view();
  std::vector<Output> outputs;
  const auto outputs_for = [&](Size size) -> const std::vector<Output>& {
    if (outputs.empty()) outputs = choose(checked_pixels(size.width, size.height, limits));
    return outputs;
  };
  if (!common.format.exif_rotation || codec_of(file).orientation(file) == 1) {
    if (is_jpeg(file)) {
      Jpeg jpeg(file, limits);
      return crop_jpeg(jpeg, common, outputs_for({jpeg.width(), jpeg.height()}));
    }
    if (const auto webp = StillWebP::of(file)) return crop_webp(*webp, common, outputs_for(webp->size()));
    if (const auto png = PlainPng::of(file); png && crop_png(*png, common, outputs_for(png->size()))) return;
  }
  const Array picture = decode_whole(bytes, common.format, limits);
  for (const Output& output : outputs_for(size_of_picture(picture)))
    resize_view(picture, output.view, *output.options, output.target);
}

}  // namespace wds::image
