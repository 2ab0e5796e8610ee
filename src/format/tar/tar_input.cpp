#include "format/tar/tar_input.hpp"

#include "format/tar/decompress.hpp"
#include "io/cache/command_cache.hpp"
#include "io/local/file_source.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds {

namespace {

constexpr std::size_t header_size = 512;

}  // namespace

void TarInput::prepare(bool at_start) noexcept {
  try {
    if ((started_ && !expects_ranges_) || prepare_failed_ || !opener_.is_on_server(url_)) return;
    if (!stored_) {
      stored_ = opener_.open(url_, leaves_gaps_);
      if (!at_start) stored_->seek(0, header_size);
    }
    stored_->prepare();
  } catch (...) {
    if (!started_) stored_.reset();
    prepare_failed_ = true;
  }
}

void TarInput::expect(const std::vector<ByteRange>& ranges) {
  if (!started_) start(false);
  if (unpacked_) return;
  expects_ranges_ = true;
  stored_->expect(ranges);
}

void TarInput::confirm_whole() {
  if (auto* output = dynamic_cast<CopiedOutput*>(stored_.get())) output->keep();
}

void TarInput::start(bool at_start) {
  constexpr std::size_t magic_at = 257;
  if (!stored_) stored_ = opener_.open(url_, leaves_gaps_);
  until_ = at_start ? std::nullopt : std::optional(header_size);
  stored_->seek(0, until_);
  const Bytes block = Bytes::allocate(header_size);
  head_ = block.slice(0, stored_->read_fully(block.span()));
  at_ = head_.size();
  if (head_.size() < header_size || head().substr(magic_at, 5) != "ustar") {
    stored_->seek(at_, std::nullopt);
    Supply packed = supply_of(head_, [this](std::span<std::byte> out) { return stored_->read(out); });
    unpacked_ =
        is_gzip(head()) ? gunzip(std::move(packed), shown(url_)) : decompress(std::move(packed), shown(url_));
    at_ = 0;
  }
  started_ = true;
}

std::optional<std::uint64_t> TarInput::stored_size(bool at_start) {
  if (!started_) start(at_start);
  return stored_->size();
}

const SequentialSource* TarInput::sequential() const {
  return started_ ? dynamic_cast<const SequentialSource*>(unpacked_ ? unpacked_.get() : stored_.get())
                  : nullptr;
}

bool TarInput::reaches(std::uint64_t size) {
  if (const SequentialSource* source = sequential()) return source->offset() >= size;
  std::byte last{};
  return size == 0 || read_at(size - 1, {&last, 1}, {}) == 1;
}

std::size_t TarInput::read_at(std::uint64_t offset, std::span<std::byte> out,
                              std::optional<std::uint64_t> until) {
  if (keep_going_) until.reset();
  if (offset < at_ && sequential() != nullptr && (unpacked_ || offset >= head_.size())) {
    if (!can_reopen(url_))
      throw UsageError(shown(url_) + ": a stream cannot be read twice; save it to a file first");
    started_ = false;
    unpacked_.reset();
    stored_.reset();
  }
  if (!started_) start(offset == 0 && !until);
  if (!unpacked_ && offset < head_.size())
    return head().copy(reinterpret_cast<char*>(out.data()), out.size(), offset);

  ByteSource& source = unpacked_ ? *unpacked_ : *stored_;
  if (offset != at_ || until != until_) source.seek(offset, until);
  until_ = until;
  at_ = offset;
  const std::size_t got = source.read(out);
  at_ += got;
  return got;
}

}  // namespace wds
