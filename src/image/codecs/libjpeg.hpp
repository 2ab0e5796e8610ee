#pragma once

// Each of these needs the one before it.
// clang-format off
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <array>
#include <csetjmp>
#include <cstdlib>
#include <string_view>

#include "core/text.hpp"
#include "wds/core/bytes.hpp"
#include "wds/core/error.hpp"

namespace wds::image {

/// Turns libjpeg's errors into `DataError`, and so too the warnings after which it would make up pixels.
struct JpegErrors {
  JpegErrors() {
    jpeg_std_error(&manager);
    manager.error_exit = give_up;
    manager.emit_message = [](j_common_ptr common, int level) {
      const int code = common->err->msg_code;
      // At the end of the file it puts in an end marker. That does harm only if blocks are still wanted.
      if (level < 0 && code == JWRN_JPEG_EOF) static_cast<JpegErrors*>(common->client_data)->ran_out = true;
      if (level < 0 && (code == JWRN_ARITH_BAD_CODE || code == JWRN_HIT_MARKER ||
                        code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC)) {
        give_up(common);
      }
    };
  }
  JpegErrors(const JpegErrors&) = delete;
  JpegErrors& operator=(const JpegErrors&) = delete;

  template <class Info>
  void watch(Info& info) {
    info.err = &manager;
    info.client_data = this;
  }

  /// Runs calls into libjpeg, which leaves by `longjmp`: `calls` must own nothing.
  template <class Calls>
  void run(const Calls& calls) {
    if (setjmp(way_out) == 0) return calls();
    throw DataError(cat(
        ran_out || manager.msg_code == JWRN_HIT_MARKER ? "the JPEG is truncated (" : "the JPEG is damaged (",
        message.data(), "); replace it"));
  }

  [[noreturn]] static void give_up(j_common_ptr common) {
    auto* errors = static_cast<JpegErrors*>(common->client_data);
    errors->manager.format_message(common, errors->message.data());
    std::longjmp(errors->way_out, 1);
  }

  jpeg_error_mgr manager{};
  bool ran_out = false;
  std::array<char, JMSG_LENGTH_MAX> message{};
  std::jmp_buf way_out{};
};

/// libjpeg's decoder, after it has read a file's header.
struct JpegReader {
  /// Without `keeps_all_markers`, it keeps only those that may hold EXIF data.
  JpegReader(std::string_view whole_file, bool keeps_all_markers);
  ~JpegReader() { jpeg_destroy_decompress(&info); }

  /// Call this after reading. It throws if the file has run out before its last scan.
  void require_all_scans() const;

  std::string_view file;
  JpegErrors errors;
  jpeg_decompress_struct info{};
  jpeg_progress_mgr progress{};

 private:
  JpegReader() = default;
};

/// libjpeg's encoder, which writes to memory.
struct JpegWriter {
  JpegWriter() = default;
  JpegWriter(const JpegWriter&) = delete;
  JpegWriter& operator=(const JpegWriter&) = delete;
  ~JpegWriter() {
    jpeg_destroy_compress(&info);
    std::free(file);
  }

  /// Call this first, inside `errors.run`.
  void create(JpegErrors& errors) {
    errors.watch(info);
    jpeg_create_compress(&info);
    jpeg_mem_dest(&info, &file, &size);
  }

  Bytes bytes() const { return Bytes::copy_of({reinterpret_cast<const char*>(file), size}); }

  jpeg_compress_struct info{};
  unsigned char* file = nullptr;
  unsigned long size = 0;
};

}  // namespace wds::image
