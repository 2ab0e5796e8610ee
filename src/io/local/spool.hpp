#pragma once

#include <mutex>
#include <string>
#include <string_view>

#include "io/local/descriptor.hpp"

namespace wds {

/// Numbers and texts, one after the other in a string, to be taken back in the same order.
class Record {
 public:
  Record() = default;
  explicit Record(std::string bytes) : bytes_(std::move(bytes)) {}

  Record& add(std::uint64_t number);
  Record& add(std::string_view text);

  /// These throw a `DataError` past the end.
  std::uint64_t take_number();
  /// It is valid while the record lives.
  std::string_view take_text();
  bool is_used_up() const { return taken_ == bytes_.size(); }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string_view take(std::uint64_t size);

  std::string bytes_;
  std::size_t taken_ = 0;
};

/// Bytes in a nameless file, which vanishes with the process. The last megabyte stays in memory.
class Spool {
 public:
  /// Without a folder, it takes the system's temporary one.
  explicit Spool(std::string folder = {}) : folder_(std::move(folder)) {}

  /// Returns where the bytes start. Safe from many threads.
  std::uint64_t append(std::string_view bytes);

  /// The bytes from `at` on. Safe from many threads, once none appends.
  std::string read(std::uint64_t at, std::size_t size) const;

  std::uint64_t size() const { return written_ + pending_.size(); }

 private:
  void flush();
  std::size_t checked(ssize_t result) const;

  std::string folder_;
  Descriptor file_;
  std::mutex mutex_;
  std::string pending_;
  std::uint64_t written_ = 0;
};

}  // namespace wds
