#pragma once

#include <filesystem>
#include <set>
#include <stop_token>
#include <string>
#include <string_view>

#include "io/byte_sink.hpp"
#include "io/local/descriptor.hpp"

namespace wds {

/// A file that appears under its name only when it is committed. Until then it has a hidden name.
class AtomicFile final : public ByteSink {
 public:
  /// Without `overwrite`, an existing file is an error, now and at the commit.
  AtomicFile(std::filesystem::path path, bool overwrite, mode_t mode = 0666);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile() override;

  void write(std::string_view bytes) override;

  /// Flushes to the disk and gives the file its name.
  void commit() override;

  /// The same with another path on its disk, for a file whose name depends on its content. `flush` may do the
  /// slow part first.
  void commit_as(std::filesystem::path path);
  void flush();

 private:
  [[noreturn]] void fail(int code) const;

  std::filesystem::path path_;
  bool overwrite_;
  std::filesystem::path hidden_;
  Descriptor file_;
};

/// Removes the hidden files that killed writers of these names have left in a folder.
void remove_abandoned_parts(const std::filesystem::path& folder, const std::set<std::string>& names);

/// Waits for an exclusive lock on a file or folder. Closing the result, or dying, releases the lock.
/// The result is empty where the file system has no locks.
Descriptor lock_exclusively(const std::filesystem::path& path, const std::stop_token& stop = {});

}  // namespace wds
