#pragma once

#include <memory>
#include <string>

#include "io/opener.hpp"
#include "wds/core/bytes.hpp"

namespace wds {

/// A shard's bytes after decompression, by offset. The compression is told by content.
class TarInput {
 public:
  TarInput(Opener& opener, std::string url) : opener_(opener), url_(std::move(url)) {}

  /// Lets a server start on the shard. Failures are left for the first read to find. A new connection takes
  /// several calls to be set up. `at_start` says whether reading will start at byte 0.
  void prepare(bool at_start = true) noexcept;

  /// As in `ByteSource`, unless the shard is compressed. It waits for the shard's first bytes.
  void expect(const std::vector<ByteRange>& ranges);

  /// Says, before the first read, that some members will be passed over.
  void expect_gaps() { leaves_gaps_ = true; }

  /// Says that the tar has ended as it should, so that a command's output may be cached.
  void confirm_whole();

  /// Reads some bytes at `offset`, or none past the end. `until` is as in `ByteSource::seek`.
  std::size_t read_at(std::uint64_t offset, std::span<std::byte> out, std::optional<std::uint64_t> until);

  /// Once the end has been read: whether there were that many bytes.
  bool reaches(std::uint64_t size);

  /// Whether to keep `until` from the source, so that a server's answer can go on past it.
  void keep_going(bool going) { keep_going_ = going; }

  /// The size of the file as it is stored, if known. `at_start` says whether reading will start at byte 0.
  std::optional<std::uint64_t> stored_size(bool at_start);

  /// The size after decompression, if that is known without reading it all.
  std::optional<std::uint64_t> size() const { return stored_ && !unpacked_ ? stored_->size() : std::nullopt; }

  /// The first stored bytes, once anything has been read.
  std::string_view head() const { return head_.view(); }

 private:
  void start(bool at_start);
  const SequentialSource* sequential() const;

  Opener& opener_;
  std::string url_;
  std::unique_ptr<ByteSource> stored_;
  std::unique_ptr<ByteSource> unpacked_;  // reads from stored_; null for a plain tar
  Bytes head_;
  bool started_ = false;
  bool keep_going_ = false;
  bool leaves_gaps_ = false;
  bool expects_ranges_ = false;
  bool prepare_failed_ = false;
  std::uint64_t at_ = 0;  // of the source that is read
  std::optional<std::uint64_t> until_;
};

}  // namespace wds
