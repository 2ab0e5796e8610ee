#include "cli/pack/even_shards.hpp"

#include <algorithm>

#include "codec/shard_file.hpp"
#include "core/parallel.hpp"
#include "wds/core/error.hpp"

namespace wds::cli {

EvenShards::EvenShards(const SampleStore& store, const OutputFlags& flags) : store_(store), flags_(flags) {
  const SampleStore::Totals& all = store.totals();
  if (all.samples == 0) throw DataError("there are no samples to write; check the input");
  const std::uint64_t most_bytes = flags.writer.max_bytes;
  // A shard may run one sample past its share, and has an end marker.
  const std::uint64_t room =
      all.tar_bytes + end_marker_bytes <= most_bytes
          ? most_bytes
          : std::max(most_bytes / 2 + 1, most_bytes - std::min(most_bytes, all.largest + end_marker_bytes));
  const std::uint64_t by_count = (all.samples - 1) / flags.writer.max_samples + 1;
  const std::uint64_t by_bytes = std::min(all.samples, (all.tar_bytes - 1) / room + 1);
  const std::uint64_t shards = std::max(by_count, by_bytes);
  const std::uint64_t total = by_bytes > by_count ? all.tar_bytes : all.samples;

  std::uint64_t begin = 0;
  std::uint64_t bytes = end_marker_bytes;
  const auto end_shard_at = [&](std::uint64_t end) {
    if (end > begin) ends_.push_back(end);
    begin = end;
    bytes = end_marker_bytes;
  };
  std::uint64_t done = 0;
  std::uint64_t boundary = 1;
  std::uint64_t last_key = 0;
  for (std::uint64_t position = 0; position < all.samples; ++position) {
    const SampleStore::Entry sample = store.entry(index_at(position));
    const bool would_merge = std::exchange(last_key, sample.key_hash) == sample.key_hash;
    if (would_merge || bytes + sample.tar_bytes > most_bytes) end_shard_at(position);
    bytes += sample.tar_bytes;
    done += by_bytes > by_count ? sample.tar_bytes : 1;
    if (position + 1 - begin == flags.writer.max_samples) end_shard_at(position + 1);
    for (; boundary < shards && done >= total / shards * boundary + total % shards * boundary / shards;
         ++boundary)
      end_shard_at(position + 1);
  }
  end_shard_at(all.samples);
}

std::uint64_t EvenShards::index_at(std::uint64_t position) const {
  return flags_.shuffle ? permute(position, store_.totals().samples, flags_.seed) : position;
}

std::uint64_t EvenShards::digest() const {
  return hash_of(cat(flags_.shuffle ? cat(flags_.seed) : "", ";", join(ends_)), store_.totals().digest);
}

void EvenShards::fill(std::size_t shard, ShardFile& file, std::size_t readers,
                      const std::function<void(std::uint64_t)>& on_progress) const {
  constexpr std::uint64_t block_bytes = std::uint64_t{16} << 20U;
  const std::uint64_t block_samples =
      std::clamp<std::uint64_t>(block_bytes / store_.totals().largest, 1, 1024);
  for (std::uint64_t at = shard == 0 ? 0 : ends_[shard - 1]; at < ends_[shard]; at += block_samples) {
    std::vector<Sample> block(std::min(block_samples, ends_[shard] - at));
    parallel_for(block.size(), readers,
                 [&](std::size_t i) { block[i] = encoded_for_shard(store_.sample(index_at(at + i)), {}); });
    for (const Sample& sample : block) file.add(sample);
    on_progress(block.size());
  }
}

}  // namespace wds::cli
