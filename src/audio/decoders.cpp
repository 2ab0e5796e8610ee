#include <algorithm>
#include <array>
#include <cmath>

#include "audio/sound_file.hpp"
#include "codec/dispatch.hpp"
#include "codec/formats.hpp"
#include "codec/frame_times.hpp"
#include "core/errors.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds::audio {
namespace {

using Sounds = std::vector<std::pair<std::string, SoundFile>>;

/// A plain array of `frames` frames that starts with those in `part`.
Array waveform_of(const Array& part, std::int64_t frames, bool fits_batch, const DecodeContext& context) {
  const std::int64_t channels = part.shape()[0];
  const Shape shape = channels == 1 ? Shape{frames} : Shape{channels, frames};
  checked_size(DType::float32, shape, context.limits);
  if (!fits_batch) return {DType::float32, shape, part.bytes()};
  Array result = context.allocate(DType::float32, shape);
  float* out = result.values<float>().data();
  for (std::int64_t channel = 0; channel < channels; ++channel) {
    out = std::ranges::copy(part.row(channel).values<float>(), out).out;
    out = std::fill_n(out, frames - part.shape()[1], 0.0F);
  }
  return result;
}

/// Up to `most` frames of each sound from `first` on, which are padded if `padded` is given.
Fields crop_sounds(const Sounds& sounds, std::int64_t first, std::int64_t most,
                   std::optional<std::int64_t> padded, const DecodeContext& context) {
  Fields fields;
  for (const auto& [name, sound] : sounds) {
    const std::int64_t real = std::clamp<std::int64_t>(sound.frames() - first, 0, most);
    try {
      fields.set(name, waveform_of(sound.read(first, real, context), padded.value_or(real),
                                   padded.has_value(), context));
    } catch (const std::exception&) {
      if (name == context.field) throw;
      rethrow_at("field " + quote(name));
    }
    if (padded) fields.set(name + ".length", real);
  }
  return fields;
}

void open_sounds(Sounds& sounds, const Fields& files, const Conversion& conversion, Clock clock,
                 const DecodeContext& context) {
  for (const auto& [name, file] : files) {
    try {
      sounds.emplace_back(name, SoundFile(file.bytes(), conversion, clock, context));
    } catch (const std::exception&) {
      rethrow_at("field " + quote(name));
    }
  }
}

Value decode_waveforms(const Bytes& bytes, int rate, const WaveformOptions& options, DecodeContext& context) {
  const Conversion conversion{rate, options.channels};
  if (!options.seconds) {
    const Sound sound = read_sound(bytes.view(), conversion, context);
    return waveform_of(sound.planar(0, sound.frames(), context.limits), sound.frames(), false, context);
  }
  Sounds sounds;
  sounds.emplace_back(context.field, SoundFile(bytes, conversion, Clock::of_sound, context));
  open_sounds(sounds, context.companion_fields(), conversion, Clock::of_sound, context);
  const std::int64_t wanted = std::llround(*options.seconds * rate);
  std::int64_t room = INT64_MAX;
  for (const auto& [name, sound] : sounds) room = std::clamp<std::int64_t>(sound.frames() - wanted, 0, room);
  const std::int64_t first = options.start == Start::random
                                 ? static_cast<std::int64_t>(context.random.below(room + 1))
                             : options.start == Start::middle ? room / 2
                                                              : 0;
  return context.give(
      crop_sounds(sounds, first, wanted, options.pad ? std::optional(wanted) : std::nullopt, context));
}

Timeline open_waveforms(const Fields& files, int rate, const WaveformOptions& options,
                        const DecodeContext& context) {
  if (options.start != Start::random)
    throw UsageError("a waveform starts with its window; give the start to windows() instead");
  const auto sounds = std::make_shared<Sounds>();
  open_sounds(*sounds, files, {rate, options.channels}, Clock::of_video, context);
  Timeline timeline;
  for (const auto& [name, sound] : *sounds) timeline.recordings.push_back({name, sound.seconds()});
  timeline.read = [=](const Window& window, DecodeContext& reading) {
    window.require_room("a waveform", options.seconds.value_or(0));
    const auto [start, end] = window.range;
    const std::int64_t wanted = std::llround(options.seconds.value_or(window.seconds()) * rate);
    const bool pads = options.pad && (options.seconds || window.length);
    // The end of a whole window must not depend on how its times were rounded.
    const std::int64_t most = std::min<std::int64_t>(wanted, std::llround((end - start) * rate + 1e-3));
    return crop_sounds(*sounds, std::llround(start * rate), most, pads ? std::optional(wanted) : std::nullopt,
                       reading);
  };
  return timeline;
}

}  // namespace

Decoder decoder(const Conversion& conversion) {
  Decoder whole{
      "audio" + checked_settings(conversion),
      {"wav", "flac", "ogg", "oga", "opus", "mp3", "mp2", "aiff", "aif",  "au",  "caf",
       "sph", "m4a",  "m4b", "aac", "ac3",  "amr", "wma", "mka",  "weba", "ape", "wv"},
      [conversion](const Bytes& bytes, DecodeContext& context) {
        const Sound sound = read_sound(bytes.view(), conversion, context);
        return Fields{{"waveform", sound.planar(0, sound.frames(), context.limits)}, {"rate", sound.rate}};
      }};
  return refused_in_windows(std::move(whole), "audio.waveform()");
}

Fields decode(const Bytes& file, const TimeRange& range, const Conversion& conversion, const Limits& limits) {
  checked_settings(conversion);
  const DecodeContext context{.limits = limits};
  const SoundFile sound(file, conversion, Clock::of_video, context);
  const auto [start, end] = inside_recording(range, sound.seconds());
  const std::int64_t first = std::llround(start * sound.rate());
  const std::int64_t count = end < range.end ? sound.frames() : std::llround((end - start) * sound.rate());
  return {{"waveform", sound.read(first, std::min(count, sound.frames() - first), context)},
          {"rate", sound.rate()}};
}

double duration(const Bytes& file, const Limits& limits) {
  return SoundFile(file, {}, Clock::of_video, {.limits = limits}).seconds();
}

Decoder waveform(std::string_view field, int rate, const WaveformOptions& options) {
  constexpr double longest = 1e6;
  constexpr std::array starts{"random", "beginning", "middle"};
  if (options.seconds && !(*options.seconds > 0 && *options.seconds <= longest))
    throw UsageError(cat("a sound cannot be cropped to ", *options.seconds,
                         " seconds; give a length above 0, up to ", longest));
  const Conversion conversion{rate, options.channels};
  Decoder made = wds::decoder(field, {});
  made.name = cat("waveform(", field, checked_settings(conversion),
                  options.seconds
                      ? cat(", ", *options.seconds, " s, ",
                            starts.at(static_cast<std::size_t>(options.start)), options.pad ? ", padded" : "")
                      : "",
                  ")");
  made.decode = [rate, options](const Bytes& bytes, DecodeContext& context) {
    return decode_waveforms(bytes, rate, options, context);
  };
  made.open = [rate, options](const Fields& files, const std::vector<Recording>&,
                              const DecodeContext& context) {
    return open_waveforms(files, rate, options, context);
  };
  made.required = true;
  return made;
}

}  // namespace wds::audio
