#include "codec/old_shards.hpp"

#include <algorithm>

#include "io/url.hpp"

namespace wds {

OldShards::OldShards(const std::string& pattern, const ShardWriterOptions& options, const SeriesIndex& index)
    : series_(pattern, options.write.io), options_(options), first_(options.first_shard.value_or(0)) {
  const IndexContent content = index.read();
  was_interrupted_ = index.unfinished_run(content).has_value();
  const std::vector<std::string> neighbours = series_.neighbours(content);
  if (options.write.index) series_.refuse_lookalikes(neighbours);
  if (!options.write.overwrite) return;

  numbers_ = series_.stored(neighbours, first_);
  std::uint64_t own_end = next_writer(content);
  if (options.first_shard) {
    std::uint64_t claimed_end = first_ + index.claimed(content);
    if (was_interrupted_) {  // The index may lag behind the last shards.
      std::set<std::string> listed;
      for (const Shard& entry : content.shards) listed.insert(file_name(entry.url));
      while (numbers_.contains(claimed_end) && !listed.contains(file_name(series_.name(claimed_end))))
        ++claimed_end;
    }
    own_end = std::min(own_end, claimed_end);
  } else if (end() > own_end) {
    throw UsageError(
        cat(shown(series_.name(own_end)),
            " and the shards after it are from a writer with its own first_shard; delete them to "
            "replace the whole series, or pass first_shard=0 to keep them"));
  }
  numbers_.erase(numbers_.lower_bound(own_end), numbers_.end());
}

std::uint64_t OldShards::next_writer(const IndexContent& content) const {
  std::uint64_t next = UINT64_MAX;
  for (const auto& [name, shards] : content.notes.series) {
    const auto number = series_.number_of(sibling(series_.name(first_), name));
    if (number && *number > first_) next = std::min(next, *number);
  }
  return next;
}

void OldShards::remove_from(std::uint64_t next, const SeriesIndex& index) {
  if (end() <= next && !was_interrupted_) return;
  // Another writer may have begun meanwhile, and taken some of these numbers.
  numbers_.erase(numbers_.lower_bound(next_writer(index.read())), numbers_.end());
  if (std::exchange(was_interrupted_, false)) {
    std::set<std::uint64_t> begun = numbers_;
    // The number after them may be another writer's, whose upload cannot be told from an abandoned one.
    if (!options_.first_shard || local_path(series_.name(first_))) begun.insert(end());
    series_.remove_parts(begun);
  }
  // From the last one down, so that an interruption leaves no gap.
  for (auto number = numbers_.rbegin(); number != numbers_.rend() && *number >= next; ++number) {
    if (!options_.write.index) remove_sidecars_of(series_.name(*number), true, options_.write.io);
    series_.remove(*number);
  }
}

bool OldShards::is_gone(const std::string& url) const {
  const auto number = numbers_.empty() ? std::nullopt : series_.number_of(url);
  return number && numbers_.contains(*number);
}

}  // namespace wds
