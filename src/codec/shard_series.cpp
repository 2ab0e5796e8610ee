#include "codec/shard_series.hpp"

#include <algorithm>
#include <filesystem>

#include "codec/shard_file.hpp"
#include "format/catalog/sidecars.hpp"
#include "io/local/atomic_file.hpp"
#include "io/stores/stored_files.hpp"
#include "io/url.hpp"

namespace wds {

std::string place_of(const std::string& url) {
  const auto path = local_path(url);
  if (!path) return redacted(url);
  const std::filesystem::path absolute = std::filesystem::absolute(*path);
  return std::filesystem::weakly_canonical(absolute.parent_path()) / absolute.filename();
}

void remove_sidecars_of(const std::string& url, bool from_index, const IoOptions& io) {
  if (from_index) IndexWriter(index_beside(url), io).unlist(url);
  if (!local_path(url) || !is_stored(url, io)) return;
  for (const std::string& sidecar : own_sidecar_urls(url)) {
    if (is_stored(sidecar, io)) remove_stored(sidecar, io);
  }
}

ShardSeries::ShardSeries(std::string pattern, IoOptions io)
    : pattern_(std::move(pattern)), io_(std::move(io)) {
  // Two numbers that share no digit show where the number stands in a place.
  const std::string ones = place_of(name(1'111'111'111'111'111'111));
  const std::string twos = place_of(name(2'222'222'222'222'222'222));
  before_number_.assign(ones.begin(), std::ranges::mismatch(ones, twos).in1);
  after_number_.assign(std::mismatch(ones.rbegin(), ones.rend(), twos.rbegin()).first.base(), ones.end());
}

std::string ShardSeries::name(std::uint64_t number) const { return shard_name(pattern_, number); }

std::optional<std::uint64_t> ShardSeries::number_of(const std::string& url) const {
  const std::string place = place_of(url);
  const std::size_t fixed = before_number_.size() + after_number_.size();
  if (place.size() <= fixed || !place.starts_with(before_number_) || !place.ends_with(after_number_))
    return std::nullopt;
  const auto number = parse_number<std::uint64_t>(place.substr(before_number_.size(), place.size() - fixed));
  return number && place_of(name(*number)) == place ? number : std::nullopt;
}

bool ShardSeries::number_follows_digit() const {
  return before_number_.back() >= '0' && before_number_.back() <= '9';
}

std::vector<std::string> ShardSeries::neighbours(const IndexContent& index) const {
  // The shard 100 of "s-1%02d.tar" cannot be told from the shard 0 of "s-11%02d.tar".
  if (number_follows_digit()) return {};
  std::vector<std::string> found = list_stored(before_number_, io_);
  if (!found.empty() || local_path(before_number_)) return found;
  for (const Shard& entry : index.shards) {
    if (entry.url.starts_with(before_number_) && is_stored(entry.url, io_)) found.push_back(entry.url);
  }
  return found;
}

std::set<std::uint64_t> ShardSeries::stored(const std::vector<std::string>& neighbours,
                                            std::uint64_t first) const {
  std::set<std::uint64_t> numbers;
  for (const std::string& url : neighbours) {
    if (const auto number = number_of(url); number && *number >= first) numbers.insert(*number);
  }
  // No listing shows the shards of "%d/a.tar", or those in a bucket that the keys may not list.
  for (std::uint64_t number = first; numbers.contains(number) || is_stored(name(number), io_); ++number)
    numbers.insert(number);
  return numbers;
}

void ShardSeries::refuse_lookalikes(const std::vector<std::string>& neighbours) const {
  const std::string index = index_name_for(name(0));
  for (const std::string& url : neighbours) {
    const std::string rest = url.substr(before_number_.size());
    const std::size_t digits = rest.find_first_not_of("0123456789");
    if (digits == 0 || !has_shard_ending(rest) || index_name_for(url) != index || number_of(url)) continue;
    if (rest.compare(digits, 2, ".t") != 0 && rest.compare(digits, 4, "-of-") != 0) continue;
    throw IoError(
        cat(shown(url), " is from another series, which would share an index with ", shown(name(0)),
            " and be read as a part of it; delete that series, or write to another folder or name"));
  }
}

void ShardSeries::remove(std::uint64_t number) const {
  const std::string url = name(number);
  remove_sidecars_of(url, index_beside(url) != index_beside(name(number + 1)), io_);
  remove_stored(url, io_);
}

void ShardSeries::remove_parts(const std::set<std::uint64_t>& numbers) const {
  std::map<std::filesystem::path, std::set<std::string>> by_folder;
  for (const std::uint64_t number : numbers) {
    if (const auto path = local_path(name(number))) {
      by_folder[std::filesystem::path(*path).parent_path()].insert(file_name(*path));
    } else {
      abort_uploads(name(number), io_, [&](const std::string& url) { return url == name(number); });
    }
  }
  for (const auto& [folder, names] : by_folder) remove_abandoned_parts(folder, names);
}

}  // namespace wds
