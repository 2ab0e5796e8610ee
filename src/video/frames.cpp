#include "video/frames.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "codec/formats.hpp"
#include "wds/core/error.hpp"

namespace wds::video {

std::string checked_name(const image::Format& format) {
  if (format.as_stored) throw UsageError("video has no stored form; use a spec such as rgb8");
  return format.name();
}

audio::Sound sound_track(const Bytes& bytes, const audio::Conversion& conversion,
                         const DecodeContext& context) {
  std::optional<audio::Sound> sound = audio::read_with_ffmpeg(bytes.view(), context, true);
  if (!sound) return {.channels = conversion.channels.value_or(1), .rate = conversion.rate.value_or(0)};
  return audio::converted(std::move(*sound), conversion, context.limits);
}

Array sound_between(const audio::Sound& sound, double from, double to, const Limits& limits) {
  constexpr double farthest = 1e15;
  const auto frames_in = [&](double seconds) {
    return std::llround(std::clamp(seconds * sound.rate, -farthest, farthest));
  };
  return sound.planar(frames_in(from - sound.start), sound.samples.empty() ? 0 : frames_in(to - from),
                      limits);
}

Frames decode_frames(VideoFile& video, const std::vector<std::size_t>& numbers,
                     const image::ResizeOptions& options, image::SharedDraw* draw,
                     const DecodeContext& context) {
  std::multimap<std::size_t, std::size_t> rows;  // By the frame that they show.
  for (std::size_t row = 0; row < numbers.size(); ++row) rows.emplace(numbers[row], row);
  std::vector<std::size_t> wanted;
  for (auto entry = rows.begin(); entry != rows.end(); entry = rows.upper_bound(entry->first))
    wanted.push_back(entry->first);

  const image::Format& format = options.format;
  std::optional<Array> frames;
  std::optional<Array> box;
  std::optional<image::View> view;
  video.decode(wanted, [&](std::size_t number) {
    const Array picture = video.picture(format);
    if (!frames) {
      const image::Size whole = image::size_of_picture(picture);
      if (draw != nullptr) view = draw->view_for(whole);
      if (view && options.box) box = image::box_of(*view, whole);
      const image::Size size = view ? view->size : whole;
      Shape shape = image::RowWriter::shape(format, size.width, size.height);
      shape.insert(shape.begin(), std::ssize(numbers));
      const DType dtype = image::RowWriter::dtype(format);
      checked_size(dtype, shape, context.limits);
      frames = view ? context.allocate(dtype, shape) : Array(dtype, shape);
    }
    auto [entry, end] = rows.equal_range(number);
    const Array target = frames->row(entry->second);
    if (view) {
      image::resize_view(picture, *view, options, target);
    } else {
      image::RowWriter(target, format, {}).write_all(picture);
    }
    while (++entry != end)
      std::copy_n(target.bytes().data(), target.bytes().size(), frames->row(entry->second).bytes().data());
  });
  return {frames.value(), box};
}

Array times_of(const std::vector<double>& times, const std::vector<std::size_t>& numbers) {
  std::vector<double> own;
  own.reserve(numbers.size());
  for (const std::size_t number : numbers) own.push_back(times[number]);
  return Array::of(own);
}

}  // namespace wds::video
