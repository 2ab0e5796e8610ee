#include "format/tar/decompress.hpp"

#include <isa-l/igzip_lib.h>

#include <algorithm>
#include <cstring>

#include "format/tar/libarchive.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

constexpr std::size_t packed_block = std::size_t{64} << 10U;

[[noreturn]] void fail_to_unpack(const std::string& place, std::uint64_t offset, const std::string& cause) {
  throw DataError(cat(place, place.empty() ? "" : ", ", "unpacked byte ", offset, ": ", cause,
                      "; fetch or write it again"));
}

[[noreturn]] void fail_past_limit(std::uint64_t limit) {
  throw DataError(cat("it unpacks past the limit of ", limit, " bytes; raise limits.unpacked_bytes"));
}

// ISA-L rather than libarchive, which is slower and does not verify the CRC.
class GzipSource final : public SequentialSource {
 public:
  GzipSource(Supply input, std::string place) : input_(std::move(input)), place_(std::move(place)) {
    isal_inflate_init(state_.get());
    state_->crc_flag = ISAL_GZIP;
  }

 private:
  std::size_t produce(std::span<std::byte> out) override {
    while (ready_.empty()) {
      if (!fault_.empty()) fail_to_unpack(place_, offset(), fault_);
      if (state_->block_state == ISAL_BLOCK_FINISH && !start_next_member()) return 0;
      inflate_some();
    }
    const std::size_t size = std::min(out.size(), ready_.size());
    std::memcpy(out.data(), ready_.data(), size);
    ready_ = ready_.subspan(size);
    return size;
  }

  // A fault waits until the bytes before it are delivered.
  void inflate_some() {
    const bool starved = !std::exchange(filled_output_, false) && !refill();
    state_->next_out = reinterpret_cast<std::uint8_t*>(unpacked_.data());
    state_->avail_out = static_cast<std::uint32_t>(unpacked_.size());
    const int status = isal_inflate(state_.get());
    ready_ = unpacked_.span().first(unpacked_.size() - state_->avail_out);
    filled_output_ = state_->avail_out == 0;
    if (status == ISAL_INCORRECT_CHECKSUM) {
      fault_ = "the gzip CRC does not match, so some of the data up to here is corrupt";
    } else if (status != ISAL_DECOMP_OK) {
      fault_ = "the gzip data is corrupt";
    } else if (starved && ready_.empty() && state_->block_state != ISAL_BLOCK_FINISH) {
      fault_ = "the gzip data is truncated";
    }
  }

  bool start_next_member() {
    for (; refill(); ++state_->next_in, --state_->avail_in) {
      if (*state_->next_in == 0) continue;  // writers pad to a block size
      isal_inflate_reset(state_.get());
      state_->crc_flag = ISAL_GZIP;
      // ISA-L 2.30 forgets a header's flags when the header arrives in two pieces.
      std::memmove(packed_.data(), state_->next_in, state_->avail_in);
      state_->next_in = reinterpret_cast<std::uint8_t*>(packed_.data());
      for (std::size_t got = 1; got > 0 && state_->avail_in < longest_usual_header; state_->avail_in += got) {
        got = input_(packed_.span().subspan(state_->avail_in));
      }
      return true;
    }
    return false;
  }

  bool refill() {
    if (state_->avail_in == 0) {
      state_->next_in = reinterpret_cast<std::uint8_t*>(packed_.data());
      state_->avail_in = static_cast<std::uint32_t>(input_(packed_.span()));
    }
    return state_->avail_in > 0;
  }

  static constexpr std::uint32_t longest_usual_header = 512;

  Supply input_;
  std::string place_;
  std::unique_ptr<inflate_state> state_ = std::make_unique_for_overwrite<inflate_state>();
  // Large, since ISA-L copies its window of history in each call.
  Bytes packed_ = Bytes::allocate(4 * packed_block);
  Bytes unpacked_ = Bytes::allocate(4 * packed_block);
  std::span<std::byte> ready_;
  bool filled_output_ = false;
  std::string fault_;
};

