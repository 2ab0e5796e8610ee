#include "pipeline/resume/shard_listing.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "io/url.hpp"

namespace wds::detail {
namespace {

constexpr std::size_t letters = 5;

std::string name_in_listing(const Shard& shard) {
  return has_siblings(shard.url) ? std::string(file_name(shard.url)) : "";
}

std::string letters_for(const std::string& name) {
  constexpr std::uint64_t base = 36;
  constexpr std::uint64_t values = base * base * base * base * base;
  std::string text(letters + 1, '0');  // A leading 1, which is cut off, gives every hash the same width.
  std::to_chars(text.data(), text.data() + text.size(), values + hash_of(name) % values, base);
  return text.substr(1);
}

/// Whether two names differ only in a number, which is one higher in the second.
bool counts_upwards(std::string_view first, std::string_view second) {
  constexpr std::string_view digits = "0123456789";
  const std::size_t common = std::ranges::mismatch(first, second).in1 - first.begin();
  const std::size_t start = first.substr(0, common).find_last_not_of(digits) + 1;
  const auto take_number = [&](std::string_view& name) {
    const std::size_t end = std::min(name.size(), name.find_first_not_of(digits, start));
    return parse_number<std::uint64_t>(std::exchange(name, name.substr(end)).substr(start, end - start));
  };
  const std::optional<std::uint64_t> before = take_number(first);
  return before && take_number(second) == *before + 1 && first == second;
}

}  // namespace

std::string listing_of(const ShardList& shards) {
  std::string listing;
  std::string last;
  std::uint64_t run = 0;
  const auto end_run = [&] {
    if (run > 0) listing += cat("+", std::exchange(run, 0), ".");
  };
  for (const Shard& shard : shards) {
    std::string name = name_in_listing(shard);
    if (counts_upwards(last, name)) {
      ++run;
    } else {
      end_run();
      listing += letters_for(name);
    }
    last = std::move(name);
  }
  end_run();
  return listing;
}

std::optional<std::vector<std::uint64_t>> find_listed(std::string_view listing, const ShardList& shards) {
  std::vector<std::uint64_t> runs{0};
  std::string last;
  std::uint64_t run = 0;
  for (const Shard& shard : shards) {
    if (const std::size_t dot = listing.starts_with('+') ? listing.find('.') : 0;
        run == 0 && dot > 0 && dot < listing.size()) {
      run = parse_number<std::uint64_t>(listing.substr(1, dot - 1)).value_or(0);
      listing.remove_prefix(dot + 1);
    }
    std::string name = name_in_listing(shard);
    const bool is_listed = run > 0 ? counts_upwards(last, name) : listing.starts_with(letters_for(name));
    if (is_listed != (runs.size() % 2 == 1)) runs.push_back(0);
    ++runs.back();
    if (!is_listed) continue;
    if (run == 0) listing.remove_prefix(letters);
    if (run > 0) --run;
    last = std::move(name);
  }
  return listing.empty() && run == 0 ? std::optional(runs) : std::nullopt;
}

std::optional<ShardList> part_of(const ShardList& shards, const std::vector<std::uint64_t>& runs,
                                 bool added) {
  ShardList part;
  auto next = shards.begin();
  for (std::size_t i = 0; i < runs.size(); ++i) {
    if (runs[i] > static_cast<std::uint64_t>(shards.end() - next)) return std::nullopt;
    const auto end = next + static_cast<std::ptrdiff_t>(runs[i]);
    if ((i % 2 == 1) == added) part.insert(part.end(), next, end);
    next = end;
  }
  return part;
}

}  // namespace wds::detail
