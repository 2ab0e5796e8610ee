#include <mpg123.h>

#include <algorithm>
#include <memory>

#include "audio/sound.hpp"
#include "core/cancel.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds::audio {

bool starts_like_mp3(std::string_view file) {
  constexpr std::size_t tag_header = 10;
  const auto byte = [&](std::size_t at) -> std::size_t {
    return at < file.size() ? static_cast<unsigned char>(file[at]) : 0;
  };
  const std::size_t start =
      file.starts_with("ID3") ? tag_header + (byte(6) << 21U | byte(7) << 14U | byte(8) << 7U | byte(9)) : 0;
  return byte(start) == 0xff && (byte(start + 1) & 0xe6U) == 0xe2;
}

Sound read_mp3(std::string_view file, const DecodeContext& context) {
  const std::unique_ptr<mpg123_handle, void (*)(mpg123_handle*)> handle(mpg123_new(nullptr, nullptr),
                                                                        mpg123_delete);
  mpg123_handle* mp3 = handle.get();
  if (mp3 == nullptr) throw std::bad_alloc();
  const auto require = [&](bool holds, const char* cause) {
    if (!holds)
      throw DataError(cat("the sound is damaged or truncated (",
                          cause != nullptr ? cause : mpg123_strerror(mp3), "); replace it"));
  };
  mpg123_param(mp3, MPG123_ADD_FLAGS, MPG123_QUIET | MPG123_FORCE_FLOAT | MPG123_GAPLESS, 0);
  mpg123_param(mp3, MPG123_RESYNC_LIMIT, -1, 0);  // Tags at the end may be of any size.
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