class FilteredSource final : public SequentialSource {
 public:
  FilteredSource(Supply input, std::string place) : input_(std::move(input)), place_(std::move(place)) {
    archive_read_support_filter_all(archive_.get());
    archive_read_support_format_raw(archive_.get());
    archive_read_support_format_empty(archive_.get());
    check(archive_read_open(archive_.get(), this, nullptr, on_read, nullptr));
    archive_entry* entry = nullptr;
    empty_ = check(archive_read_next_header(archive_.get(), &entry)) == ARCHIVE_EOF;
  }

 private:
  std::size_t produce(std::span<std::byte> out) override {
    if (ready_.empty() && !empty_) {
      const void* block = nullptr;
      std::size_t size = 0;
      la_int64_t at = 0;
      empty_ = check(archive_read_data_block(archive_.get(), &block, &size, &at)) == ARCHIVE_EOF;
      if (!empty_) ready_ = {static_cast<const std::byte*>(block), size};
    }
    const std::size_t size = std::min(out.size(), ready_.size());
    std::copy_n(ready_.begin(), size, out.begin());
    ready_ = ready_.subspan(size);
    return size;
  }

  static la_ssize_t on_read(archive* /*handle*/, void* self, const void** block) {
    auto& source = *static_cast<FilteredSource*>(self);
    *block = source.packed_.data();
    return source.failure_.guard(
        [&] { return static_cast<la_ssize_t>(source.input_(source.packed_.span())); });
  }

  int check(int status) {
    failure_.rethrow();
    if (status < ARCHIVE_OK) {
      fail_to_unpack(
          place_, offset(),
          cat("the compressed data is corrupt or truncated (", archive_message(archive_.get()), ")"));
    }
    return status;
  }

  Supply input_;
  std::string place_;
  Bytes packed_ = Bytes::allocate(packed_block);
  CallbackFailure failure_;
  ArchiveReadHandle archive_{archive_read_new(), archive_read_free};
  std::span<const std::byte> ready_;
  bool empty_ = false;
};

}  // namespace

Supply supply_of(Bytes bytes, Supply rest) {
  return [bytes = std::move(bytes), rest = std::move(rest),
          at = std::size_t{0}](std::span<std::byte> out) mutable {
    if (at == bytes.size()) return rest ? rest(out) : 0;
    const std::size_t size = bytes.view().copy(reinterpret_cast<char*>(out.data()), out.size(), at);
    at += size;
    return size;
  };
}

bool is_gzip(std::string_view head) { return head.starts_with("\x1f\x8b"); }

std::unique_ptr<ByteSource> gunzip(Supply input, std::string place) {
  return std::make_unique<GzipSource>(std::move(input), std::move(place));
}

std::unique_ptr<ByteSource> decompress(Supply input, std::string place) {
  return std::make_unique<FilteredSource>(std::move(input), std::move(place));
}

// What proves large is only measured at first, and unpacked again once its size is known to be allowed.
Bytes gunzip_whole(const Bytes& packed, std::uint64_t limit) {
  constexpr std::uint64_t harmless = std::uint64_t{64} << 20U;
  std::string content;
  std::uint64_t size = 0;
  const Bytes block = Bytes::allocate(packed_block);
  const auto source = gunzip(supply_of(packed), "");
  while (const std::size_t got = source->read(block.span())) {
    size += got;
    if (size > limit) fail_past_limit(limit);
    if (size <= harmless) content.append(block.view().substr(0, got));
  }
  if (size <= harmless) return Bytes::copy_of(content);
  Bytes whole = Bytes::allocate(size);
  gunzip(supply_of(packed), "")->read_fully(whole.span());
  return whole;
}

Bytes read_unpacked(const Supply& source, std::uint64_t limit) {
  auto content = std::make_shared<std::string>();
  const Bytes block = Bytes::allocate(packed_block);
  while (const std::size_t got = source(block.span())) {
    if (content->size() + got > limit) fail_past_limit(limit);
    content->append(block.view().substr(0, got));
  }
  return {std::shared_ptr<std::byte>(content, reinterpret_cast<std::byte*>(content->data())),
          content->size()};
}

}  // namespace wds
