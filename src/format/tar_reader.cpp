#include "format/tar_reader.hpp"

#include <algorithm>
#include <cstring>

#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

constexpr std::size_t tar_record = 512;

// Reads grow while members are small. After a large member they start small again, so that little of
// the next one passes through our block on its way to its own memory.
constexpr std::size_t smallest_read = std::size_t{4} << 10U;
constexpr std::size_t largest_read = std::size_t{64} << 10U;
constexpr std::size_t worth_own_read = std::size_t{16} << 10U;

}  // namespace

TarReader::TarReader(Opener& opener, const std::string& url, bool allow_missing_end_marker)
    : url_(url),
      allow_missing_end_marker_(allow_missing_end_marker),
      input_(opener, url),
      block_(Bytes::allocate(largest_read)) {}

void TarReader::jump(std::uint64_t offset, std::optional<std::uint64_t> until) {
  archive_.reset();
  entry_ = nullptr;
  base_ = fed_ = member_start_ = offset;
  until_ = until;
  ended_ = input_ended_ = false;
}

void TarReader::open_archive() {
  block_size_ = smallest_read;
  archive_.reset(archive_read_new());
  archive_read_support_format_tar(archive_.get());
  archive_read_set_format_option(archive_.get(), "tar", "read_concatenated_archives", "1");
  if (archive_read_open2(archive_.get(), this, nullptr, on_read, on_skip, nullptr) == ARCHIVE_OK) return;
  failure_.rethrow();
  if (base_ > 0 || until_) fail("no tar header starts here");
  const std::string head = lower_case(trim(without_bom(input_.head())));
  if (input_.head().empty()) fail("the file is empty; fetch or write it again");
  if (head.starts_with('<'))
    fail("not a tar but an HTML or XML page; check the URL and the login, and fetch it again");
  if (head.starts_with("version https://git-lfs"))
    fail("not a tar but a Git LFS pointer; run 'git lfs pull'");
  if (input_ended_ && fed_ < tar_record)
    fail("not a tar, or one truncated in its first header; fetch or write it again");
  fail("not a tar, or its first header is damaged; check the path, or fetch it again");
}

const TarReader::Member* TarReader::next() {
  if (ended_) return nullptr;
  const ThreadLocale names(ThreadLocale::plain());
  if (!archive_) open_archive();
  if (entry_ != nullptr) check(archive_read_data_skip(archive_.get()));
  member_start_ = parsed();
  const int status = archive_read_next_header(archive_.get(), &entry_);
  if (status == ARCHIVE_EOF) {
    check_end();
    ended_ = true;
    return nullptr;
  }
  // The name still has its stored bytes when libarchive cannot convert it to the C locale.
  if (status != ARCHIVE_WARN || archive_message(archive_.get()).find("convert") == std::string::npos)
    check(status);
  describe_member();
  return &member_;
}

void TarReader::describe_member() {
  const char* name = archive_entry_pathname(entry_);
  member_.name = name != nullptr ? name : "";
  member_.size = static_cast<std::uint64_t>(archive_entry_size(entry_));
  const auto type = archive_entry_filetype(entry_);
  if (const char* target = archive_entry_hardlink(entry_); target != nullptr && member_.size == 0) {
    member_.kind = Member::Kind::hard_link;
    member_.target = target;
  } else if (type == AE_IFREG) {
    member_.kind = Member::Kind::file;
  } else {
    member_.kind = type == AE_IFLNK ? Member::Kind::symbolic_link : Member::Kind::other;
  }
}

// libarchive reports a clean end wherever the input stops between members.
void TarReader::check_end() {
  failure_.rethrow();
  if (parsed() >= member_start_ + tar_record || member_start_ == until_) return;
  if (until_) fail_cut_short();
  if (!allow_missing_end_marker_) {
    fail(
        "the tar has no end marker, so it was probably cut short; fetch it again, or if its writer leaves "
        "the marker out, allow a missing end marker");
  }
  // Skipping does not notice the end, so make sure that the last member was whole.
  if (!input_.reaches(member_start_)) fail_cut_short();
}

Bytes TarReader::read() {
  const bool sparse = archive_entry_sparse_count(entry_) > 0;
  const std::uint64_t start = parsed();
  if (const auto size = input_.size(); !sparse && size && start + member_.size > *size) fail_cut_short();
  Bytes data = Bytes::allocate(member_.size);
  if (sparse) std::memset(data.data(), 0, data.size());

  std::size_t filled = 0;
  while (filled < data.size()) {
    if (!sparse && start + filled == fed_ && data.size() - filled >= worth_own_read) break;
    const void* block = nullptr;
    std::size_t size = 0;
    la_int64_t at = 0;
    const int status = archive_read_data_block(archive_.get(), &block, &size, &at);
    if (status == ARCHIVE_EOF && sparse) return data;
    check(status);
    filled = static_cast<std::size_t>(at) + size;
    if (at < 0 || filled > data.size()) fail("the member's map of holes is damaged; write the shard again");
    std::copy_n(static_cast<const std::byte*>(block), size, data.data() + at);
  }
  // The rest goes straight to its own memory, and libarchive skips it.
  if (until_ && filled < data.size() && start + data.size() > *until_) fail_cut_short();
  while (filled < data.size()) {
    const std::size_t got = input_.read_at(start + filled, data.span().subspan(filled), until_);
    if (got == 0) fail_cut_short();
    filled += got;
  }
  return data;
}

std::size_t TarReader::feed() {
  const std::uint64_t wanted =
      until_ ? std::min<std::uint64_t>(block_size_, *until_ - std::min(*until_, fed_)) : block_size_;
  const std::size_t got = wanted == 0 ? 0 : input_.read_at(fed_, block_.span().first(wanted), until_);
  block_size_ = std::min(2 * block_size_, largest_read);
  input_ended_ = got == 0;
  fed_ += got;
  return got;
}

la_ssize_t TarReader::on_read(archive* /*handle*/, void* self, const void** block) {
  auto& reader = *static_cast<TarReader*>(self);
  *block = reader.block_.data();
  return reader.failure_.guard([&] { return static_cast<la_ssize_t>(reader.feed()); });
}

la_int64_t TarReader::on_skip(archive* /*handle*/, void* self, la_int64_t size) {
  auto& reader = *static_cast<TarReader*>(self);
  reader.fed_ += static_cast<std::uint64_t>(size);
  if (static_cast<std::size_t>(size) >= smallest_read) reader.block_size_ = smallest_read;
  // Skips come a gigabyte at a time, so a damaged size must not be followed for long.
  constexpr std::uint64_t past_any_file = std::uint64_t{1} << 50U;
  return reader.fed_ < past_any_file ? size : 0;
}

std::uint64_t TarReader::parsed() const {
  return base_ + static_cast<std::uint64_t>(archive_filter_bytes(archive_.get(), 0));
}

void TarReader::check(int status) {
  failure_.rethrow();
  if (status == ARCHIVE_OK) return;
  if (input_ended_) fail_cut_short();
  fail(
      cat("a tar header is damaged (", archive_message(archive_.get()), "); fetch or write the shard again"));
}

void TarReader::fail_cut_short() const { fail("the tar is truncated; fetch or write the shard again"); }

void TarReader::fail(const std::string& cause) const {
  throw DataError(cat(shown(url_), ", byte ", member_start_, ": ", cause));
}

}  // namespace wds
