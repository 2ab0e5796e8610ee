#include "pipeline/runtime/even_split.hpp"

#include <algorithm>

#include "pipeline/runtime/shard_items.hpp"

namespace wds::detail {
namespace {

/// One stream's part of all samples: `real` of them from `first`, and then perhaps one more as padding.
struct EvenShare {
  std::uint64_t first = 0;
  std::uint64_t real = 0;
  bool is_padded = false;
  bool is_surplus = false;  ///< Without this padding, the rank is still as long as the longest.
};

EvenShare even_share(std::uint64_t total, Remainder remainder, const Context& context) {
  const std::uint64_t streams = std::uint64_t{context.world_size} * context.workers;
  const std::uint64_t stream = std::uint64_t{context.rank} * context.workers + context.worker;
  const std::uint64_t least = total / streams;
  if (remainder == Remainder::drop) return {stream * least, least};
  // The longer shares are spread out, so that any two ranks differ by one sample at most.
  const auto boundary = [&](std::uint64_t n) { return n * least + n * (total % streams) / streams; };
  const std::uint64_t real = boundary(stream + 1) - boundary(stream);
  if (remainder != Remainder::pad || real > least || total % streams == 0) return {boundary(stream), real};
  // A short rank needs the padding of one worker, for which it takes the last that has any.
  const std::uint64_t next_rank = stream - context.worker + context.workers;
  const std::uint64_t real_on_rank = boundary(next_rank) - boundary(next_rank - context.workers);
  const bool is_last = boundary(next_rank) - boundary(stream + 1) == (next_rank - stream - 1) * (least + 1);
  return {boundary(stream), real, true, !is_last || real_on_rank * context.world_size >= total};
}

}  // namespace

std::vector<Piece> even_pieces(const Layout& layout, const std::function<Selection(std::size_t)>& samples_of,
                               Remainder remainder, const Context& stream) {
  const std::vector<std::uint64_t>& starts = layout.starts;
  const std::size_t shards = starts.size() - 1;
  std::vector<Piece> pieces;
  const auto cut = [&](std::uint64_t first, std::uint64_t count, bool padding, bool is_surplus) {
    while (count > 0) {
      first %= layout.total();
      const std::size_t shard = std::ranges::upper_bound(starts, first) - starts.begin() - 1;
      const std::uint64_t taken = std::min(count, starts[shard + 1] - first);
      pieces.push_back({shard, samples_of(shard).part(first - starts[shard], taken), padding, is_surplus});
      first += taken;
      count -= taken;
      for (std::size_t next = (shard + 1) % shards;
           !padding && first == starts[shard + 1] && starts[next] == starts[next + 1];
           next = (next + 1) % shards)
        pieces.push_back({next});
    }
  };
  const EvenShare share = even_share(layout.total(), remainder, stream);
  cut(layout.rotation + share.first, share.real, false, false);
  cut(share.first + share.real, share.is_padded ? 1 : 0, true, share.is_surplus);
  for (std::size_t i = 0; layout.total() == 0 && stream.rank + stream.worker == 0 && i < shards; ++i)
    pieces.push_back({i});
  return pieces;
}

std::unique_ptr<Cursor> open_pieces(const std::vector<Piece>& pieces,
                                    const std::function<Item(std::size_t)>& shard_at) {
  auto items = std::make_shared<std::vector<Item>>();
  std::uint64_t skipped = 0;
  for (const Piece& piece : pieces) {
    Item item = shard_at(piece.shard);
    if (piece.samples.size() == 0) {
      const std::uint64_t unselected = samples_in(item.as<Shard>()).value_or(0);
      if (unselected == 0) items->push_back(std::move(item));
      skipped += unselected;
      continue;
    }
    Shard shard = piece_of(item.as<Shard>(), piece.samples, skipped);
    skipped += piece.samples.ranges().back().end - shard.begin - piece.samples.size();
    shard.padding = piece.padding;
    item.is_surplus = piece.is_surplus;
    item.put(std::move(shard));
    items->push_back(std::move(item));
  }
  return std::make_unique<ListCursor>(items);
}

}  // namespace wds::detail
