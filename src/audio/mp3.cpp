#include <mpg123.h>

#include <algorithm>
#include <memory>

#include "audio/sound.hpp"
#include "core/cancel.hpp"
#include "core/stored_numbers.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds::audio {
namespace {

using Mp3Handle = std::unique_ptr<mpg123_handle, void (*)(mpg123_handle*)>;

Mp3Handle new_mp3_handle() {
  Mp3Handle handle(mpg123_new(nullptr, nullptr), mpg123_delete);
  if (!handle) throw std::bad_alloc();
  mpg123_param(handle.get(), MPG123_ADD_FLAGS, MPG123_QUIET | MPG123_FORCE_FLOAT | MPG123_GAPLESS, 0);
  mpg123_param(handle.get(), MPG123_RESYNC_LIMIT, -1, 0);  // Tags at the end may be of any size.
  return handle;
}

/// An MP3 in memory that libmpg123 can seek in.
class SeekingMp3 {
 public:
  explicit SeekingMp3(std::string_view file) : file_(file) {
    // At the lowest bit rates, a frame's data may begin some twenty frames before it.
    mpg123_param(get(), MPG123_PREFRAMES, 32, 0);
    const auto read = [](void* self, void* out, std::size_t count) -> ssize_t {
      auto& own = *static_cast<SeekingMp3*>(self);
      const std::size_t got =
          own.file_.copy(static_cast<char*>(out), count, std::min(own.at_, own.file_.size()));
      own.at_ += got;
      return static_cast<ssize_t>(got);
    };
    const auto seek = [](void* self, off_t offset, int whence) -> off_t {
      auto& own = *static_cast<SeekingMp3*>(self);
      offset += static_cast<off_t>(whence == SEEK_SET ? 0 : whence == SEEK_CUR ? own.at_ : own.file_.size());
      if (offset >= 0) own.at_ = static_cast<std::size_t>(offset);
      return std::max<off_t>(-1, offset);
    };
    is_open = mpg123_replace_reader_handle(get(), read, seek, nullptr) == MPG123_OK &&
              mpg123_open_handle(get(), this) == MPG123_OK &&
              mpg123_getformat(get(), &rate, &channels, nullptr) == MPG123_OK;
  }
  SeekingMp3(const SeekingMp3&) = delete;
  SeekingMp3& operator=(const SeekingMp3&) = delete;
  ~SeekingMp3() = default;

  mpg123_handle* get() const { return handle_.get(); }

  bool is_open = false;
  long rate = 0;
  int channels = 1;

 private:
  std::string_view file_;
  std::size_t at_ = 0;
  Mp3Handle handle_ = new_mp3_handle();
};

/// Where every `step`-th frame starts.
struct Mp3Index {
  std::vector<off_t> offsets;
  off_t step = 1;
};

Sound read_mp3_part(std::string_view file, Mp3Index index, std::int64_t first, std::int64_t count,
                    const DecodeContext& context) {
  const SeekingMp3 mp3(file);
  Sound sound{.channels = mp3.channels, .rate = static_cast<int>(mp3.rate)};
  auto* out = reinterpret_cast<unsigned char*>(sound.grow(count, context.limits));
  const std::size_t bytes = sound.samples.size() * sizeof(float);
  std::size_t got = 0;
  if (mp3.is_open &&
      mpg123_set_index(mp3.get(), index.offsets.data(), index.step, index.offsets.size()) == MPG123_OK &&
      mpg123_seek(mp3.get(), first, SEEK_SET) == first)
    mpg123_read(mp3.get(), out, bytes, &got);
  if (got < bytes) throw DataError("the sound is damaged, or its rate or channels change; replace it");
  return sound;
}

}  // namespace

std::optional<Seekable> seek_in_mp3(std::string_view file) {
  const SeekingMp3 mp3(file);
  if (!mp3.is_open) return std::nullopt;
  long delay = -1;
  mpg123_getstate(mp3.get(), MPG123_ENC_DELAY, &delay, nullptr);
  const off_t announced = mpg123_length(mp3.get());
  Mp3Index index;
  off_t* offsets = nullptr;
  std::size_t entries = 0;
  if (mpg123_scan(mp3.get()) != MPG123_OK ||
      mpg123_index(mp3.get(), &offsets, &index.step, &entries) != MPG123_OK)
    return std::nullopt;
  const off_t frames = mpg123_length(mp3.get());
  long is_joined = 0;
  mpg123_getstate(mp3.get(), MPG123_FRANKENSTEIN, &is_joined, nullptr);
  if (frames < 1 || is_joined != 0 || (delay >= 0 && frames != announced)) return std::nullopt;
  index.offsets.assign(offsets, offsets + entries);
  return Seekable{static_cast<int>(mp3.rate), frames,
                  [=](std::int64_t first, std::int64_t count, const DecodeContext& context) {
                    return read_mp3_part(file, index, first, count, context);
                  }};
}

bool starts_like_mp3(std::string_view file) { return (big_endian_at(file, 0, 2) & 0xffe6U) == 0xffe2; }

Sound read_mp3(std::string_view file, const DecodeContext& context) {
  const Mp3Handle handle = new_mp3_handle();
  mpg123_handle* mp3 = handle.get();
  const auto require = [&](bool holds, const char* cause) {
    if (!holds)
      throw DataError(cat("the sound is damaged or truncated (",
                          cause != nullptr ? cause : mpg123_strerror(mp3), "); replace it"));
  };
  require(mpg123_open_feed(mp3) == MPG123_OK &&
              mpg123_feed(mp3, reinterpret_cast<const unsigned char*>(file.data()), file.size()) == MPG123_OK,
          nullptr);

  Sound sound;
  std::int64_t announced = 0;
  while (true) {
    throw_if_stopped(context.stop);
    unsigned char* data = nullptr;
    std::size_t bytes = 0;
    const int result = mpg123_decode_frame(mp3, nullptr, &data, &bytes);
    if (result == MPG123_NEED_MORE || result == MPG123_DONE) break;
    if (result == MPG123_NEW_FORMAT) {
      require(sound.samples.empty(), "its rate or channels change");
      long rate = 0;
      long delay = -1;
      mpg123_getformat(mp3, &rate, &sound.channels, nullptr);
      sound.rate = static_cast<int>(rate);
      mpg123_getstate(mp3, MPG123_ENC_DELAY, &delay, nullptr);
      if (delay >= 0) announced = mpg123_length(mp3);  // Only a length header gives the delay.
      continue;
    }
    require(result == MPG123_OK, nullptr);
    const auto frames = static_cast<std::int64_t>(bytes / sizeof(float)) / sound.channels;
    std::copy_n(reinterpret_cast<const float*>(data), frames * sound.channels,
                sound.grow(frames, context.limits));
  }
  constexpr std::int64_t two_frames =
      2304;  // Encoders differ in whether they count their header and padding.
  require(sound.rate > 1 && sound.frames() + two_frames >= announced, "it is shorter than its header says");
  return sound;
}

}  // namespace wds::audio
