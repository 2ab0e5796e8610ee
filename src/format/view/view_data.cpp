#include "format/view/view_data.hpp"

#include "core/text.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds {

std::shared_ptr<const ViewOrder> ViewData::recall(std::uint64_t block, std::uint64_t draw) {
  const std::scoped_lock lock(mutex_);
  const auto found = orders_.find(block);
  return draw == draw_ && found != orders_.end() ? found->second : nullptr;
}

void ViewData::remember(std::uint64_t block, std::uint64_t draw,
                        const std::shared_ptr<const ViewOrder>& order) {
  constexpr std::uint64_t most_samples = 16'000'000;
  const std::scoped_lock lock(mutex_);
  if (std::exchange(draw_, draw) != draw) {
    orders_.clear();
    remembered_samples_ = 0;
  }
  if (remembered_samples_ + order->size() <= most_samples && orders_.emplace(block, order).second)
    remembered_samples_ += order->size();
}

ViewBlock append_block(const std::shared_ptr<ViewData>& data, std::string_view bytes) {
  return {data, data->spool.append(bytes), bytes.size(), hash_of(bytes)};
}

ByteSource& BlockReader::file_at(std::uint64_t offset, std::uint64_t size) {
  if (!file_) file_ = opener_.open(block_.data->url);
  file_->seek(block_.offset + offset, block_.offset + offset + size);
  return *file_;
}

void BlockReader::prepare() noexcept {
  try {
    if (!has_read_ && block_.size > 0 && opener_.is_on_server(block_.data->url))
      file_at(0, block_.size).prepare();
  } catch (...) {  // The read meets the failure again, and reports it.
    file_.reset();
  }
}

std::string BlockReader::part(std::uint64_t offset, std::uint64_t size) try {
  has_read_ = true;
  if (offset > block_.size || size > block_.size - offset) fail_damaged();
  if (block_.data->url.empty()) return block_.data->spool.read(block_.offset + offset, size);
  // The memory grows as the bytes arrive, since a damaged view may name any size.
  constexpr std::uint64_t step = std::uint64_t{16} << 20U;
  ByteSource& file = file_at(offset, size);
  std::string bytes;
  while (bytes.size() < size) {
    const std::size_t more = std::min(step, size - bytes.size());
    bytes.resize(bytes.size() + more);
    if (file.read_fully(std::as_writable_bytes(std::span(bytes).last(more))) != more) fail_damaged();
  }
  return bytes;
} catch (const NotFoundError&) {
  throw NotFoundError(cat(block_.data->name, ": its data file ", shown(block_.data->url),
                          " is missing; copy that along with the view"));
}

std::string BlockReader::whole() {
  std::string bytes = part(0, block_.size);
  if (hash_of(bytes) != block_.hash) fail_damaged();
  return bytes;
}

void BlockReader::fail_damaged() const {
  throw DataError(cat(block_.data->name, ": its data file ", shown(block_.data->url), " is damaged at byte ",
                      block_.offset, "; copy it again, or save the view anew"));
}

}  // namespace wds
