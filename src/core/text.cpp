#include "core/text.hpp"

#include <utf8.h>
#include <xxhash.h>

#include <algorithm>
#include <clocale>
#include <cstdlib>
#include <cwctype>
#include <system_error>

namespace wds {
namespace {

/// Lowers the letters beyond ASCII, up to the first byte that is not UTF-8.
void lower_other_letters(std::string& text) {
  static locale_t unicode = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  if (unicode == nullptr) return;
  const auto end = utf8::find_invalid(text.begin(), text.end());
  for (auto at = text.begin(); at != end;) {
    const auto start = at;
    std::string lower;
    utf8::append(::towlower_l(utf8::next(at, end), unicode), std::back_inserter(lower));
    if (std::ssize(lower) == at - start) std::ranges::copy(lower, start);
  }
}

}  // namespace

std::string printable(std::string_view text) {
  std::string shown;
  const auto escape = [&](char byte) { shown += "\\x" + hex(static_cast<unsigned char>(byte)).substr(14); };
  const char* at = text.data();
  const char* end = at + text.size();
  while (at != end) {
    const char* valid_end = utf8::find_invalid(at, end);
    while (at != valid_end) {
      const char* start = at;
      const std::uint32_t code = utf8::next(at, valid_end);
      const bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
      const bool turns_direction = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
      if (control || turns_direction) {
        for (; start != at; ++start) escape(*start);
      } else {
        shown.append(start, at);
      }
    }
    if (at != end) escape(*at++);
  }
  return shown;
}

std::string quote(std::string_view text) {
  constexpr std::size_t longest = 300;
  return cat("'", printable(text.substr(0, longest)), text.size() > longest ? "...'" : "'");
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  unsigned bits = 0;
  for (char& c : lower) {
    bits |= static_cast<unsigned char>(c);
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  if (bits >= 0x80) lower_other_letters(lower);
  return lower;
}

std::string_view trim(std::string_view text) {
  constexpr std::string_view blank = " \t\r\n\f\v";
  const std::size_t first = text.find_first_not_of(blank);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(blank) + 1 - first);
}

std::string_view without_bom(std::string_view text) {
  return text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t end = 0; (end = text.find(separator)) != std::string_view::npos;
       text.remove_prefix(end + 1)) {
    parts.push_back(text.substr(0, end));
  }
  parts.push_back(text);
  return parts;
}

std::string fixed(double number, int decimals) {
  std::string digits(400, '\0');
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), number,
                                       std::chars_format::fixed, decimals)
                             .ptr};
}

std::string hex(std::uint64_t number) {
  std::string digits(16, '0');
  const char* end = std::to_chars(digits.data(), digits.data() + digits.size(), number, 16).ptr;
  const auto used = static_cast<std::size_t>(end - digits.data());
  return digits.substr(used) + digits.substr(0, used);
}

std::uint64_t hash_of(std::string_view text, std::uint64_t seed) {
  return XXH3_64bits_withSeed(text.data(), text.size(), seed);
}

std::optional<std::string> environment(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::string error_text(int code) { return std::generic_category().message(code); }

}  // namespace wds
