#include <sndfile.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "audio/sound.hpp"
#include "audio/speakers.hpp"
#include "codec/cut_files.hpp"
#include "codec/formats.hpp"
#include "core/cancel.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds::audio {
namespace {

/// A file in memory, for libsndfile to read or write.
struct MemoryFile {
  std::string_view content;
  std::string written{};
  sf_count_t at = 0;

  static MemoryFile& of(void* self) { return *static_cast<MemoryFile*>(self); }
  sf_count_t size() const { return static_cast<sf_count_t>(content.size()); }

  std::unique_ptr<SNDFILE, decltype(&sf_close)> open(int mode, SF_INFO& info) {
    static SF_VIRTUAL_IO calls{
        [](void* self) { return of(self).size(); },
        [](sf_count_t offset, int whence, void* self) {
          MemoryFile& file = of(self);
          return file.at = std::max<sf_count_t>(0, offset + (whence == SEEK_SET   ? 0
                                                             : whence == SEEK_CUR ? file.at
                                                                                  : file.size()));
        },
        [](void* out, sf_count_t count, void* self) {
          MemoryFile& file = of(self);
          const auto got = static_cast<sf_count_t>(
              file.content.copy(static_cast<char*>(out), count, std::min(file.at, file.size())));
          file.at += got;
          return got;
        },
        [](const void* in, sf_count_t count, void* self) {
          MemoryFile& file = of(self);
          file.written.resize(std::max(file.size(), file.at + count));
          file.content = file.written;
          std::copy_n(static_cast<const char*>(in), count,
                      file.written.begin() + std::exchange(file.at, file.at + count));
          return count;
        },
        [](void* self) { return of(self).at; }};
    return {sf_open_virtual(&calls, mode, &info, this), sf_close};
  }
};

/// libsndfile shortens a cut file to what is there. Many a WAV or AIFF has a wrong total size, so for those
/// only the length of the sound counts, of which it logs "data : 800 (should be 400)".
bool is_cut(std::string_view file, SNDFILE* sound) {
  if (!file.starts_with("RIFF") && !file.starts_with("FORM") && is_cut_short(file)) return true;
  std::string log(8192, '\0');
  log.resize(static_cast<std::size_t>(
      sf_command(sound, SFC_GET_LOG_INFO, log.data(), static_cast<int>(log.size()))));
  for (std::string_view line : split(log, '\n')) {
    line = trim(line);
    if ((!line.starts_with("data : ") && !line.starts_with("SSND : ")) ||
        line.find("(should be") == std::string_view::npos)
      continue;
    // A program that wrote to a pipe could not know the size, and gave a huge one.
    const auto announced = parse_number<std::int64_t>(line.substr(7, line.find(" (") - 7)).value_or(-1);
    return announced > 0 && announced < 0x7fff0000;
  }
  return false;
}

Sound read_frames(SNDFILE* file, const SF_INFO& info, sf_count_t most, const DecodeContext& context) {
  constexpr sf_count_t block = 1 << 14;
  Sound sound{.channels = info.channels, .rate = info.samplerate};
  std::vector<float> part(static_cast<std::size_t>(block * info.channels));
  for (sf_count_t got = block; got > 0 && sound.frames() < most;) {
    throw_if_stopped(context.stop);
    got = sf_readf_float(file, part.data(), std::min(block, most - sound.frames()));
    if (sf_error(file) != 0)
      throw DataError(cat("the sound is damaged or truncated (", sf_strerror(file), "); replace it"));
    std::copy_n(part.begin(), got * info.channels, sound.grow(got, context.limits));
  }
  return sound;
}

/// How many frames before a part must be decoded so that it comes out right. Nothing if seeks are not exact,
/// as in the last page of a Vorbis file.
std::optional<sf_count_t> lead_in(const SF_INFO& info) {
  switch (info.format & SF_FORMAT_SUBMASK) {
    case SF_FORMAT_PCM_S8:
    case SF_FORMAT_PCM_U8:
    case SF_FORMAT_PCM_16:
    case SF_FORMAT_PCM_24:
    case SF_FORMAT_PCM_32:
    case SF_FORMAT_FLOAT:
    case SF_FORMAT_DOUBLE:
    case SF_FORMAT_ULAW:
    case SF_FORMAT_ALAW:
      return 0;
    case SF_FORMAT_OPUS:
      return info.samplerate;  // Its decoder forgets the past only gradually.
    default:
      return std::nullopt;
  }
}

Sound read_part(std::string_view bytes, sf_count_t first, sf_count_t count, const DecodeContext& context) {
  MemoryFile file{bytes};
  SF_INFO info{};
  const auto open = file.open(SFM_READ, info);
  const sf_count_t before = std::min(first, lead_in(info).value_or(0));
  Sound sound;
  if (open && (first == before || sf_seek(open.get(), first - before, SEEK_SET) == first - before) &&
      read_frames(open.get(), info, before, context).frames() == before)
    sound = read_frames(open.get(), info, count, context);
  if (sound.frames() < count) throw DataError("the sound is damaged or truncated; replace it");
  sound.speakers = speakers_in(bytes, open.get(), info);
  return in_speaker_order(std::move(sound));
}

Bytes encode_sound(const Value& value, int format) {
  if (!value.named().contains("waveform") || !value.named().contains("rate"))
    throw UsageError("sound needs the named values waveform and rate");
  const Array& waveform = value.named()["waveform"].array();
  if (waveform.dtype() != DType::float32 || waveform.shape().size() != 2) {
    throw UsageError(cat("a waveform must be float32[channels, frames], not ", waveform.describe()));
  }
  const std::span<const float> levels = waveform.values<float>();
  const auto loud = std::ranges::find_if(levels, [](float level) { return !(std::abs(level) <= 1); });
  if ((format & SF_FORMAT_SUBMASK) != SF_FORMAT_FLOAT && loud != levels.end())
    throw UsageError(cat("flac holds sound from -1 to 1, and would clip ", *loud, "; scale it, or use wav"));
  const std::int64_t channels = waveform.shape()[0];
  const std::int64_t frames = waveform.shape()[1];
  const Array interleaved = gather(DType::float32, {frames, channels}, {1, frames}, waveform.bytes().view());

  MemoryFile file{};
  SF_INFO info{0, static_cast<int>(value.named()["rate"].integer()), static_cast<int>(channels), format, 0,
               0};
  auto sound = file.open(SFM_WRITE, info);
  if (sound) {
    sf_command(sound.get(), SFC_SET_ADD_PEAK_CHUNK, nullptr, SF_FALSE);  // it would hold the time
    sf_command(sound.get(), SFC_SET_CLIPPING, nullptr, SF_TRUE);
  }
  if (!sound || sf_writef_float(sound.get(), interleaved.values<float>().data(), frames) != frames) {
    throw UsageError(
        cat("this format cannot hold ", channels, " channels at a rate of ", info.samplerate, "; use wav"));
  }
  sound.reset();
  return Bytes::copy_of(file.content);
}

}  // namespace

