#include "audio/sound_file.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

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

Sound read_one_sound(std::string_view file, const DecodeContext& context, Clock clock) {
  std::optional<Sound> sound =
      starts_like_mp3(file) ? read_mp3(file, context) : read_with_sndfile(file, context);
  if (!sound && is_for_sndfile(file))
    throw DataError("not sound in a known format, or its header is damaged; replace it");
  if (!sound)
    sound =
        clock == Clock::of_video ? read_in_step_with_video(file, context) : read_with_ffmpeg(file, context);
  if (!sound) throw DataError("the file has no sound track; replace it, or skip such samples");
  return std::move(*sound);
}

std::optional<Seekable> as_seekable(std::string_view file) {
  if (chained_ogg_files(file).size() > 1) return std::nullopt;
  return starts_like_mp3(file) ? seek_in_mp3(file) : seek_with_sndfile(file);
}

}  // namespace

Sound read_sound(std::string_view file, const Conversion& conversion, const DecodeContext& context,
                 Clock clock) {
  const std::vector<std::string_view> files = chained_ogg_files(file);
  Sound sound = read_one_sound(files[0], context, clock);
  for (const std::string_view later : std::span(files).subspan(1)) {
    const Sound more = read_one_sound(later, context, clock);
    if (more.rate != sound.rate || more.channels != sound.channels)
      throw DataError("the sound's rate or channels change; convert it to one format");
    std::ranges::copy(more.samples, sound.grow(more.frames(), context.limits));
  }
  return converted(std::move(sound), conversion, context.limits);
}

SoundFile::SoundFile(Bytes file, const Conversion& conversion, Clock clock, const DecodeContext& context)
    : file_(std::move(file)), conversion_(conversion), seekable_(as_seekable(file_.view())) {
  if (!seekable_) whole_ = read_sound(file_.view(), conversion, context, clock);
  rate_ = seekable_ ? conversion.rate.value_or(seekable_->rate) : whole_.rate;
  frames_ = seekable_ ? std::llround(static_cast<double>(seekable_->frames) * rate_ / seekable_->rate)
                      : whole_.frames();
}

Array SoundFile::read(std::int64_t first, std::int64_t count, const DecodeContext& context) const {
  if (!seekable_) return whole_.planar(first, count, context.limits);
  // The resampler looks to both sides of a frame. It must start where both rates have a frame at once.
  const std::int64_t margin = rate_ == seekable_->rate ? 0 : 512 * (1 + rate_ / seekable_->rate);
  const int periods_a_second = std::gcd(rate_, seekable_->rate);
  const std::int64_t period = rate_ / periods_a_second;
  const std::int64_t stored_period = seekable_->rate / periods_a_second;
  const std::int64_t first_period = std::max<std::int64_t>(0, first - margin) / period;
  const std::int64_t begin = std::min(seekable_->frames, first_period * stored_period);
  const std::int64_t end =
      std::min(seekable_->frames, ((first + count + margin) / period + 1) * stored_period);
  if (2 * (end - begin) > seekable_->frames)
    return read_sound(file_.view(), conversion_, context).planar(first, count, context.limits);
  return converted(seekable_->read(begin, end - begin, context), conversion_, context.limits)
      .planar(first - first_period * period, count, context.limits);
}

}  // namespace wds::audio
