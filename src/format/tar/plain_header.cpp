#include "format/tar/plain_header.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace wds {
namespace {

/// Digits that end in a NUL or a space.
inline std::optional<std::uint64_t> octal_in(std::string_view field) {
  std::uint64_t number = 0;
  std::size_t digits = field.size() > 8 && field.starts_with("000000") ? 6 : 0;  // Most sizes start so.
  for (; digits < field.size() && field[digits] >= '0' && field[digits] <= '7'; ++digits)
    number = 8 * number + static_cast<unsigned>(field[digits] - '0');
  if (digits == 0 || digits == field.size() || (field[digits] != '\0' && field[digits] != ' '))
    return std::nullopt;
  return number;
}

/// Adds up 16-bit words, which vectorise best, and then takes out the extra weight of their upper bytes.
template <std::size_t Size>
unsigned sum_of(const char* bytes) {
  std::uint16_t words = 0;
  std::uint16_t upper_bytes = 0;
#pragma GCC unroll 8
  for (std::size_t i = 0; i < Size; i += 2) {
    std::uint16_t word = 0;
    std::memcpy(&word, bytes + i, sizeof word);
    words += word;
    upper_bytes += word >> 8U;
  }
  const auto lower_bytes = static_cast<std::uint16_t>(words - 256 * upper_bytes);
  return unsigned{lower_bytes} + upper_bytes;
}

}  // namespace

std::optional<PlainHeader> parse_plain_header(std::string_view record) {
  using namespace std::string_view_literals;
  using Kind = PlainHeader::Kind;
  if (record.size() < tar_record) return std::nullopt;
  const std::string_view magic = record.substr(257, 8);
  const std::string_view checksum = record.substr(148, 8);
  const bool has_prefix = record[345] != '\0';
  if ((magic != "ustar\00000"sv && magic != "ustar  \0"sv) || has_prefix) return std::nullopt;
  if (octal_in(checksum) != sum_of<tar_record>(record.data()) - sum_of<8>(checksum.data()) + 8 * ' ')
    return std::nullopt;

  const auto size = octal_in(record.substr(124, 12));
  const std::string_view name = record.substr(0, std::min<std::size_t>(record.find('\0'), 100));
  const char type = record[156];
  if (!size) return std::nullopt;
  if (type == '0' && !name.ends_with('/')) return PlainHeader{Kind::file, name, *size};
  if (type == '5' && size == 0) return PlainHeader{Kind::folder, name, 0};
  if (type == 'x' && size > 0 && size <= tar_record) return PlainHeader{Kind::extension, name, *size};
  return std::nullopt;
}

// Each line is "<its length> <key>=<value>\n". The length of a line with a time has two digits.
bool holds_only_times(std::string_view extension) {
  while (!extension.empty()) {
    const std::size_t length = extension.find('\n') + 1;
    if (length < 10 || length > 99) return false;
    const std::array start{static_cast<char>('0' + length / 10), static_cast<char>('0' + length % 10), ' '};
    if (std::memcmp(extension.data(), start.data(), start.size()) != 0) return false;
    const char kind = extension[3];
    if ((kind != 'm' && kind != 'a' && kind != 'c') || std::memcmp(&extension[4], "time=", 5) != 0)
      return false;
    extension.remove_prefix(length);
  }
  return true;
}

}  // namespace wds
