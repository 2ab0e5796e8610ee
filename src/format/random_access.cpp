#include "format/random_access.hpp"

#include <algorithm>

#include "core/cancel.hpp"
#include "format/catalog/catalog.hpp"
#include "io/url.hpp"
#include "wds/core/warning.hpp"

namespace wds {
namespace {

/// A damaged shard counts only its whole samples, so its range may reach past them.
std::uint64_t samples_in_range(const Shard& shard) {
  if (view_of(shard) != nullptr) return shard.end.value_or(0) - shard.begin;
  const std::uint64_t end = std::min(shard.end.value_or(UINT64_MAX), shard.count.value_or(0));
  return end - std::min(end, shard.begin);
}

}  // namespace

RandomAccess::OpenShard::OpenShard(const RandomAccess& access, std::size_t shard_number)
    : number(shard_number),
      opener(access.options_.io, stop.get_token()),
      reader(opener, (*access.shards_)[number], access.options_.read, false, access.draw_) {}

RandomAccess::RandomAccess(std::shared_ptr<const ShardList> shards, IndexedOptions options,
                           std::uint64_t draw)
    : shards_(std::move(shards)), options_(std::move(options)), draw_(draw) {
  std::uint64_t total = 0;
  for (const Shard& shard : *shards_) ends_.push_back(total += samples_in_range(shard));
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

Sample RandomAccess::at(std::uint64_t index, std::vector<UnnumberedSample>& unnumbered,
                        const std::stop_token& stop) {
  if (index >= size()) throw UsageError(cat("there is no sample ", index, " in a dataset of ", size()));
  const auto end = std::upper_bound(ends_.begin(), ends_.end(), index);
  Lease lease = borrow(static_cast<std::size_t>(end - ends_.begin()));
  std::optional<StopLink> link(std::in_place, stop, lease.front().stop);
  JoinedReader& reader = lease.front().reader;
  const Shard& shard = (*shards_)[lease.front().number];
  const std::uint64_t in_shard = shard.begin + index - (*end - samples_in_range(shard));
  Sample sample = reader.read(in_shard, ShardReader::Access::random).value();
  if (in_shard + 1 == shard.count) reader.check_nothing_follows();
  unnumbered = reader.first().take_unnumbered(true);
  link.reset();
  if (!lease.front().stop.stop_requested()) give_back(std::move(lease));
  return sample;
}

Sample RandomAccess::at(std::uint64_t index, const std::stop_token& stop) {
  std::vector<UnnumberedSample> unnumbered;
  Sample sample = at(index, unnumbered, stop);
  if (!unnumbered.empty()) {
    std::call_once(warned_, [&] {
      warn("this sample and any others like it have no number: " + unnumbered[0].message);
    });
  }
  return sample;
}

std::vector<UnnumberedSample> RandomAccess::unnumbered_if_empty(std::size_t shard_number,
                                                                const std::stop_token& stop) {
  const Shard& shard = (*shards_)[shard_number];
  if (shard.count != 0 || scan_failure_of(shard)) return {};
  Opener opener(options_.io, stop);
  ShardReader reader(opener, shard, options_.read);
  try {
    reader.check_nothing_follows();
  } catch (const IoError&) {  // A shard with no samples is not missed.
  }
  return reader.take_unnumbered(true);
}

// One thread loads the table, and the others wait for it in a way that they can be stopped.
void RandomAccess::load_keys(const std::stop_token& stop) {
  std::unique_lock lock(keys_mutex_);
  if (!keys_changed_.wait(lock, stop, [&] { return !loading_keys_; })) throw Cancelled{};
  if (keys_.size() == size()) return;
  loading_keys_ = true;
  lock.unlock();
  decltype(keys_) keys;
  std::exception_ptr failure;
  try {
    keys.reserve(size());
    Opener opener(options_.io, stop);
    for (const Shard& shard : *shards_) {
      const std::uint64_t count = samples_in_range(shard);
      if (count == 0) continue;
      const std::vector<std::uint64_t> hashes = key_hashes_of(opener, shard, draw_);
      for (const std::uint64_t hash : std::span(hashes).subspan(shard.begin, count)) {
        if (hash == 0)
          throw UsageError(shown(shard.sidecar->url) + ": holds no keys to look up; run 'wds index'");
        keys.emplace_back(hash, keys.size());
      }
    }
    std::sort(keys.begin(), keys.end());
  } catch (...) {
    failure = std::current_exception();
  }
  lock.lock();
  loading_keys_ = false;
  keys_changed_.notify_all();
  if (failure) std::rethrow_exception(failure);
  keys_ = std::move(keys);
}

std::optional<Sample> RandomAccess::find(std::string_view key, const std::stop_token& stop) {
  load_keys(stop);
  const std::uint64_t hash = hash_of_key(key);
  for (auto entry = std::lower_bound(keys_.begin(), keys_.end(), std::pair(hash, std::uint64_t{0}));
       entry != keys_.end() && entry->first == hash; ++entry) {
    if (Sample sample = at(entry->second, stop); sample.key == key) return sample;
  }
  return std::nullopt;
}

IndexedDataset::IndexedDataset(const Shards& shards, const IndexedOptions& options)
    : access_(std::make_shared<RandomAccess>(
          std::make_shared<const ShardList>(catalog_shards(
              shards, {.need = Need::offsets, .read = options.read, .random = true}, options.io)),
          options)) {}

std::uint64_t IndexedDataset::size() const { return access_->size(); }

Sample IndexedDataset::at(std::uint64_t index) const { return access_->at(index, Interruptible::token()); }

std::optional<Sample> IndexedDataset::find(std::string_view key) const {
  return access_->find(key, Interruptible::token());
}

std::optional<Sample> IndexedDataset::find(std::string_view key, const std::stop_token& stop) const {
  try {
    return access_->find(key, stop);
  } catch (const Cancelled&) {
    throw UsageError(cat("the look-up of ", quote(key), " was stopped"));
  }
}

}  // namespace wds
