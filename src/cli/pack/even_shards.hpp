#pragma once

#include <functional>

#include "cli/commands.hpp"
#include "cli/pack/sample_store.hpp"

namespace wds {
class ShardFile;
}  // namespace wds

namespace wds::cli {

/// Which samples go into which shard. It is settled before any is written, so the shards can be written in
/// any order and by any number of threads.
class EvenShards {
 public:
  EvenShards(const SampleStore& store, const OutputFlags& flags);

  std::size_t count() const { return ends_.size(); }

  /// It changes whenever any shard's samples would.
  std::uint64_t digest() const;

  /// Adds a shard's samples to the file, and reports each few. `readers` threads read them.
  void fill(std::size_t shard, ShardFile& file, std::size_t readers,
            const std::function<void(std::uint64_t samples)>& on_progress) const;

 private:
  std::uint64_t index_at(std::uint64_t position) const;

  const SampleStore& store_;
  const OutputFlags& flags_;
  std::vector<std::uint64_t> ends_;
};

}  // namespace wds::cli
