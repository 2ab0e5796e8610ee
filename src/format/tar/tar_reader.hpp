#pragma once

#include <string>

#include "format/tar/libarchive.hpp"
#include "format/tar/tar_window.hpp"

namespace wds {

/// Goes through the members of a tar. Any damage is a `DataError`; that includes a missing end marker,
/// and more zeros than an end marker and its padding explain.
/// From the first header that is not plain, libarchive reads the rest.
class TarReader {
 public:
  struct Member {
    enum class Kind { file, hard_link, symbolic_link, other };
    Kind kind = Kind::other;
    std::string name;
    std::string target;  ///< Of a hard link.
    std::uint64_t size = 0;
  };

  TarReader(Opener& opener, const std::string& url, bool allow_missing_end_marker);
  TarReader(const TarReader&) = delete;
  TarReader& operator=(const TarReader&) = delete;

  /// The next member, valid until the following call, or null at the end.
  const Member* next();

  /// The data of the current member.
  Bytes read();

  /// Goes on at the member that starts at `offset`. With `until`, the tar is taken to end there.
  void jump(std::uint64_t offset, std::optional<std::uint64_t> until = {});

  /// Where the current member's headers start; after the last member, where that one ends.
  std::uint64_t offset() const { return member_start_; }

  /// Throws a `DataError` that names the shard and `offset()`.
  [[noreturn]] void fail(const std::string& cause) const;

  TarInput& input() { return input_; }
  const std::string& url() const { return url_; }

 private:
  static la_ssize_t on_read(archive*, void* self, const void** block);
  static la_int64_t on_skip(archive*, void* self, la_int64_t size);
  bool take_plain_headers();
  void open_archive();
  const Member* next_from_archive();
  void describe_member();
  Bytes read_growing();
  void read_from_archive(std::span<std::byte> data, bool sparse);
  const Member* end();
  void follow_zeros();
  void check_zeros(std::uint64_t end) const;
  void check(int status);
  [[noreturn]] void fail_cut_short() const;
  std::uint64_t parsed() const;

  Opener& opener_;
  std::string url_;
  bool allow_missing_end_marker_;
  TarInput input_;
  TarWindow window_;
  std::uint64_t first_ = 0;          // where reading started
  std::uint64_t plain_end_ = 0;      // where the last plain member ends
  std::uint64_t archive_start_ = 0;  // where libarchive took over
  std::string_view lent_;            // the block that libarchive was given last
  std::uint64_t lent_start_ = 0;
  std::uint64_t zeros_end_ = 0;  // of the zeros from `member_start_` on, which libarchive passes in silence
  bool ended_ = false;
  CallbackFailure failure_;
  ArchiveReadHandle archive_{nullptr, archive_read_free};
  archive_entry* entry_ = nullptr;
  Member member_;
  std::uint64_t member_start_ = 0;
};

}  // namespace wds
