#include "format/view/pass_order.hpp"

#include <algorithm>

#include "format/view/view_part.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds {

ShardList spread_over_pass(const ShardList& shards) {
  constexpr std::size_t longest_list = std::size_t{1} << 20U;
  const std::uint64_t most_pieces = std::clamp<std::size_t>(longest_list / shards.size(), 1, 16);
  struct Piece {
    std::uint64_t time;
    std::size_t shard;
    std::uint64_t begin;
    std::optional<std::uint64_t> end;
  };
  std::vector<Piece> pieces;
  bool has_repeats = false;
  for (std::size_t number = 0; number < shards.size(); ++number) {
    const Shard& shard = shards[number];
    // A shard's times go by its name alone, so that added shards do not change the order of the others.
    const std::uint64_t start = hash_of(file_name(shard.url)) >> 32U;
    const ViewPart* view = view_of(shard);
    if (view == nullptr || shard.end) {
      pieces.push_back({start, number, shard.begin, shard.end});
      continue;
    }
    const std::uint64_t count = std::min({most_pieces, view->sweeps, view->length});
    has_repeats = has_repeats || count > 1;
    for (std::uint64_t i = 0; i < count; ++i)
      pieces.push_back(
          {((i << 32U) + start) / count, number, i * view->length / count, (i + 1) * view->length / count});
  }
  if (pieces.empty())
    throw DataError(view_of(shards[0])->weights.data->name + ": the view is empty; make it again");
  if (has_repeats) std::ranges::stable_sort(pieces, {}, &Piece::time);
  ShardList list;
  for (const Piece& piece : pieces) {
    Shard& own = list.emplace_back(shards[piece.shard]);
    own.begin = piece.begin;
    own.end = piece.end;
  }
  return list;
}

}  // namespace wds
