#include "views/key_matcher.hpp"

#include <algorithm>

namespace wds {

SampleKeys::SampleKeys(const ShardList& shards, Opener& opener) : shards_(shards), opener_(opener) {
  for (const Shard& shard : shards) starts_.push_back(starts_.back() + shard.count.value_or(0));
}

std::size_t SampleKeys::shard_at(std::uint64_t position) const {
  return std::ranges::upper_bound(starts_, position) - starts_.begin() - 1;
}

Sample SampleKeys::at(std::uint64_t position) {
  if (!samples_) {
    const auto files = std::make_shared<ShardList>();
    std::ranges::transform(shards_, std::back_inserter(*files), whole_file_of);
    // No field has a slash in its name, so none is read.
    samples_.emplace(files, IndexedOptions{.read = {.fields = {"/"}, .allow_missing_end_marker = true},
                                           .io = opener_.options()});
  }
  std::vector<UnnumberedSample> ignored;
  return samples_->at(position, ignored, opener_.stop());
}

KeyMatcher::KeyMatcher(std::vector<MatchTarget> targets, SampleKeys& keys)
    : targets_(std::move(targets)), keys_(keys) {
  std::ranges::sort(targets_, {},
                    [](const MatchTarget& target) { return std::pair(target.hash, target.position); });
}

const KeyMatcher::Matches& KeyMatcher::match(std::string_view key) {
  matches_.targets.clear();
  matches_.is_repeat = false;
  const std::uint64_t hash = hash_of_key(key);
  const auto first = std::ranges::lower_bound(targets_, hash, {}, &MatchTarget::hash);
  const std::span candidates(first, std::find_if(first, targets_.end(), [&](const MatchTarget& target) {
                               return target.hash != hash;
                             }));
  if (candidates.empty()) return matches_;
  const std::uint64_t check = check_of(key);
  const bool is_in_doubt = candidates.size() > 1 || key.find(repeat_mark) != std::string_view::npos;
  for (MatchTarget& target : candidates) {
    const bool has_other_row = target.row_check != 0 && target.row_check != check;
    if (target.check == 0 && (is_in_doubt || has_other_row))
      target.check = check_of(keys_.at(target.position).key);
    if (target.check != 0 && target.check != check) continue;
    matches_.is_repeat = std::exchange(target.row_check, check) == check;
    matches_.targets.push_back(&target);
  }
  return matches_;
}

}  // namespace wds
