#include "image/baseline/bits.hpp"

#include <algorithm>

namespace wds::image::baseline {

std::optional<CodedBytes> CodedBytes::of(std::string_view scan) {
  constexpr std::size_t first_restart = 0xd0;
  constexpr std::size_t end_of_image = 0xd9;
  CodedBytes coded{Bytes::allocate(scan.size() + spare), {0}};
  std::size_t size = 0;
  while (true) {
    const std::size_t mark = std::min(scan.find('\xff'), scan.size());
    coded.has_end_marker = mark + 1 < scan.size();
    std::memcpy(coded.bytes.data() + size, scan.data(), coded.has_end_marker ? mark + 1 : mark);
    if (!coded.has_end_marker) {
      coded.starts.push_back(size += mark);
      break;
    }
    const std::size_t marker = static_cast<std::uint8_t>(scan[mark + 1]);
    scan.remove_prefix(mark + 2);
    size += marker == 0 ? mark + 1 : mark;
    if (marker == 0) continue;
    const std::size_t restart = first_restart + (coded.starts.size() - 1) % 8;
    coded.starts.push_back(size);
    if (marker == end_of_image) break;
    if (marker != restart) return std::nullopt;
  }
  std::memset(coded.bytes.data() + size, 0, spare);
  return coded;
}

}  // namespace wds::image::baseline
