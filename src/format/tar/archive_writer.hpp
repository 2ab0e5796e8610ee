#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "format/tar/libarchive.hpp"
#include "wds/core/sample.hpp"

namespace wds {

/// What a member with a name and content of these sizes takes in a tar of ours, headers included.
std::uint64_t bytes_in_tar(std::uint64_t name_size, std::uint64_t content_size);

/// The same for a sample whose fields are bytes.
std::uint64_t bytes_in_tar(const Sample& sample);

/// What a member's header says besides its name and size.
struct MemberAttributes {
  std::string user{};
  std::string group{};
  unsigned mode = 0444;
  std::int64_t mtime = 0;
};

/// Writes an archive through libarchive, with nothing in it that depends on the time, the user or the locale.
class ArchiveWriter {
 public:
  enum class Format { tar, zip, raw };
  using Output = std::function<void(std::string_view)>;

  /// `compression` is "none" or the name of a libarchive filter.
  ArchiveWriter(Format format, const std::string& compression, Output output);
  ArchiveWriter(const ArchiveWriter&) = delete;
  ArchiveWriter& operator=(const ArchiveWriter&) = delete;
  /// Writes nothing more, so that an archive that was not closed has no end marker.
  ~ArchiveWriter() { output_ = nullptr; }

  void add(const std::string& name, std::string_view content, const MemberAttributes& attributes = {});

  /// The bytes so far, before compression.
  std::uint64_t offset() const { return static_cast<std::uint64_t>(archive_filter_bytes(archive_.get(), 0)); }

  void close();

 private:
  static la_ssize_t on_write(archive*, void* self, const void* data, std::size_t size);
  void check(la_ssize_t status);

  Output output_;
  CallbackFailure failure_;
  ArchiveWriteHandle archive_{archive_write_new(), archive_write_free};
};

}  // namespace wds
