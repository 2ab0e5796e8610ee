#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace wds {

/// Strings and numbers, one after the other, whatever the locale.
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string text;
  const auto append = [&]<class Part>(const Part& part) {
    if constexpr (std::is_arithmetic_v<Part> && !std::is_same_v<Part, char>) {
      std::string digits(32, '\0');
      text.append(digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), part).ptr);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

template <class Range>
std::string join(const Range& parts, std::string_view separator = ", ") {
  std::string text;
  std::string_view before;
  for (const auto& part : parts) {
    text += cat(before, part);
    before = separator;
  }
  return text;
}

/// `text` as a number, if all of it is one.
template <class T>
std::optional<T> parse_number(std::string_view text, int base = 10) {
  T number{};
  const char* end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, number, base);
  if (result.ec != std::errc{} || result.ptr != end) return std::nullopt;
  return number;
}

/// `text` with control characters and bytes that are not UTF-8 escaped, so that a terminal shows it as text.
std::string printable(std::string_view text);

/// `text` printable, shortened and in quotes.
std::string quote(std::string_view text);

/// Whatever the process's locale. Offsets stay valid: the few letters that would change in size are kept.
std::string lower_case(std::string_view text);

std::string_view trim(std::string_view text);
std::string_view without_bom(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);

/// A number with that many decimals.
std::string fixed(double number, int decimals);

/// Sixteen hexadecimal digits.
std::string hex(std::uint64_t number);

/// XXH3. Stored formats and seeded orders depend on it.
std::uint64_t hash_of(std::string_view text, std::uint64_t seed = 0);

/// An environment variable, unless it is unset or empty.
std::optional<std::string> environment(const std::string& name);

/// The system's text for an `errno` value.
std::string error_text(int code);

}  // namespace wds
