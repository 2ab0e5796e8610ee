#include "image/decode_views.hpp"

#include <algorithm>

#include "image/augment/operations.hpp"
#include "image/baseline/resize.hpp"
#include "image/codecs/jpeg.hpp"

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

bool decode_baseline(const Jpeg& jpeg, const ResizeOptions& common, const std::vector<Output>& outputs) {
  const std::optional<baseline::Scan> scan = jpeg.baseline_scan();
  if (!scan || !common.dct_scaling || common.format.channels == 4) return false;
  const std::vector<ViewTaps> taps = taps_of(outputs, 1);
  const auto decoded =
      baseline::decode(*scan, region_of(taps, scan->size, 1), common.check_whole_file, scratch_memory());
  if (!decoded) return false;
  const auto is_faithful = [&](const ViewTaps& own) {
    return baseline::is_in_gamut(*scan, *decoded, region_of({&own, 1}, scan->size, 0));
  };
  if (common.format.channels > 1 && !std::ranges::all_of(taps, is_faithful)) return false;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Planes planes = baseline::resize(*scan, *decoded, taps[i].across, taps[i].down, common.format.channels);
    finish(planes, outputs[i].view.operations, *outputs[i].options, outputs[i].target);
  }
  return true;
}

void decode_with_libjpeg(Jpeg& jpeg, const ResizeOptions& common, const std::vector<Output>& outputs) {
  int reduction = common.dct_scaling ? 8 : 1;
  for (const Output& output : outputs) reduction = std::min(reduction, reduction_for(output));
  const std::vector<ViewTaps> taps = taps_of(outputs, reduction);
  Rect region = region_of(taps, {jpeg.width(), jpeg.height()}, 0);
  const Pixels pixels =
      jpeg.decode(region, reduction, common.format.channels, scratch_memory(), common.check_whole_file);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    write_view(outputs[i].view, *outputs[i].options, outputs[i].target, [&](const RowWriter& writer) {
      resize(pixels, region.x, region.y, taps[i].across, taps[i].down, writer);
    });
  }
}

}  // namespace

void decode_views(const Bytes& bytes, const ResizeOptions& common, const Limits& limits,
                  const std::function<std::vector<Output>(Size picture)>& choose) {
  std::optional<Jpeg> jpeg;
  if (is_jpeg(bytes.view())) jpeg.emplace(bytes.view(), limits);
  if (jpeg && (!common.format.exif_rotation || jpeg->orientation() == 1)) {
    const std::vector<Output> outputs = choose({jpeg->width(), jpeg->height()});
    if (!decode_baseline(*jpeg, common, outputs)) decode_with_libjpeg(*jpeg, common, outputs);
    return;
  }
  const Array picture = decode_whole(bytes, common.format, limits);
  for (const Output& output : choose(size_of_picture(picture)))
    resize_view(picture, output.view, *output.options, output.target);
}

}  // namespace wds::image
