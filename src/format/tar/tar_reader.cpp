#include "format/tar/tar_reader.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "format/tar/plain_header.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

constexpr std::uint64_t trusted_size = std::uint64_t{64} << 20U;

/// Whether these zeros can be a tar's end marker and the padding of its last block. Any number of records can
/// make a block, but to accept them all would excuse any run of zeros.
bool is_end_of_tar(std::uint64_t start, std::uint64_t end) {
  constexpr std::uint64_t usual_block = 20;
  constexpr std::array<std::uint64_t, 12> larger_blocks{32,  64,   100,  126,  128,  256,
                                                        512, 1000, 1024, 2048, 4096, 8192};
  const std::uint64_t records = (end - start) / tar_record;
  return records < usual_block + 2 || std::ranges::any_of(larger_blocks, [&](std::uint64_t block) {
           return records < block + 2 && end % (block * tar_record) == 0;
         });
}

}  // namespace

TarReader::TarReader(Opener& opener, const std::string& url, bool allow_missing_end_marker)
    : opener_(opener),
      url_(url),
      allow_missing_end_marker_(allow_missing_end_marker),
      input_(opener, url),
      window_(input_) {}

void TarReader::jump(std::uint64_t offset, std::optional<std::uint64_t> until) {
  archive_.reset();
  entry_ = nullptr;
  window_.reset(offset, until);
  first_ = member_start_ = plain_end_ = offset;
  ended_ = false;
}

const TarReader::Member* TarReader::next() {
  if (ended_) return nullptr;
  if (!archive_) {
    member_start_ = plain_end_;
    window_.skip(member_start_ - window_.offset());
    if (take_plain_headers()) return &member_;
    if (member_start_ > first_ && window_.peek(1).empty()) return end();
  }
  return next_from_archive();
}

bool TarReader::take_plain_headers() {
  using Kind = PlainHeader::Kind;
  std::size_t size = tar_record;
  std::optional<PlainHeader> header = parse_plain_header(window_.peek(size));
  if (header && header->kind == Kind::extension) {
    const std::string_view records = window_.peek(size = 3 * tar_record);
    if (records.size() < size || !holds_only_times(records.substr(tar_record, header->size))) return false;
    header = parse_plain_header(records.substr(2 * tar_record));
  }
  if (!header || header->kind == Kind::extension) return false;
  member_.kind = header->kind == Kind::file ? Member::Kind::file : Member::Kind::other;
  member_.name.clear();  // Appending is quicker than assigning, which must allow for an overlap.
  member_.name += header->name;
  member_.size = header->size;
  window_.skip(size);
  plain_end_ = window_.offset() + (member_.size + tar_record - 1) / tar_record * tar_record;
  return true;
}

void TarReader::open_archive() {
  archive_start_ = member_start_;
  lent_ = {};
  archive_.reset(archive_read_new());
  archive_read_support_format_tar(archive_.get());
  archive_read_set_format_option(archive_.get(), "tar", "read_concatenated_archives", "1");
  if (archive_read_open2(archive_.get(), this, nullptr, on_read, on_skip, nullptr) == ARCHIVE_OK) return;
  if (member_start_ > first_) check(ARCHIVE_FATAL);
  failure_.rethrow();
  if (first_ > 0 || window_.until()) fail("no tar header starts here");
  const std::string head = lower_case(trim(without_bom(input_.head())));
  if (input_.head().empty()) fail("the file is empty; fetch or write it again");
  if (head.starts_with('<'))
    fail("not a tar but an HTML or XML page; check the URL and the login, and fetch it again");
  if (head.starts_with("version https://git-lfs"))
    fail("not a tar but a Git LFS pointer; run 'git lfs pull'");
  if (window_.ended() && window_.offset() < tar_record)
    fail("not a tar, or one truncated in its first header; fetch or write it again");
  fail("not a tar, or its first header is damaged; check the path, or fetch it again");
}

