#include "format/random_access.hpp"

#include <algorithm>

#include "format/catalog.hpp"
#include "io/url.hpp"

namespace wds {

RandomAccess::OpenShard::OpenShard(const RandomAccess& access, std::size_t shard_number)
    : number(shard_number),
      opener(access.options_.io, access.stop_),
      reader(opener, (*access.shards_)[number], access.options_.read) {}

RandomAccess::RandomAccess(std::shared_ptr<const ShardList> shards, IndexedOptions options,
                           std::stop_token stop)
    : shards_(std::move(shards)), options_(std::move(options)), stop_(std::move(stop)) {
  std::uint64_t total = 0;
  for (const Shard& shard : *shards_) ends_.push_back(total += shard.count.value_or(0));
}

RandomAccess::Lease RandomAccess::borrow(std::size_t number) {
  Lease lease;
  {
    const std::scoped_lock lock(idle_mutex_);
    const auto found = std::find_if(idle_.begin(), idle_.end(),
                                    [&](const OpenShard& open) { return open.number == number; });
    if (found != idle_.end()) lease.splice(lease.begin(), idle_, found);
  }
  if (lease.empty()) lease.emplace_back(*this, number);
  return lease;
}

void RandomAccess::give_back(Lease lease) {
  const std::scoped_lock lock(idle_mutex_);
  idle_.splice(idle_.begin(), lease);
  // The surplus closes with the argument, after the lock is released.
  if (idle_.size() > options_.open_shards) lease.splice(lease.begin(), idle_, std::prev(idle_.end()));
}

Sample RandomAccess::at(std::uint64_t index) {
  if (index >= size()) throw UsageError(cat("there is no sample ", index, " in a dataset of ", size()));
  const auto end = std::upper_bound(ends_.begin(), ends_.end(), index);
  Lease lease = borrow(static_cast<std::size_t>(end - ends_.begin()));
  JoinedReader& reader = lease.front().reader;
  Sample sample =
      reader.read(index - (*end - reader.first().shard().count.value_or(0)), ShardReader::Access::random)
          .value();
  if (index + 1 == *end) reader.check_nothing_follows();
  give_back(std::move(lease));
  return sample;
}

void RandomAccess::load_keys() {
  const std::scoped_lock lock(keys_mutex_);
  if (keys_.size() == size()) return;
  keys_.clear();
  keys_.reserve(size());
  Opener opener(options_.io, stop_);
  for (const Shard& shard : *shards_) {
    for (const std::uint64_t hash : OffsetTable(opener, shard).key_hashes()) {
      if (hash == 0)
        throw UsageError(shown(shard.sidecar->url) + ": holds no keys to look up; run 'wds index'");
      keys_.emplace_back(hash, keys_.size());
    }
  }
  std::sort(keys_.begin(), keys_.end());
}

std::optional<Sample> RandomAccess::find(std::string_view key) {
  load_keys();
  const std::uint64_t hash = hash_of(key);
  for (auto entry = std::lower_bound(keys_.begin(), keys_.end(), std::pair(hash, std::uint64_t{0}));
       entry != keys_.end() && entry->first == hash; ++entry) {
    if (Sample sample = at(entry->second); sample.key == key) return sample;
  }
  return std::nullopt;
}

IndexedDataset::IndexedDataset(const Shards& shards, const IndexedOptions& options)
    : access_(std::make_shared<RandomAccess>(std::make_shared<const ShardList>(catalog_shards(
                                                 shards, {Need::offsets, options.read}, options.io)),
                                             options)) {}

std::uint64_t IndexedDataset::size() const { return access_->size(); }

Sample IndexedDataset::at(std::uint64_t index) const { return access_->at(index); }

std::optional<Sample> IndexedDataset::find(std::string_view key) const { return access_->find(key); }

}  // namespace wds
