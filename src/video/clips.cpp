// Clips: of one video or of several at the same times, on their own or in a window.

#include <algorithm>
#include <cmath>
#include <map>

#include "codec/frame_times.hpp"
#include "core/errors.hpp"
#include "core/text.hpp"
#include "video/frames.hpp"

namespace wds::video {
namespace {

std::string checked_clip(const ClipOptions& clip) {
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

/// Calls `use` with each of the files. FFmpeg's errors go to the file that was opened last, so only one is
/// open at a time.
template <class Use>
void for_each_video(const Fields& files, const DecodeContext& context, const Use& use) {
  for (const Field& file : files) {
    try {
      VideoFile video(file.value.bytes().view(), context);
      video.with_true_frames([&] { use(file, video); });
    } catch (const std::exception&) {
      if (file.name == context.field) throw;
      rethrow_at("field " + quote(file.name));
    }
  }
}

class ClipDecoder : public std::enable_shared_from_this<ClipDecoder> {
 public:
  ClipDecoder(const ClipOptions& clip, image::ResizeOptions options, std::optional<image::Crop> crop)
      : clip_(clip), options_(std::move(options)), crop_(std::move(crop)) {}

  /// Of several videos, the one with the lowest frame rate chooses the times, within the shortest.
  Value decode(const Bytes& bytes, DecodeContext& context) const {
    Fields files{{std::string(context.field), bytes}};
    for (const Field& other : context.companion_fields()) files.set(other.name, other.value);
    Field leader = *files.begin();
    double shortest = HUGE_VAL;
    double longest_step = 0;
    for_each_video(files.size() > 1 ? files : Fields(), context,
                   [&](const Field& file, const VideoFile& video) {
                     const Recording own = video.recording();
                     shortest = std::min(shortest, own.seconds);
                     const double step = own.seconds / static_cast<double>(own.times.size());
                     if (step > longest_step + time_rounding)
                       std::tie(leader, longest_step) = std::tie(file, step);
                   });
    files.erase(leader.name);

    std::optional<image::SharedDraw> draw;
    Fields fields;
    const auto add = [&](const Field& file, VideoFile& video, const std::vector<std::size_t>& numbers) {
      add_frames(fields, file.name, video, numbers, draw, context);
      fields.set(file.name + ".times", times_of(video.times(), numbers));
      if (!clip_.sound) return;
      fields.set(
          file.name + ".waveform",
          sound_between(sound_track(file.value.bytes(), *clip_.sound, context), video.times()[numbers[0]],
                        video.end_of(std::ranges::max(numbers)), context.limits));
    };
    std::vector<double> chosen;
    for_each_video({leader}, context, [&](const Field& file, VideoFile& video) {
      std::vector<double> times = video.times();
      times.resize(last_frame_in(times, {times[0], times[0] + shortest}) + 1);
      const std::vector<std::size_t> numbers = choose_frames(times, clip_, context.random);
      chosen.clear();
      for (const std::size_t number : numbers) chosen.push_back(times[number] - times[0]);
      add(file, video, numbers);
    });
    for_each_video(files, context, [&](const Field& file, VideoFile& video) {
      std::vector<std::size_t> numbers;
      numbers.reserve(chosen.size());
      for (const double time : chosen) numbers.push_back(frame_at(video.times(), video.times()[0] + time));
      add(file, video, numbers);
    });
    return context.give(std::move(fields));
  }

  Timeline open(const Fields& files, const DecodeContext& context) const {
    if (clip_.stride != 1)
      throw UsageError(
          "in a window, frames are chosen by their times; give the clip a rate in place of a stride");
    if (clip_.start != Start::random)
      throw UsageError("a clip starts with its window; give the start to windows() instead");
    Timeline timeline;
    const auto sounds = std::make_shared<std::map<std::string, audio::Sound>>();
    for_each_video(files, context, [&](const Field& file, const VideoFile& video) {
      timeline.recordings.emplace_back(video.recording()).field = file.name;
      if (clip_.sound) (*sounds)[file.name] = sound_track(file.value.bytes(), *clip_.sound, context);
    });
    timeline.read = [self = shared_from_this(), files, sounds](const Window& window, DecodeContext& reading) {
      return self->read(files, *sounds, window, reading);
    };
    return timeline;
  }

 private:
  Fields read(const Fields& files, const std::map<std::string, audio::Sound>& sounds, const Window& window,
              DecodeContext& context) const {
    std::optional<image::SharedDraw> draw;
    Fields fields;
    for_each_video(files, context, [&](const Field& file, VideoFile& video) {
      const std::vector<double> times = video.recording().times;
      const std::vector<std::size_t> numbers = frames_in_window(times, clip_, window);
      add_frames(fields, file.name, video, numbers, draw, context);
      fields.set(file.name + ".times", times_of(times, numbers));
      if (!clip_.sound) return;
      const audio::Sound& sound = sounds.at(file.name);
      const double start = video.times()[0] + window.range.start;
      const Array waveform = sound_between(sound, start, start + window.seconds(), context.limits);
      const auto real =
          static_cast<std::size_t>(std::ceil((window.range.end - window.range.start) * sound.rate));
      for (std::int64_t channel = 0; channel < waveform.shape()[0]; ++channel) {
        const std::span<float> levels = waveform.row(channel).values<float>();
        std::ranges::fill(levels.subspan(std::min(real, levels.size())), 0);
      }
      fields.set(file.name + ".waveform", waveform);
    });
    return fields;
  }

  void add_frames(Fields& fields, const std::string& name, VideoFile& video,
                  const std::vector<std::size_t>& numbers, std::optional<image::SharedDraw>& draw,
                  DecodeContext& context) const {
    if (crop_ && !draw) draw.emplace(*crop_, context.random);
    const Frames frames = decode_frames(video, numbers, options_, draw ? &*draw : nullptr, context);
    fields.set(name, frames.pixels);
    if (frames.box) fields.set(name + ".box", *frames.box);
  }

  ClipOptions clip_;
  image::ResizeOptions options_;
  std::optional<image::Crop> crop_;
};

Decoder clip_decoder(std::string_view field, const ClipOptions& clip, const image::ResizeOptions& options,
                     std::optional<image::Crop> crop) {
  if (!options.masks.empty() || !options.photos.empty())
    throw UsageError("a clip's crop cannot take other fields with it; ask for its box");
  if (!options.into.empty()) throw UsageError("clips cannot form a list; leave them in their fields");
  const std::string format = checked_name(options.format);
  std::string name = cat("clip(", field, ", ", checked_clip(clip), ", ", crop ? crop->name : format, ")");
  const auto own = std::make_shared<const ClipDecoder>(clip, options, std::move(crop));
  Decoder made = image::required_decoder(
      std::move(name), field,
      [own](const Bytes& bytes, DecodeContext& context) { return own->decode(bytes, context); });
  made.open = [own](const Fields& files, const std::vector<Recording>&, const DecodeContext& context) {
    return own->open(files, context);
  };
  return made;
}

}  // namespace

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
