#include "format/index/dali_index.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "format/tar/member_name.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

std::vector<std::string_view> words_of(std::string_view line) {
  std::vector<std::string_view> words = split(trim(line), ' ');
  std::erase(words, "");
  return words;
}

}  // namespace

std::optional<std::uint64_t> count_in_dali_index(std::string_view head) {
  head = trim(without_bom(head));
  const auto words = words_of(head.substr(0, head.find('\n')));
  if (words.size() != 2 || (words[0] != "v1.1" && words[0] != "v1.2")) return std::nullopt;
  return parse_number<std::uint64_t>(words[1]);
}

// DALI gives the offsets of data, not of headers; a sample's headers start where the one before it ends.
SampleStarts parse_dali_index(std::string_view text, const std::string& place) {
  const auto count = count_in_dali_index(text);
  const bool named = trim(without_bom(text)).starts_with("v1.2");
  const std::size_t group = named ? 4 : 3;  // extension, offset, size, name
  std::size_t line_number = 0;
  const auto fail = [&](const std::string& cause) {
    throw DataError(cat(place, ", line ", line_number, ": ", cause, "; write it again, or run 'wds index'"));
  };

  SampleStarts starts;
  for (const std::string_view line : split(without_bom(text), '\n')) {
    ++line_number;
    const auto words = words_of(line);
    if (words.empty()) continue;
    std::uint64_t end = 0;
    if (!starts.empty()) {
      if (words.size() % group != 0) fail(cat("expected groups of ", group, " words"));
      for (std::size_t at = 0; at < words.size(); at += group) {
        const auto offset = parse_number<std::int64_t>(words[at + 1]).value_or(-1);
        const auto size = parse_number<std::int64_t>(words[at + 2]).value_or(-1);
        if (offset < 0 || size < 0) fail("an offset or a size is not a number");
        end = std::max(
            end, (static_cast<std::uint64_t>(offset) + static_cast<std::uint64_t>(size) + 511) / 512 * 512);
      }
      if (const auto name = named ? parse_member_name(words[3]) : std::nullopt)
        starts.back().key_hash = hash_of_key(name->key);
    }
    starts.push_back({.offset = end});
  }
  if (starts.empty() || count != starts.size() - 1)
    fail("the number of lines is not the one that the first line gives");
  return starts;
}

}  // namespace wds
