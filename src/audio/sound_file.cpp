#include "audio/sound_file.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "audio/framing.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds::audio {
namespace {

Sound read_as_it_is(std::string_view file, const DecodeContext& context, Clock clock) {
  std::optional<Sound> sound =
      starts_like_mp3(file) ? read_mp3(file, context) : read_with_sndfile(file, context);
  // Such a file is no sound for FFmpeg either, so its error must not ask for FFmpeg.
  if (!sound && (file.size() < 64 || trim(file).starts_with('<')))
    throw DataError("not sound in a known format, or its header is damaged; replace it");
  if (!sound)
    sound =
        clock == Clock::of_video ? read_in_step_with_video(file, context) : read_with_ffmpeg(file, context);
  if (!sound) throw DataError("the file has no sound track; replace it, or skip such samples");
  return std::move(*sound);
}

Sound read_untagged(std::string_view file, const DecodeContext& context, Clock clock) {
  if (const std::optional<std::string> mended = with_lengths_filled_in(file))
    return read_as_it_is(*mended, context, clock);
  return read_as_it_is(file, context, clock);
}

Sound read_one_sound(std::string_view file, const DecodeContext& context, Clock clock) {
  const std::string_view plain = without_trailing_tags(file);
  try {
    return read_untagged(plain, context, clock);
  } catch (const DataError&) {
    if (plain.size() == file.size()) throw;
    return read_untagged(file, context, clock);
  }
}

std::optional<Seekable> as_seekable(std::string_view file) {
  file = without_trailing_tags(without_leading_tags(file));
  if (chained_ogg_files(file).size() > 1 || with_lengths_filled_in(file)) return std::nullopt;
  return starts_like_mp3(file) ? seek_in_mp3(file) : seek_with_sndfile(file);
}

}  // namespace

Sound read_sound(std::string_view file, const Conversion& conversion, const DecodeContext& context,
                 Clock clock) {
  const std::vector<std::string_view> files = chained_ogg_files(without_leading_tags(file));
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
