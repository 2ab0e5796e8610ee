#pragma once

#include <memory>
#include <span>
#include <vector>

#include "wds/format/shard.hpp"

namespace wds {

/// Says that each pass takes only `count` of the shards that share this object.
struct Draw {
  std::uint64_t count = 0;
  bool with_replacement = false;
};

/// What a shard has to do with other shards.
struct detail::ShardRelations {
  std::shared_ptr<const Draw> draw{};
  std::vector<Shard> companions{};  ///< They hold further fields of its samples.
  std::uint64_t namesake = 0;       ///< Its number, from 1, among shards whose redacted URLs are the same.
};

inline const Draw* draw_of(const Shard& shard) { return shard.ties ? shard.ties->draw.get() : nullptr; }

/// The URL that a shard's samples carry: redacted, and with "#2" for the second of several that look alike.
std::string public_url_of(const Shard& shard);

inline std::span<const Shard> companions_of(const Shard& shard) {
  return shard.ties ? shard.ties->companions : std::span<const Shard>();
}

}  // namespace wds
