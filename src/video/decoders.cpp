#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "audio/sound.hpp"
#include "codec/formats.hpp"
#include "core/text.hpp"
#include "image/resize/view.hpp"
#include "video/verifier.hpp"
#include "video/video_file.hpp"
#include "wds/core/error.hpp"

namespace wds::video {
namespace {

std::string checked_name(const image::Format& format) {
  if (format.as_stored) throw UsageError("video has no stored form; use a spec such as rgb8");
  return format.name();
}

std::string checked_name(const ClipOptions& clip) {
  constexpr int most = 1'000'000;
  constexpr std::array starts{"random", "beginning", "middle", "spread"};
  constexpr std::array rules{"repeat_last", "loop", "fail"};
  const bool rate_fits = !clip.rate || (*clip.rate > 0 && *clip.rate <= most && clip.stride == 1);
  if (std::min(clip.frames, clip.stride) < 1 || std::max(clip.frames, clip.stride) > most || !rate_fits)
    throw UsageError(cat("a clip needs 1 to ", most, " frames, and either a stride or a rate in that range"));
  return cat(clip.frames, " frames, ", clip.rate ? cat("rate ", *clip.rate) : cat("stride ", clip.stride),
             ", ", starts.at(static_cast<std::size_t>(clip.start)), ", ",
             rules.at(static_cast<std::size_t>(clip.when_short)),
             clip.sound ? ", sound" + audio::checked_settings(*clip.sound) : "");
}

std::vector<std::size_t> all_frames(const VideoFile& video) {
  std::vector<std::size_t> numbers(video.times().size());
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

audio::Sound sound_track(const Bytes& bytes, const audio::Conversion& conversion,
                         const DecodeContext& context) {
  std::optional<audio::Sound> sound = audio::read_with_ffmpeg(bytes.view(), context, true);
  if (!sound) return {.channels = conversion.channels.value_or(1), .rate = conversion.rate.value_or(0)};
  return audio::converted(std::move(*sound), conversion, context.limits);
}

/// The sound between two times of the video. A video without a sound track gives an empty array.
Array sound_between(const audio::Sound& sound, double from, double to, const Limits& limits) {
  constexpr double farthest = 1e15;
  const auto frames_in = [&](double seconds) {
    return std::llround(std::clamp(seconds * sound.rate, -farthest, farthest));
  };
  return sound.planar(frames_in(from - sound.start), sound.samples.empty() ? 0 : frames_in(to - from),
                      limits);
}

/// Decodes frames into one array, in any order and with repeats. With a crop, the first frame's size decides
/// it.
Array decode_frames(VideoFile& video, const std::vector<std::size_t>& numbers,
                    const image::ResizeOptions& options, const image::Crop* crop, DecodeContext& context) {
  std::multimap<std::size_t, std::size_t> rows;  // By the frame that they show.
  for (std::size_t row = 0; row < numbers.size(); ++row) rows.emplace(numbers[row], row);
  std::vector<std::size_t> wanted;
  for (auto entry = rows.begin(); entry != rows.end(); entry = rows.upper_bound(entry->first))
    wanted.push_back(entry->first);

  const image::Format& format = options.format;
  std::optional<Array> frames;
  std::optional<image::View> view;
  video.decode(wanted, [&](std::size_t number, const ffmpeg::Frame& frame) {
    const image::Pixels pixels = video.pixels_of(frame, format.channels);
    if (!frames) {
      const image::Size whole(pixels.width, pixels.height);
      if (crop != nullptr) view = crop->draw(whole, context.random);
      if (view && options.box) context.further.set(cat(context.field, ".box"), image::box_of(*view, whole));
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
      image::resize_view(image::array_of(pixels), *view, options, target);
    } else {
      const image::RowWriter writer(target, format, {});
      for (int y = 0; y < pixels.height; ++y) writer.write(y, pixels.row(y), pixels.width);
    }
    while (++entry != end)
      std::copy_n(target.bytes().data(), target.bytes().size(), frames->row(entry->second).bytes().data());
  });
  return frames.value();
}

Decoder clip_decoder(std::string_view field, const ClipOptions& clip, const image::ResizeOptions& options,
                     std::optional<image::Crop> crop) {
  if (!options.masks.empty() || !options.photos.empty())
    throw UsageError("a clip's crop cannot take other fields with it; ask for its box");
  const std::string format = checked_name(options.format);
  std::string name = cat("clip(", field, ", ", checked_name(clip), ", ", crop ? crop->name : format, ")");
  return image::required_decoder(
      std::move(name), field, [=, crop = std::move(crop)](const Bytes& bytes, DecodeContext& context) {
        VideoFile video(bytes.view(), context);
        const std::vector<std::size_t> numbers = choose_frames(video.times(), clip, context.random);
        Array frames = decode_frames(video, numbers, options, crop ? &*crop : nullptr, context);
        std::vector<double> times;
        times.reserve(numbers.size());
        for (const std::size_t number : numbers) times.push_back(video.times()[number]);
        context.further.set(cat(context.field, ".times"), Array::of(times));
        if (!clip.sound) return frames;

        const audio::Sound sound = sound_track(bytes, *clip.sound, context);
        context.further.set(
            cat(context.field, ".waveform"),
            sound_between(sound, times[0], video.end_of(std::ranges::max(numbers)), context.limits));
        return frames;
      });
}

}  // namespace

Decoder decoder(image::Format format, std::optional<audio::Conversion> sound) {
  return {cat("video(", checked_name(format), sound ? ", sound" + audio::checked_settings(*sound) : "", ")"),
          video_extensions(), [format, sound](const Bytes& bytes, DecodeContext& context) {
            VideoFile video(bytes.view(), context);
            Fields named{
                {"frames", decode_frames(video, all_frames(video), {.format = format}, nullptr, context)},
                {"times", Array::of(video.times())}};
            if (!sound) return named;
            const audio::Sound track = sound_track(bytes, *sound, context);
            named.set("waveform", sound_between(track, video.times()[0],
                                                std::max(video.end_of(video.times().size() - 1),
                                                         track.start + static_cast<double>(track.frames()) /
                                                                           std::max(1, track.rate)),
                                                context.limits));
            named.set("rate", track.rate);
            return named;
          }};
}

Decoder verifier() {
  return {"verify video", video_extensions(), [](const Bytes& bytes, DecodeContext& context) {
            const ffmpeg::Backend& ffmpeg = ffmpeg::backend("video");
            // Browsers record speech as webm or mp4 with no picture.
            const bool has_sound = ffmpeg.read_sound(bytes.view(), context, false).has_value();
            if (has_sound && !ffmpeg.open_video(bytes.view(), context)) return Value();
            VideoFile video(bytes.view(), context);
            video.decode(all_frames(video), [](std::size_t, const ffmpeg::Frame&) {});
            return Value();
          }};
}

Decoder clip(std::string_view field, const ClipOptions& clip, image::Format format) {
  return clip_decoder(field, clip, {.format = format}, std::nullopt);
}

Decoder random_resized_crop(std::string_view field, const ClipOptions& clip, image::Size size,
                            const image::CropOptions& options) {
  return clip_decoder(field, clip, options.resize, image::random_resized(size, options));
}

Decoder resize_center_crop(std::string_view field, const ClipOptions& clip, int shorter_side,
                           image::Size size, const image::ResizeOptions& options) {
  return clip_decoder(field, clip, options, image::central(shorter_side, size, options));
}

}  // namespace wds::video
