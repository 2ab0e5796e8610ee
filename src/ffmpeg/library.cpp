#include "ffmpeg/library.hpp"

#include <array>
#include <cstdio>

#include "core/text.hpp"

namespace wds::ffmpeg {
namespace {

thread_local LogCapture* active_capture = nullptr;

void on_log(void* source, int level, const char* format, va_list arguments) {
  if (active_capture == nullptr) return library().av_log_default_callback(source, level, format, arguments);
  constexpr int without_colour = 0xff;
  if ((level & without_colour) > AV_LOG_ERROR || !active_capture->first_error.empty()) return;
  std::array<char, 200> text{};
  std::vsnprintf(text.data(), text.size(), format, arguments);
  active_capture->first_error = trim(text.data());
}

}  // namespace

Library::Library() { av_log_set_callback(on_log); }

SharedLibrary Library::load(const char* file) {
  return {file, "video, and sound such as AAC,",
          cat("the FFmpeg that has libavcodec ", LIBAVCODEC_VERSION_MAJOR, " (the package ffmpeg)")};
}

const Library& library() {
  static const Library loaded;
  return loaded;
}

LogCapture::LogCapture() : outer_(std::exchange(active_capture, this)) {}

LogCapture::~LogCapture() { active_capture = outer_; }

}  // namespace wds::ffmpeg
