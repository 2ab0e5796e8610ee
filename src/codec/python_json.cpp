#include "codec/python_json.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/text.hpp"

namespace wds {
namespace {

/// What Python reads for a number that is too large for a double. Null for any other.
JsonTree overflowing(std::string_view number) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  try {
    static_cast<void>(JsonTree::parse(number).size());
  } catch (const JsonTree::out_of_range&) {
    return is_integer_text(number) ? long_integer(number) : JsonTree(number[0] == '-' ? -infinity : infinity);
  } catch (const JsonTree::exception&) {  // Parsing the whole text reports it.
  }
  return nullptr;
}

}  // namespace

std::string without_python_numbers(std::string_view text, std::vector<JsonTree>& nulls) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const std::array<std::pair<std::string_view, JsonTree>, 4> words{
      {{"null", nullptr}, {"NaN", std::nan("")}, {"Infinity", infinity}, {"-Infinity", -infinity}}};
  std::string plain;
  bool in_string = false;
  while (!text.empty()) {
    const auto* word = in_string ? words.end() : std::find_if(words.begin(), words.end(), [&](const auto& w) {
      return text.starts_with(w.first);
    });
    std::size_t used = in_string && text[0] == '\\' ? std::min<std::size_t>(2, text.size()) : 1;
    const std::size_t listed = nulls.size();
    if (word != words.end()) {
      used = word->first.size();
      nulls.push_back(word->second);
    } else if (!in_string && (text[0] == '-' || (text[0] >= '0' && text[0] <= '9'))) {
      constexpr std::size_t digits_of_a_double = 308;
      const std::string_view number = text.substr(0, text.find_first_not_of("+-.0123456789eE"));
      used = number.size();
      const bool may_overflow = used > digits_of_a_double || number.find_first_of("eE") < used;
      if (JsonTree huge = may_overflow ? overflowing(number) : JsonTree(); !huge.is_null())
        nulls.push_back(std::move(huge));
    }
    if (text[0] == '"') in_string = !in_string;
    plain += nulls.size() > listed ? "null" : text.substr(0, used);
    text.remove_prefix(used);
  }
  return plain;
}

std::string without_lone_surrogates(std::string text) {
  const auto half_at = [&](std::size_t at) -> unsigned {
    const bool is_escape = at + 6 <= text.size() && text[at] == '\\' && text[at + 1] == 'u';
    const unsigned code =
        is_escape ? parse_number<unsigned>(std::string_view(text).substr(at + 2, 4), 16).value_or(0) : 0;
    return code & 0xfc00U;
  };
  constexpr unsigned first_half = 0xd800;
  constexpr unsigned second_half = 0xdc00;
  for (std::size_t at = text.find('\\'); at < text.size(); at = text.find('\\', at + 2)) {
    if (half_at(at) == first_half && half_at(at + 6) == second_half) {
      at += 6;
    } else if (half_at(at) == first_half || half_at(at) == second_half) {
      text.replace(at + 2, 4, "fffd");
    }
  }
  return text;
}

}  // namespace wds
