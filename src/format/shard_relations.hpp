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

struct ViewPart;

/// What a shard has to do with other shards.
struct detail::ShardRelations {
  std::shared_ptr<const Draw> draw{};
  std::vector<Shard> companions{};  ///< They hold further fields of its samples.
  JoinOptions join{};               ///< For a companion: how it is joined.
  /// If set, the shard's `begin`, `end` and `selected` count the samples of this view, not the stored ones.
  std::shared_ptr<const ViewPart> view{};
  std::uint64_t namesake = 0;  ///< Its number, from 1, among shards whose redacted URLs are the same.
};

inline const Draw* draw_of(const Shard& shard) { return shard.ties ? shard.ties->draw.get() : nullptr; }

inline const ViewPart* view_of(const Shard& shard) { return shard.ties ? shard.ties->view.get() : nullptr; }

/// Gives the shard relations of its own, which the caller may change before the shard is copied.
inline detail::ShardRelations& own_ties(Shard& shard) {
  const auto ties =
      std::make_shared<detail::ShardRelations>(shard.ties ? *shard.ties : detail::ShardRelations());
  shard.ties = ties;
  return *ties;
}

/// All of the shard's file, with no range, view or companions.
inline Shard whole_file_of(Shard shard) {
  shard.begin = 0;
  shard.end.reset();
  shard.selected = nullptr;
  if (shard.ties)
    shard.ties =
        std::make_shared<detail::ShardRelations>(detail::ShardRelations{.namesake = shard.ties->namesake});
  return shard;
}

/// The URL that a shard's samples carry: redacted, and with "#2" for the second of several that look alike.
std::string public_url_of(const Shard& shard);

inline std::span<const Shard> companions_of(const Shard& shard) {
  return shard.ties ? shard.ties->companions : std::span<const Shard>();
}

}  // namespace wds
