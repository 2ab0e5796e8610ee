#include "wds/io/byte_source.hpp"

#include <algorithm>
#include <array>

#include "wds/core/error.hpp"

namespace wds {

std::size_t ByteSource::read_fully(std::span<std::byte> out) {
  std::size_t filled = 0;
  while (filled < out.size()) {
    const std::size_t got = read(out.subspan(filled));
    if (got == 0) break;
    filled += got;
  }
  return filled;
}

std::size_t SequentialSource::read(std::span<std::byte> out) {
  const std::size_t got = produce(out);
  offset_ += got;
  return got;
}

void SequentialSource::seek(std::uint64_t offset, std::optional<std::uint64_t> /*until*/) {
  if (offset < offset_) throw UsageError("a pipe or a compressed stream cannot be read backwards");
  std::array<std::byte, std::size_t{64} << 10U> discarded;
  while (offset_ < offset) {
    if (read(std::span(discarded).first(std::min<std::uint64_t>(discarded.size(), offset - offset_))) == 0)
      break;
  }
}

}  // namespace wds
