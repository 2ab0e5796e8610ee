#include "image/jpeg/bits.hpp"

#include <algorithm>

namespace wds::image::jpeg {

bool CodedBytes::take_scan(std::string_view& rest) {
  constexpr std::size_t first_restart = 0xd0;
  starts = {0};
  std::size_t size = 0;
  while (true) {
    const std::size_t mark = std::min(rest.find('\xff'), rest.size());
    const bool has_marker = mark + 1 < rest.size();
    const std::size_t marker = has_marker ? static_cast<std::uint8_t>(rest[mark + 1]) : 0;
    std::memcpy(bytes.data() + size, rest.data(), has_marker ? mark + 1 : mark);
    if (has_marker && marker == 0) {
      size += mark + 1;
      rest.remove_prefix(mark + 2);
      continue;
    }
    const std::size_t restart = first_restart + (starts.size() - 1) % 8;
    starts.push_back(size += mark);
    if (marker / 8 != first_restart / 8) {
      rest.remove_prefix(has_marker ? mark : rest.size());
      break;
    }
    if (marker != restart) return false;
    rest.remove_prefix(mark + 2);
  }
  std::memset(bytes.data() + size, 0, spare);
  return true;
}

}  // namespace wds::image::jpeg
