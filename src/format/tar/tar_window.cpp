#include "format/tar/tar_window.hpp"

#include <algorithm>
#include <cstring>

namespace wds {
namespace {

// Reads grow while members are small. After a large member they start small again, so that little of
// the next one passes through the block on its way to its own memory.
constexpr std::size_t smallest_read = std::size_t{4} << 10U;
constexpr std::size_t largest_read = std::size_t{64} << 10U;
constexpr std::size_t worth_own_read = std::size_t{16} << 10U;

}  // namespace

TarWindow::TarWindow(TarInput& input)
    : input_(input), block_(Bytes::allocate(smallest_read + largest_read)), read_size_(smallest_read) {}

void TarWindow::reset(std::uint64_t offset, std::optional<std::uint64_t> until) {
  held_ = {};
  offset_ = offset;
  until_ = until;
  read_size_ = smallest_read;
  ended_ = false;
}

std::string_view TarWindow::peek(std::size_t least) {
  while (held_.size() < least) {
    if (!held_.empty()) std::memmove(block_.data(), held_.data(), held_.size());
    held_ = block_.view().substr(0, held_.size());
    const std::size_t got = read(block_.span().subspan(held_.size(), read_size_));
    if (got == 0) break;
    held_ = block_.view().substr(0, held_.size() + got);
    read_size_ = std::min(2 * read_size_, largest_read);
  }
  return held_;
}

void TarWindow::skip(std::uint64_t size) {
  if (size >= held_.size() + smallest_read) read_size_ = smallest_read;
  held_.remove_prefix(std::min<std::uint64_t>(size, held_.size()));
  offset_ += size;
}

bool TarWindow::take(std::span<std::byte> out) {
  while (!out.empty()) {
    const bool direct = held_.empty() && out.size() >= worth_own_read;
    const std::size_t got =
        direct ? read(out) : peek(1).copy(reinterpret_cast<char*>(out.data()), out.size());
    if (got == 0) return false;
    skip(got);
    if (direct) read_size_ = smallest_read;
    out = out.subspan(got);
  }
  return true;
}

std::size_t TarWindow::read(std::span<std::byte> out) {
  const std::uint64_t at = offset_ + held_.size();
  if (until_) out = out.first(std::min<std::uint64_t>(out.size(), *until_ - std::min(*until_, at)));
  const std::size_t got = out.empty() ? 0 : input_.read_at(at, out, until_);
  ended_ = got == 0;
  return got;
}

}  // namespace wds
