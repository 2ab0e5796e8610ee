#include <utf8.h>

#include "codec/formats.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {

Value decode_text(const Bytes& bytes, const Limits& /*limits*/) {
  const std::string_view text = without_bom(bytes.view());
  if (const auto* bad = utf8::find_invalid(text.begin(), text.end()); bad != text.end()) {
    throw DataError(cat("not valid UTF-8 at its byte ", bad - bytes.view().begin(),
                        "; convert it, or give it a decoder of your own"));
  }
  return std::string(text);
}

std::string encode_text(const Value& value) {
  const std::string& text = value.text();
  if (!utf8::is_valid(text.begin(), text.end()))
    throw UsageError("the text is not valid UTF-8; convert it, or write it as bytes");
  return text;
}

Value decode_integer(const Bytes& bytes, const Limits& /*limits*/) {
  std::string digits(trim(without_bom(bytes.view())));
  const auto is_digit = [&](std::size_t at) {
    return at < digits.size() && digits[at] >= '0' && digits[at] <= '9';
  };
  // Python's int() takes a plus sign, and underscores between digits.
  constexpr std::size_t longest = 100;
  if (digits.starts_with('+') && is_digit(1)) digits.erase(0, 1);
  for (std::size_t at = 1; at < std::min(digits.size(), longest); ++at) {
    if (digits[at] == '_' && is_digit(at - 1) && is_digit(at + 1)) digits.erase(at, 1);
  }
  if (const auto number = parse_number<std::int64_t>(digits)) return *number;
  throw DataError(cat(quote(bytes.view().substr(0, 40)),
                      " is not a 64-bit integer; correct it, or give it a decoder of your own"));
}

std::string encode_integer(const Value& value) { return cat(value.integer()); }

}  // namespace wds
