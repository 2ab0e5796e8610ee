#pragma once

#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "format/index/index_file.hpp"
#include "format/joined_reader.hpp"
#include "wds/format/indexed_dataset.hpp"

namespace wds {

/// Reads samples of shards with offsets by their number in the whole dataset, from any thread.
class RandomAccess {
 public:
  /// `draw` is as in `draw_order`.
  RandomAccess(std::shared_ptr<const ShardList> shards, IndexedOptions options, std::uint64_t draw = 0);

  std::uint64_t size() const { return ends_.empty() ? 0 : ends_.back(); }

  /// These throw `Cancelled` once `stop` is set. Each unnumbered sample comes with one of its neighbours, in
  /// `unnumbered`. Without that argument, there is a warning of the first.
  Sample at(std::uint64_t index, std::vector<UnnumberedSample>& unnumbered, const std::stop_token& stop);
  Sample at(std::uint64_t index, const std::stop_token& stop = {});
  std::optional<Sample> find(std::string_view key, const std::stop_token& stop = {});

  /// The unnumbered samples of a shard that has no others.
  std::vector<UnnumberedSample> unnumbered_if_empty(std::size_t shard_number, const std::stop_token& stop);

 private:
  struct OpenShard {
    OpenShard(const RandomAccess& access, std::size_t shard_number);
    std::size_t number;
    std::stop_source stop;
    Opener opener;
    JoinedReader reader;
  };
  using Lease = std::list<OpenShard>;  // of one element, which moves between lists without being moved itself

  Lease borrow(std::size_t number);
  void give_back(Lease lease);
  void load_keys(const std::stop_token& stop);

  std::shared_ptr<const ShardList> shards_;
  IndexedOptions options_;
  std::uint64_t draw_;
  std::vector<std::uint64_t> ends_;  // the number of samples up to the end of each shard's range
  std::once_flag warned_;

  std::mutex idle_mutex_;
  Lease idle_;  // most recently used first

  std::mutex keys_mutex_;
  std::condition_variable_any keys_changed_;
  bool loading_keys_ = false;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> keys_;  // key hash and sample number, sorted
};

}  // namespace wds
