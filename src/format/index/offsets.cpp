#include "format/index/offsets.hpp"

#include <array>
#include <bit>

#include "core/text.hpp"
#include "format/index/dali_index.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

static_assert(std::endian::native == std::endian::little, "offsets files are little-endian");

struct OffsetsHeader {
  std::array<char, 8> magic{'w', 'd', 's', '-', 'o', 'f', 'f', 's'};
  std::uint64_t version = 1;
  std::uint64_t count = 0;
};

std::optional<std::uint64_t> read_offsets_header(ByteSource& file, bool goes_on = false) {
  OffsetsHeader header;
  file.seek(0, goes_on ? std::nullopt : std::optional(sizeof header));
  if (file.read_fully(std::as_writable_bytes(std::span(&header, 1))) != sizeof header) return std::nullopt;
  if (header.magic != OffsetsHeader().magic || header.version != OffsetsHeader().version) return std::nullopt;
  if (file.size() && (*file.size() - sizeof header) / sizeof(SampleStart) != header.count + 1)
    return std::nullopt;
  return header.count;
}

}  // namespace

std::string encode_offsets(const SampleStarts& starts) {
  const OffsetsHeader header{.count = starts.size() - 1};
  std::string content(reinterpret_cast<const char*>(&header), sizeof header);
  return content.append(reinterpret_cast<const char*>(starts.data()), starts.size() * sizeof(SampleStart));
}

std::string offsets_file_name(std::uint64_t id) { return hex(id) + ".bin"; }

std::optional<std::uint64_t> count_in_offsets_file(Opener& opener, const std::string& url) {
  try {
    return read_offsets_header(*opener.open(url));
  } catch (const IoError&) {
    return std::nullopt;
  }
}

bool has_offsets(const Shard& shard) {
  using Offsets = detail::Sidecar::Offsets;
  if (!shard.count || !shard.sidecar || shard.sidecar->offsets == Offsets::none) return false;
  return shard.sidecar->offsets != Offsets::folder || shard.offsets_id != 0;
}

bool has_key_hashes(const Shard& shard) {
  return has_offsets(shard) && shard.sidecar->offsets != detail::Sidecar::Offsets::dali;
}

bool has_own_index(const Shard& shard) {
  return has_offsets(shard) && shard.offsets_id != 0 && !shard.sidecar->scan_again;
}

std::uint64_t digest_of(const SampleStarts& starts) { return hash_of(encode_offsets(starts)) | 1U; }

OffsetTable::OffsetTable(Opener& opener, const Shard& shard)
    : opener_(opener), shard_(shard), count_(shard.count.value_or(0)), url_(shard.sidecar->url) {
  if (shard.sidecar->offsets == detail::Sidecar::Offsets::folder)
    url_ = resolve_url(url_, shard.sidecar->location + offsets_file_name(shard.offsets_id));
}

void OffsetTable::prepare() {
  if (is_open_ || !has_own_index(shard_) || !opener_.is_on_server(url_)) return;
  if (!file_) file_ = opener_.open(url_);
  file_->prepare();
}

void OffsetTable::open(bool whole) {
  using Offsets = detail::Sidecar::Offsets;
  if (is_open_) return;
  const detail::Sidecar& sidecar = *shard_.sidecar;
  if (sidecar.offsets == Offsets::folder) {
    try {
      if (!file_) file_ = opener_.open(url_);
      is_open_ = read_offsets_header(*file_, whole) == count_;
      if (is_open_) return;
    } catch (const NotFoundError&) {
      if (!sidecar.scan_again) throw;
    }
    if (!sidecar.scan_again) fail("the file is damaged, or is not the one that the index names");
    file_.reset();
    parsed_ = sidecar.scan_again(opener_, shard_);
  } else if (sidecar.offsets == Offsets::dali) {
    parsed_ = parse_dali_index(opener_.read_whole(url_), shown(url_));
    if (parsed_.size() != count_ + 1) fail("the file changed while it was in use");
  }
  is_open_ = true;
}

const SampleStarts& OffsetTable::all() {
  open(true);
  if (file_) {
    SampleStarts entries(count_ + 1);
    read_entries(0, entries, false);
    parsed_ = std::move(entries);
    file_.reset();
  }
  return parsed_.empty() ? shard_.sidecar->starts : parsed_;
}

void OffsetTable::read_entries(std::uint64_t first, std::span<SampleStart> out, bool bounded) {
  open(false);
  if (!file_) {
    for (SampleStart& entry : out) entry = all().at(first++);
    return;
  }
  if (last_read_ && last_read_->first == first) {
    out.front() = last_read_->second;
    out = out.subspan(1);
    ++first;
  }
  const std::uint64_t offset = sizeof(OffsetsHeader) + first * sizeof(SampleStart);
  file_->seek(offset, bounded ? std::optional(offset + out.size_bytes()) : std::nullopt);
  if (file_->read_fully(std::as_writable_bytes(out)) != out.size_bytes()) fail("the file is truncated");
  if (!out.empty()) last_read_ = {first + out.size() - 1, out.back()};
}

OffsetTable::Extent OffsetTable::extent(std::uint64_t index, bool bounded) {
  std::array<SampleStart, 2> entries;
  read_entries(index, entries, bounded);
  if (entries[1].offset <= entries[0].offset) fail("the file is damaged");
  return {entries[0], entries[1].offset};
}

std::vector<std::uint64_t> OffsetTable::key_hashes() {
  const SampleStarts& entries = all();
  std::vector<std::uint64_t> hashes(count_);
  for (std::size_t i = 0; i < hashes.size(); ++i) hashes[i] = entries.at(i).key_hash;
  return hashes;
}

void OffsetTable::fail(const std::string& cause) const {
  throw DataError(cat(shown(url_), ": ", cause, "; renew it with 'wds index'"));
}

}  // namespace wds
