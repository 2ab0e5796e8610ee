#pragma once

#include "pipeline/runtime/cursor.hpp"

/// Shares samples out evenly among the streams: those of a whole pass, of a fold, or those that are left.
namespace wds::detail {

/// Shards, laid end to end.
struct Layout {
  std::vector<std::uint64_t> starts{0};  ///< How many samples come before each shard, and then in all.
  std::uint64_t rotation = 0;            ///< The sample that the first stream begins with.

  void add(std::uint64_t samples) { starts.push_back(starts.back() + samples); }
  std::uint64_t total() const { return starts.back(); }
};

/// One stream's pieces, with its padding last. `samples_of` gives the selection of a shard in the layout. A
/// shard with no samples goes to the stream that passes it, since its count may be stale.
std::vector<Piece> even_pieces(const Layout& layout, const std::function<Selection(std::size_t)>& samples_of,
                               Remainder remainder, const Context& stream);

/// A cursor that gives one stream's pieces as shards. `shard_at` gives the item of a whole shard.
std::unique_ptr<Cursor> open_pieces(const std::vector<Piece>& pieces,
                                    const std::function<Item(std::size_t)>& shard_at);

}  // namespace wds::detail