std::optional<Sound> read_with_sndfile(std::string_view bytes, const DecodeContext& context) {
  MemoryFile file{bytes};
  SF_INFO info{};
  const auto open = file.open(SFM_READ, info);
  if (!open) return std::nullopt;
  if ((info.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_MPEG) return read_mp3(bytes, context);
  if ((info.format & SF_FORMAT_SUBMASK) == SF_FORMAT_MPEG_LAYER_III)
    return read_with_ffmpeg(bytes, context);  // It lies in a WAV.
  const bool counted = info.frames != SF_COUNT_MAX;
  if (counted) checked_size(DType::float32, {info.channels, info.frames}, context.limits);

  // Whatever follows the last frame of a FLAC would be an error.
  Sound sound = read_frames(open.get(), info, info.frames, context);
  if ((counted && sound.frames() < info.frames) || is_cut(bytes, open.get()))
    throw DataError("the sound is truncated; replace it");
  sound.speakers = speakers_in(bytes, open.get(), info);
  return in_speaker_order(std::move(sound));
}

std::optional<Seekable> seek_with_sndfile(std::string_view bytes) {
  MemoryFile file{bytes};
  SF_INFO info{};
  const auto open = file.open(SFM_READ, info);
  constexpr sf_count_t longest = sf_count_t{1} << 40U;
  if (!open || !lead_in(info) || info.frames < 1 || info.frames > longest || is_cut(bytes, open.get()))
    return std::nullopt;
  // A FLAC that was cut still has its whole length in its header.
  std::vector<float> last(info.channels);
  if ((info.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_FLAC &&
      (sf_seek(open.get(), info.frames - 1, SEEK_SET) < 0 || sf_readf_float(open.get(), last.data(), 1) != 1))
    return std::nullopt;
  return Seekable{info.samplerate, info.frames, std::bind_front(read_part, bytes)};
}

std::vector<Encoder> encoders() {
  const auto as = [](int format) {
    return [format](const Value& value) { return encode_sound(value, format); };
  };
  return {{{"wav"}, as(SF_FORMAT_WAV | SF_FORMAT_FLOAT)},
          {{"flac"}, as(SF_FORMAT_FLAC | SF_FORMAT_PCM_24)},
          {{"aiff", "aif"}, as(SF_FORMAT_AIFF | SF_FORMAT_FLOAT)},
          {{"au"}, as(SF_FORMAT_AU | SF_FORMAT_FLOAT)}};
}

}  // namespace wds::audio
