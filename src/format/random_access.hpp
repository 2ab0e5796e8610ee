#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "format/index_file.hpp"
#include "format/joined_reader.hpp"
#include "wds/format/indexed_dataset.hpp"

namespace wds {

/// Reads samples of shards with offsets by their number in the whole dataset, from any thread.
class RandomAccess {
 public:
  RandomAccess(std::shared_ptr<const ShardList> shards, IndexedOptions options, std::stop_token stop = {});

  std::uint64_t size() const { return ends_.back(); }
  Sample at(std::uint64_t index);
  std::optional<Sample> find(std::string_view key);

 private:
  struct OpenShard {
    OpenShard(const RandomAccess& access, std::size_t shard_number);
    std::size_t number;
    Opener opener;
    JoinedReader reader;
  };
  using Lease = std::list<OpenShard>;  // of one element, which moves between lists without being moved itself

  Lease borrow(std::size_t number);
  void give_back(Lease lease);
  void load_keys();

  std::shared_ptr<const ShardList> shards_;
  IndexedOptions options_;
  std::stop_token stop_;
  std::vector<std::uint64_t> ends_;  // the number of samples up to the end of each shard

  std::mutex idle_mutex_;
  Lease idle_;  // most recently used first

  std::mutex keys_mutex_;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> keys_;  // key hash and sample number, sorted
};

}  // namespace wds
