#include "format/shard_reader.hpp"

#include <algorithm>

#include "format/shard_relations.hpp"
#include "io/local/file_source.hpp"
#include "io/url.hpp"

namespace wds {
namespace {

bool hash_fits(std::uint64_t found, std::uint64_t expected) {
  return expected == 0 || static_cast<std::uint32_t>(found) == static_cast<std::uint32_t>(expected);
}

}  // namespace

ShardReader::ShardReader(Opener& opener, Shard shard, const ReadOptions& options, bool name_unread)
    : opener_(opener), shard_(std::move(shard)), parser_(opener, shard_.url, options, name_unread) {
  if (shard_.ties) parser_.set_public_url(public_url_of(shard_));
}

OffsetTable& ShardReader::offsets() {
  if (!offsets_) offsets_ = std::make_unique<OffsetTable>(opener_, shard_);
  return *offsets_;
}

void ShardReader::prepare(bool by_offsets) {
  parser_.tar().input().prepare(!by_offsets);
  try {
    if (by_offsets && has_offsets(shard_)) offsets().prepare();
  } catch (const std::exception&) {  // The first read meets the failure again, and reports it.
    offsets_.reset();
  }
}

void ShardReader::expect(std::span<const std::uint32_t> numbers) {
  const SampleStarts& starts = offsets().all();
  if (!size_checked_) checked_size(false);
  std::vector<ByteRange> ranges;
  for (const std::uint32_t number : numbers) {
    const ByteRange own{number == 0 ? 0 : starts.at(number).offset, starts.at(number + 1).offset};
    if (ranges.empty() || ranges.back().end != own.begin) ranges.push_back(own);
    ranges.back().end = own.end;
  }
  parser_.tar().input().expect(ranges);
}

void ShardReader::remember(const Known& known) {
  known_ = known;
  if (known.index == next_ && !has_offsets(shard_)) jumped_hash_ = known.start.key_hash;
}

bool ShardReader::move_on_to(const Shard& piece) {
  const auto file = [](const Shard& of) { return std::tie(of.url, of.count, of.bytes, of.sidecar, of.ties); };
  if (file(piece) != file(shard_) || piece.begin < shard_.end.value_or(UINT64_MAX)) return false;
  shard_ = piece;
  parser_.take_unnumbered();
  range_end_ = UINT64_MAX;
  return true;
}

std::optional<Sample> ShardReader::read(std::uint64_t index, Access access, bool with_data,
                                        std::uint64_t run_end) {
  if (access != Access::sequential) run_end = index + 1;
  const bool by_extent = run_end != 0 && has_offsets(shard_);
  if (!size_checked_) checked_size(index == 0 && !by_extent);
  if (by_extent) return read_extent(index, std::min(run_end, shard_.count.value_or(run_end)), access);

  if (index != next_ || extent_end_ != 0) approach(index);
  while (next_ < index) {
    if (!parse_next(false)) return std::nullopt;
  }
  return parse_next(with_data);
}

std::optional<Sample> ShardReader::read_extent(std::uint64_t index, std::uint64_t end, Access access) {
  if (index != next_ || index >= extent_end_) {
    auto [start, until] = offsets().extent(index, access == Access::random);
    if (end > index + 1) until = offsets().extent(end - 1, false).end;
    // A server is not told where a sparse read ends, so that one request serves samples that lie close.
    parser_.tar().input().keep_going(access != Access::random);
    parser_.jump(index == 0 ? 0 : start.offset, until);  // Unnumbered samples may come before the first.
    extent_end_ = end;
    next_ = index;
    jumped_hash_ = start.key_hash;
  }
  std::optional<Sample> sample = parse_next(true);
  if (next_ == extent_end_ && parser_.next(false))
    fail_stale(cat("holds more than one sample where sample ", index, " should be"));
  return sample;
}

void ShardReader::approach(std::uint64_t index) {
  const bool can_walk = extent_end_ == 0 && next_ <= index;
  std::optional<Known> from;
  if (has_offsets(shard_)) {
    from = Known{index, offsets().extent(index, false).start};
  } else if (known_ && known_->index <= index && (!can_walk || known_->index > next_ || next_ == 0)) {
    from = known_;
  } else if (!can_walk) {
    from = Known{};
  }
  if (!from) return;
  parser_.jump(from->start.offset);
  extent_end_ = 0;
  next_ = from->index;
  jumped_hash_ = from->start.key_hash;
}

std::optional<Sample> ShardReader::parse_next(bool with_data) {
  const auto hash = std::exchange(jumped_hash_, std::nullopt);
  const std::uint64_t index = next_++;
  const auto parse = [&] {  // Assigning the sample inside a `try` would cost a move.
    try {
      return parser_.next(with_data);
    } catch (const BadSample&) {
      note_range_border(index);
      throw;
    } catch (const DataError& error) {
      if (!hash) throw;
      fail_stale(cat("cannot be read where sample ", index, " should be (", error.what(), ")"));
    }
  };
  std::optional<Sample> sample = parse();
  if (sample) note_range_border(index);
  if (hash && (!sample || !hash_fits(hash_of_key(sample->key), *hash)))
    fail_stale(cat("has another sample where sample ", index, " should be"));
  if (!sample && shard_.count) fail_stale(cat("ends after ", index, " samples, not ", *shard_.count));
  return sample;
}

void ShardReader::note_range_border(std::uint64_t index) {
  if (index == shard_.begin && index > 0) range_start_ = parser_.sample_offset();
  if (index == shard_.end) range_end_ = parser_.sample_offset();
}

void ShardReader::pass_end_of_range() try {
  if (extent_end_ != 0 || next_ != shard_.end) return;
  const std::uint64_t index =
      std::exchange(next_, UINT64_MAX);  // After a fault, the parser's place is unknown.
  if (!parser_.next(false)) return;
  note_range_border(index);
  known_ = {index, {parser_.sample_offset()}};  // The next piece may begin with this sample.
  next_ = index + 1;
} catch (const DataError&) {  // Whoever reads the next range reports these faults.
} catch (const IoError&) {
}

std::vector<UnnumberedSample> ShardReader::take_unnumbered(bool all) {
  std::vector<UnnumberedSample> taken = parser_.take_unnumbered(all ? range_end_ : parser_.sample_offset());
  std::erase_if(taken, [&](const UnnumberedSample& sample) { return sample.offset < range_start_; });
  return taken;
}

void ShardReader::check_nothing_follows() {
  if (!size_checked_) checked_size(true);
  if (next_ != shard_.count) return;
  if (extent_end_ != 0) {
    parser_.jump(offsets().extent(next_ - 1, false).end);
    extent_end_ = 0;
  }
  if (parser_.next(false)) fail_stale(cat("holds more than ", next_, " samples"));
}

bool ShardReader::nears_end(std::uint64_t offset) {
  constexpr std::uint64_t near = std::uint64_t{8} << 20U;
  // A compressed shard has fewer stored bytes than its offsets count, which only makes this early.
  return offset + near >= parser_.tar().input().stored_size(true).value_or(0);
}

void ShardReader::checked_size(bool at_start) {
  const auto size = parser_.tar().input().stored_size(at_start);
  size_checked_ = true;
  if (size && known_ && known_->shard_bytes != 0 && size != known_->shard_bytes && !shard_.bytes)
    fail_stale(cat("has ", *size, " bytes, not ", known_->shard_bytes));
  if (size && shard_.bytes && size != shard_.bytes) {
    fail_stale(cat("has ", *size, " bytes, not ", *shard_.bytes,
                   *size < *shard_.bytes ? ", and may be truncated" : ""));
  }
}

void ShardReader::fail_stale(const std::string& finding) const {
  const std::string start = cat(shown(shard_.url), ": the shard ", finding);
  if (shard_.sidecar) {
    throw DataError(cat(start, ", so it no longer fits ", shown(shard_.sidecar->url),
                        "; restore the shard, or renew the stale index with 'wds index'"));
  }
  if (shard_.count || shard_.bytes)
    throw DataError(start + "; correct the stale count or size that was passed for it");
  throw DataError(
      start +
      ", so it has changed since the loader's state was saved; restore it, or start the epoch afresh");
}

Scan scan_shard(Opener& opener, const std::string& url, const ReadOptions& options) {
  Scan scan;
  SampleParser parser(opener, url, options);
  std::uint64_t end = 0;
  try {
    while (const auto sample = parser.next(false)) {
      scan.starts.push_back({sample->offset, hash_of_key(sample->key)});
      end = parser.tar().offset();
    }
    scan.bytes = parser.tar().input().stored_size(true);
  } catch (const UsageError&) {
    throw;
  } catch (const ResourceError&) {
    throw;
  } catch (const Error&) {
    scan.failure = std::current_exception();
  }
  scan.starts.push_back({.offset = end});
  return scan;
}

void refuse_if_rewritten(Opener& opener, const std::string& url, const ReadOptions& options,
                         const ShardReader::Known& known) {
  if (!can_reopen(url)) return;
  try {
    ShardReader reader(opener, {.url = url}, options);
    reader.remember(known);
    reader.read(known.index, ShardReader::Access::sequential, false);
    return;
  } catch (const IoError&) {
    return;
  } catch (const DataError&) {  // Only a scan can tell other samples from damaged or moved ones.
  }
  Scan scan = scan_shard(opener, url, options);
  scan.starts.pop_back();
  const auto fits = [&](const SampleStart& start) { return hash_fits(start.key_hash, known.start.key_hash); };
  if (known.index >= scan.starts.size() || fits(scan.starts[known.index])) return;
  // Mending may take samples out, which moves the later ones and changes the size.
  if (scan.bytes != known.shard_bytes && std::ranges::any_of(scan.starts, fits)) return;
  throw DataError(
      cat(shown(url), ": sample ", known.index,
          " has another key than when the loader's state was saved, so the shard holds other data "
          "now; restore the data that the state was saved with, or start without the state"));
}

}  // namespace wds
