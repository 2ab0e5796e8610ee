#pragma once

#include <archive.h>
#include <archive_entry.h>

#include <clocale>
#include <exception>
#include <memory>
#include <string>
#include <utility>

#include "core/text.hpp"

namespace wds {

using ArchiveReadHandle = std::unique_ptr<archive, decltype(&archive_read_free)>;
using ArchiveWriteHandle = std::unique_ptr<archive, decltype(&archive_write_free)>;
using ArchiveEntryHandle = std::unique_ptr<archive_entry, decltype(&archive_entry_free)>;

inline std::string archive_message(archive* handle) {
  const char* message = archive_error_string(handle);
  return message != nullptr ? printable(message) : "damaged data";
}

/// Carries an exception from one of our callbacks across libarchive's C frames.
class CallbackFailure {
 public:
  template <class Body>
  auto guard(Body body) noexcept -> decltype(body()) {
    try {
      return body();
    } catch (...) {
      failure_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }

  void rethrow() {
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  std::exception_ptr failure_;
};

/// Sets this thread's locale for a while, since libarchive converts names to it.
class ThreadLocale {
 public:
  /// Where libarchive leaves the bytes of tar names alone.
  static locale_t plain() {
    static locale_t locale = ::newlocale(LC_CTYPE_MASK, "C", nullptr);
    return locale;
  }
  static locale_t utf8() {
    static locale_t locale = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    return locale;
  }

  explicit ThreadLocale(locale_t locale) : previous_(::uselocale(locale)) {}
  ThreadLocale(const ThreadLocale&) = delete;
  ThreadLocale& operator=(const ThreadLocale&) = delete;
  ~ThreadLocale() { ::uselocale(previous_); }

 private:
  locale_t previous_;
};

}  // namespace wds
