#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string_view>

#include "wds/core/sample.hpp"
#include "wds/format/shard.hpp"
#include "wds/io/options.hpp"

namespace wds {

class RandomAccess;

struct IndexedOptions {
  ReadOptions read{};
  /// Shards that stay open between reads. Each holds two files or connections, as does each read under way.
  std::size_t open_shards = 64;
  IoOptions io{};
};

/// Samples by number or by key. Safe from many threads; copies share their open shards.
/// Local shards are scanned if they have no offsets; remote ones need an index. A read from a compressed
/// shard unpacks all that comes before the sample.
class IndexedDataset {
 public:
  explicit IndexedDataset(const Shards& shards, const IndexedOptions& options = {});

  /// The number of samples. Of a `Shard` with a range, only those in the range count.
  std::uint64_t size() const;

  /// The sample at that place in stored order, undecoded. Throws `UsageError` past the end.
  Sample at(std::uint64_t index) const;

  /// The first sample with that key. The first call loads a table of 16 bytes for each sample.
  std::optional<Sample> find(std::string_view key) const;

  /// The same, but once `stop` is set it stops waiting for a server and throws `UsageError`.
  std::optional<Sample> find(std::string_view key, const std::stop_token& stop) const;

 private:
  std::shared_ptr<RandomAccess> access_;
};

}  // namespace wds
