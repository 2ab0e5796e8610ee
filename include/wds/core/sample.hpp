#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "wds/core/value.hpp"

namespace wds {

/// The consecutive members of a tar that share a key.
struct Sample {
  std::string key{};         ///< The members' name up to the first dot of its last component.
  Fields fields{};           ///< One value for each member.
  std::string url{};         ///< The shard that it came from, without credentials.
  std::uint64_t offset = 0;  ///< Where it starts in the (decompressed) shard.
  bool padding = false;      ///< A repeat that only fills a slot: leave it out of losses and metrics.

  const Value& operator[](std::string_view field) const { return fields[field]; }

  /// The shard, offset and key, for messages.
  std::string place() const;
};

/// Samples side by side: numbers and arrays are stacked into arrays, other values form lists.
struct Batch {
  std::vector<std::string> keys{};       ///< Each sample's key.
  Fields fields{};                       ///< One array or list for each field.
  std::vector<std::string> urls{};       ///< Each sample's shard.
  std::vector<std::uint64_t> offsets{};  ///< Each sample's place in its shard.
  std::vector<bool> mask{};              ///< True for a real sample, false for padding.
  /// The factor for this rank's mean loss if the ranks' gradients are averaged. It is 1, or 0 for a step
  /// without real rows. Under a `global_batch` it is the world size times this batch's real rows over the
  /// rows of all ranks.
  double weight = 1;

  const Value& operator[](std::string_view field) const { return fields[field]; }

  /// The number of rows, padding included.
  std::size_t size() const { return keys.size(); }

  /// The number of rows that are not padding.
  std::size_t real_size() const;

  /// The sample in row `index`. Its arrays share the batch's memory.
  Sample sample(std::size_t index) const;
};

/// Puts samples side by side. Throws `DataError`, with the keys and the field, when they do not match.
Batch collate(std::vector<Sample> samples, const Allocator& allocate = {});

}  // namespace wds
