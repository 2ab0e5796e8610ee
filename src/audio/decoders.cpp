#include <algorithm>
#include <array>
#include <cmath>

#include "audio/sound.hpp"
#include "codec/formats.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds::audio {
namespace {

/// FFmpeg would be more lenient with these, so damage that libsndfile refuses must not be passed on to it.
bool is_for_sndfile(std::string_view file) {
  const std::string_view start = trim(file).substr(0, 4);
  return file.size() < 64 || start.starts_with('<') || start == "fLaC" || start == "FORM" ||
         start == ".snd" || (start == "RIFF" && file.substr(8, 4) == "WAVE");
}

/// libsndfile takes a cut Ogg file as far as it goes, and only the first of several that follow each other.
/// This walks the pages, throws if the last is incomplete, and returns the files.
std::vector<std::string_view> chained_ogg_files(std::string_view file) {
  constexpr std::size_t header = 27;  // Its last byte counts the sizes that follow it.
  constexpr unsigned begins_stream = 2;
  const auto byte = [&](std::size_t at) -> std::size_t {
    return at < file.size() ? static_cast<unsigned char>(file[at]) : 0;
  };
  std::vector<std::string_view> files;
  std::size_t start = 0;
  bool after_data = false;
  for (std::size_t at = 0; file.substr(at).starts_with("OggS");) {
    const bool begins = (byte(at + 5) & begins_stream) != 0;
    if (begins && after_data) files.push_back(file.substr(start, at - start));
    if (begins && after_data) start = at;
    after_data = !begins;
    std::size_t end = at + header + byte(at + header - 1);
    for (std::size_t size = 0; size < byte(at + header - 1); ++size) end += byte(at + header + size);
    if (end > file.size()) throw DataError("the sound is truncated; replace it");
    at = end;
  }
  files.push_back(file.substr(start));
  return files;
}

Sound read_one_sound(std::string_view file, const DecodeContext& context) {
  std::optional<Sound> sound =
      starts_like_mp3(file) ? read_mp3(file, context) : read_with_sndfile(file, context);
  if (!sound && is_for_sndfile(file))
    throw DataError("not sound in a known format, or its header is damaged; replace it");
  if (!sound) sound = read_with_ffmpeg(file, context);
  if (!sound) throw DataError("the file has no sound track; replace it, or skip such samples");
  return std::move(*sound);
}

Sound read_sound(const Bytes& bytes, const Conversion& conversion, const DecodeContext& context) {
  const std::vector<std::string_view> files = chained_ogg_files(bytes.view());
  Sound sound = read_one_sound(files[0], context);
  for (const std::string_view file : std::span(files).subspan(1)) {
    const Sound more = read_one_sound(file, context);
    if (more.rate != sound.rate || more.channels != sound.channels)
      throw DataError("the sound's rate or channels change; convert it to one format");
    std::ranges::copy(more.samples, sound.grow(more.frames(), context.limits));
  }
  return converted(std::move(sound), conversion, context.limits);
}

Value decode_waveform(const Sound& sound, const WaveformOptions& options, DecodeContext& context) {
  const std::int64_t wanted = options.seconds ? std::llround(*options.seconds * sound.rate) : sound.frames();
  const std::int64_t real = std::min(wanted, sound.frames());
  const std::int64_t room = sound.frames() - real;
  const std::int64_t first = options.start == Start::random
                                 ? static_cast<std::int64_t>(context.random.below(room + 1))
                             : options.start == Start::middle ? room / 2
                                                              : 0;
  const bool pads = options.seconds && options.pad;
  const std::int64_t frames = pads ? wanted : real;
  const Shape shape = sound.channels == 1 ? Shape{frames} : Shape{sound.channels, frames};
  checked_size(DType::float32, shape, context.limits);
  Array result = pads ? context.allocate(DType::float32, shape) : Array(DType::float32, shape);
  float* out = result.values<float>().data();
  for (int channel = 0; channel < sound.channels; ++channel) {
    for (std::int64_t frame = 0; frame < frames; ++frame)
      *out++ = frame < real ? sound.samples[(first + frame) * sound.channels + channel] : 0;
  }
  if (pads) context.further.set(cat(context.field, ".length"), real);
  return result;
}

}  // namespace

Decoder decoder(const Conversion& conversion) {
  return {
      "audio" + checked_settings(conversion),
      {"wav", "flac", "ogg", "oga", "opus", "mp3", "mp2", "aiff", "aif",  "au",  "caf",
       "sph", "m4a",  "m4b", "aac", "ac3",  "amr", "wma", "mka",  "weba", "ape", "wv"},
      [conversion](const Bytes& bytes, DecodeContext& context) {
        const Sound sound = read_sound(bytes, conversion, context);
        return Fields{{"waveform", sound.planar(0, sound.frames(), context.limits)}, {"rate", sound.rate}};
      }};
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
  made.decode = [conversion, options](const Bytes& bytes, DecodeContext& context) {
    return decode_waveform(read_sound(bytes, conversion, context), options, context);
  };
  made.required = true;
  return made;
}

}  // namespace wds::audio