const TarReader::Member* TarReader::next_from_archive() {
  const ThreadLocale names(ThreadLocale::plain());
  if (!archive_) open_archive();
  if (entry_ != nullptr) check(archive_read_data_skip(archive_.get()));
  zeros_end_ = member_start_ = parsed();
  follow_zeros();
  const int status = archive_read_next_header(archive_.get(), &entry_);
  if (status == ARCHIVE_EOF) return end();
  // The name still has its stored bytes when libarchive cannot convert it to the C locale.
  if (status != ARCHIVE_WARN || archive_message(archive_.get()).find("convert") == std::string::npos)
    check(status);
  check_zeros(zeros_end_);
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
const TarReader::Member* TarReader::end() {
  failure_.rethrow();
  const bool marked = parsed() >= member_start_ + tar_record || member_start_ == window_.until();
  if (!marked && !window_.until() && !allow_missing_end_marker_) {
    fail(
        "the tar has no end marker, so it was probably cut short; fetch it again, or if its writer leaves "
        "the marker out, allow a missing end marker");
  }
  // Skipping does not notice the end, so make sure that the last member was whole.
  if (!marked && (window_.until() || !input_.reaches(member_start_))) fail_cut_short();
  if (marked && !window_.until()) check_zeros(parsed());
  ended_ = true;
  input_.confirm_whole();
  return nullptr;
}

void TarReader::follow_zeros() {
  if (zeros_end_ < lent_start_ || zeros_end_ >= lent_start_ + lent_.size()) return;
  zeros_end_ = lent_start_ + std::min(lent_.find_first_not_of('\0', zeros_end_ - lent_start_), lent_.size());
}

void TarReader::check_zeros(std::uint64_t end) const {
  if (allow_missing_end_marker_ || is_end_of_tar(member_start_, end)) return;
  fail(cat(
      "the tar has ", end - member_start_,
      " bytes of zeros in place of members, so it is damaged or its download is incomplete; fetch it again, "
      "or if its writer pads it so, allow a missing end marker"));
}

Bytes TarReader::read() {
  const bool sparse = archive_ && archive_entry_sparse_count(entry_) > 0;
  // A false size must not cost much memory. If it is small, the read itself notices it soon enough.
  if (!sparse && (archive_ || member_.size > tar_record * 8)) {
    const std::optional<std::uint64_t> size = input_.size();
    if (size && parsed() + member_.size > *size) fail_cut_short();
    if (!size && member_.size > trusted_size) return read_growing();
  }
  Bytes data = opener_.room_for(member_.size);
  if (sparse) std::memset(data.data(), 0, data.size());
  if (archive_) {
    read_from_archive(data.span(), sparse);
  } else if (!window_.take(data.span())) {
    fail_cut_short();
  }
  return data;
}

// Where the input's size is unknown, a large size in a header may be false. So the memory grows only as the
// bytes arrive, which `realloc` does without copying.
Bytes TarReader::read_growing() {
  std::unique_ptr<std::byte, decltype(&std::free)> memory(nullptr, std::free);
  for (std::size_t filled = 0; filled < member_.size;) {
    const std::size_t more = std::min(member_.size - filled, trusted_size);
    std::byte* before = memory.release();
    auto* grown = static_cast<std::byte*>(std::realloc(before, filled + more));
    memory.reset(grown != nullptr ? grown : before);
    if (grown == nullptr) throw std::bad_alloc();
    if (archive_) {
      const la_ssize_t got = archive_read_data(archive_.get(), grown + filled, more);
      if (got < 0) check(static_cast<int>(got));
      if (got != static_cast<la_ssize_t>(more)) fail_cut_short();
    } else if (!window_.take({grown + filled, more})) {
      fail_cut_short();
    }
    filled += more;
  }
  return {std::move(memory), member_.size};
}

void TarReader::read_from_archive(std::span<std::byte> data, bool sparse) {
  for (std::size_t filled = 0; filled < data.size();) {
    const void* block = nullptr;
    std::size_t size = 0;
    la_int64_t at = 0;
    const int status = archive_read_data_block(archive_.get(), &block, &size, &at);
    if (status == ARCHIVE_EOF && sparse) return;
    check(status);
    filled = static_cast<std::size_t>(at) + size;
    if (at < 0 || filled > data.size()) fail("the member's map of holes is damaged; write the shard again");
    std::copy_n(static_cast<const std::byte*>(block), size, data.data() + at);
  }
}

la_ssize_t TarReader::on_read(archive* /*handle*/, void* self, const void** block) {
  auto& reader = *static_cast<TarReader*>(self);
  return reader.failure_.guard([&] {
    const std::string_view bytes = reader.lent_ = reader.window_.peek(1);
    reader.lent_start_ = reader.window_.offset();
    reader.follow_zeros();
    reader.window_.skip(bytes.size());
    *block = bytes.data();
    return static_cast<la_ssize_t>(bytes.size());
  });
}

la_int64_t TarReader::on_skip(archive* /*handle*/, void* self, la_int64_t size) {
  TarWindow& window = static_cast<TarReader*>(self)->window_;
  window.skip(static_cast<std::uint64_t>(size));
  // Skips come a gigabyte at a time, so a damaged size must not be followed for long.
  constexpr std::uint64_t past_any_file = std::uint64_t{1} << 50U;
  return window.offset() < past_any_file ? size : 0;
}

std::uint64_t TarReader::parsed() const {
  if (!archive_) return window_.offset();
  return archive_start_ + static_cast<std::uint64_t>(archive_filter_bytes(archive_.get(), 0));
}

void TarReader::check(int status) {
  failure_.rethrow();
  if (status == ARCHIVE_OK) return;
  if (window_.ended()) fail_cut_short();
  fail(
      cat("a tar header is damaged (", archive_message(archive_.get()), "); fetch or write the shard again"));
}

void TarReader::fail_cut_short() const { fail("the tar is truncated; fetch or write the shard again"); }

void TarReader::fail(const std::string& cause) const {
  throw DataError(cat(shown(url_), ", byte ", member_start_, ": ", cause));
}

}  // namespace wds
