#pragma once

#include <cstdint>
#include <string_view>

/// Numbers of `size` bytes in a file's header. One that lies past the end is 0, which makes a size invalid.
namespace wds {

inline std::uint64_t number_at(std::string_view data, std::uint64_t offset, std::size_t size,
                               bool big_endian) {
  if (offset > data.size() || size > data.size() - offset) return 0;
  std::uint64_t number = 0;
  for (std::size_t i = 0; i < size; ++i)
    number = number << 8U | static_cast<unsigned char>(data[offset + (big_endian ? i : size - 1 - i)]);
  return number;
}

inline std::uint64_t big_endian_at(std::string_view data, std::uint64_t offset, std::size_t size) {
  return number_at(data, offset, size, true);
}

inline std::uint64_t little_endian_at(std::string_view data, std::uint64_t offset, std::size_t size) {
  return number_at(data, offset, size, false);
}

}  // namespace wds
