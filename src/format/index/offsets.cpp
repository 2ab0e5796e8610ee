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

std::optional<std::uint64_t> read_offsets_header(ByteSource& file) {
  OffsetsHeader header;
  file.seek(0, sizeof header);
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

OffsetTable::OffsetTable(Opener& opener, const Shard& shard)
    : sidecar_(shard.sidecar), count_(shard.count.value_or(0)), url_(sidecar_->url) {
  using Offsets = detail::Sidecar::Offsets;
  if (sidecar_->offsets == Offsets::folder) {
    url_ = resolve_url(sidecar_->url, sidecar_->location + offsets_file_name(shard.offsets_id));
    try {
      file_ = opener.open(url_);
      if (read_offsets_header(*file_) == count_) return;
    } catch (const NotFoundError&) {
      if (!sidecar_->scan_again) throw;
    }
    if (!sidecar_->scan_again) fail("the file is damaged, or is not the one that the index names");
    file_.reset();
    parsed_ = sidecar_->scan_again(opener, shard);
  } else if (sidecar_->offsets == Offsets::dali) {
    parsed_ = parse_dali_index(opener.read_whole(url_), shown(url_));
    if (parsed_.size() != count_ + 1) fail("the file changed while it was in use");
  }
}

void OffsetTable::read_entries(std::uint64_t first, std::span<SampleStart> out, bool bounded) {
  if (!file_) {
    const SampleStarts& all = parsed_.empty() ? sidecar_->starts : parsed_;
    for (SampleStart& entry : out) entry = all.at(first++);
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
  SampleStarts entries(count_ + 1);
  read_entries(0, entries, true);
  std::vector<std::uint64_t> hashes(count_);
  for (std::size_t i = 0; i < hashes.size(); ++i) hashes[i] = entries[i].key_hash;
  return hashes;
}

void OffsetTable::fail(const std::string& cause) const {
  throw DataError(cat(shown(url_), ": ", cause, "; renew it with 'wds index'"));
}

}  // namespace wds
