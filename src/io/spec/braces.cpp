#include "io/spec/braces.hpp"

#include <algorithm>
#include <cstdlib>
#include <functional>

#include "core/text.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

/// The names that a part of a pattern stands for, counted before any is made.
struct Names {
  std::uint64_t count = 1;
  std::function<std::string(std::uint64_t)> at;
};

std::optional<Names> range_names(std::string_view body) {
  const auto parts = split(body, '.');  // "1..5..2" gives 1, "", 5, "", 2
  if ((parts.size() != 3 && parts.size() != 5) || !parts[1].empty()) return std::nullopt;
  const auto step = parts.size() == 3 ? 1 : parse_number<std::int32_t>(parts[4]);
  if (!step || (parts.size() == 5 && !parts[3].empty())) return std::nullopt;

  constexpr std::string_view alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  const auto is_letter = [&](std::string_view end) {
    return end.size() == 1 && alphabet.find(end) < alphabet.size();
  };
  const bool letters = is_letter(parts[0]) && is_letter(parts[2]);
  const auto value_of = [&](std::string_view end) -> std::optional<std::int64_t> {
    if (letters) return static_cast<std::int64_t>(alphabet.find(end));
    return end.size() <= 18 ? parse_number<std::int64_t>(end) : std::nullopt;
  };
  const auto first = value_of(parts[0]);
  const auto last = value_of(parts[2]);
  if (!first || !last) return std::nullopt;

  const auto padded = [](std::string_view end) {
    return (end.starts_with('0') && end.size() > 1) || end.starts_with("-0");
  };
  const std::size_t width =
      padded(parts[0]) || padded(parts[2]) ? std::max(parts[0].size(), parts[2].size()) : 0;
  const std::int64_t stride =
      std::max<std::int64_t>(1, std::abs(std::int64_t{*step})) * (*first <= *last ? 1 : -1);
  return Names{static_cast<std::uint64_t>((*last - *first) / stride) + 1, [=](std::uint64_t index) {
                 const std::int64_t value = *first + static_cast<std::int64_t>(index) * stride;
                 if (letters) return std::string(1, alphabet[static_cast<std::size_t>(value)]);
                 std::string digits = cat(value);
                 return digits.insert(value < 0 ? 1 : 0, width - std::min(width, digits.size()), '0');
               }};
}

Names literal_names(std::string text) {
  return {1, [text = std::move(text)](std::uint64_t) { return text; }};
}

class BraceParser {
 public:
  BraceParser(std::string_view pattern, std::uint64_t limit) : pattern_(pattern), limit_(limit) {}

  /// Parses literals and groups up to the end, or inside a group up to its next ',' or '}'.
  Names sequence(int depth) {
    std::vector<Names> factors;
    std::uint64_t count = 1;
    std::string literal;
    while (at_ < pattern_.size() && (depth == 0 || (pattern_[at_] != ',' && pattern_[at_] != '}'))) {
      const char c = pattern_[at_++];
      if (c == '}') refuse("has a '}' that closes nothing; escape it with a backslash");
      if (c != '{') {
        literal += c == '\\' && at_ < pattern_.size() ? pattern_[at_++] : c;
        continue;
      }
      factors.push_back(literal_names(std::exchange(literal, {})));
      factors.push_back(group(depth + 1));
      if (__builtin_mul_overflow(count, factors.back().count, &count) || count > limit_) refuse_size();
    }
    factors.push_back(literal_names(literal));
    return {count, [count, factors = std::move(factors)](std::uint64_t index) {
              std::string name;
              std::uint64_t stride = count;
              for (const Names& factor : factors)
                name += factor.at(index / (stride /= factor.count) % factor.count);
              return name;
            }};
  }

 private:
  Names group(int depth) {
    constexpr int deepest = 32;
    if (depth > deepest) refuse(cat("nests braces past the limit of ", deepest, "; flatten it"));
    const std::size_t start = at_;
    std::vector<Names> choices;
    std::uint64_t count = 0;
    do {
      choices.push_back(sequence(depth));
      if ((count += choices.back().count) > limit_) refuse_size();
      if (at_ == pattern_.size())
        refuse("has a '{' that is never closed; close it, or escape it with a backslash");
    } while (pattern_[at_++] == ',');

    if (choices.size() == 1) {
      if (auto range = range_names(pattern_.substr(start, at_ - 1 - start))) return *range;
      return {count,
              [inner = std::move(choices[0])](std::uint64_t index) { return "{" + inner.at(index) + "}"; }};
    }
    return {count, [choices = std::move(choices)](std::uint64_t index) {
              auto choice = choices.begin();
              for (; index >= choice->count; ++choice) index -= choice->count;
              return choice->at(index);
            }};
  }

  [[noreturn]] void refuse(const std::string& fault) const {
    throw UsageError(cat("the pattern ", quote(redacted(std::string(pattern_))), " ", fault));
  }
  [[noreturn]] void refuse_size() const {
    refuse(cat("expands past the limit of ", limit_, " shards; correct it, or raise limits.shards"));
  }

  std::string_view pattern_;
  std::uint64_t limit_;
  std::size_t at_ = 0;
};

}  // namespace

std::vector<std::string> expand_braces(std::string_view pattern, std::uint64_t limit) {
  const Names names = BraceParser(pattern, limit).sequence(0);
  std::vector<std::string> expanded;
  expanded.reserve(names.count);
  for (std::uint64_t index = 0; index < names.count; ++index) expanded.push_back(names.at(index));
  return expanded;
}

}  // namespace wds
