#include <algorithm>

#include "core/parallel.hpp"
#include "core/text.hpp"
#include "io/url.hpp"
#include "pipeline/runtime/fold_members.hpp"
#include "pipeline/runtime/resources.hpp"
#include "pipeline/runtime/shard_items.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

/// The shards of a pass, laid end to end.
struct Layout {
  std::vector<Item> shards;
  std::vector<std::uint64_t> starts{0};  // The first sample of each shard, and then the total.
  std::uint64_t rotation = 0;
};

Layout lay_out(const Node& node, const Scope& scope, Remainder remainder) {
  Layout layout{collect_shards(node, scope)};
  FoldMembers* const members = node.spec.members.get();
  constexpr std::size_t readers = 16;  // Fetching a shard's hashes is mostly waiting.
  if (members != nullptr && !members->has_fetched.exchange(true)) {
    parallel_for(layout.shards.size(), readers,
                 [&](std::size_t i) { members->count_in(layout.shards[i].as<Shard>(), scope); });
  }
  layout.starts.reserve(layout.shards.size() + 1);
  for (const Item& item : layout.shards) {
    const Shard& shard = item.as<Shard>();
    if (!shard.count)
      throw UsageError(shown(shard.url) +
                       ": split_evenly needs this shard's count; set it where the shard is made");
    const std::optional<std::uint64_t> count =
        members != nullptr ? members->count_in(shard, scope) : shard.end.value_or(*shard.count) - shard.begin;
    if (!count) FoldMembers::fail_without_hashes(shard);
    layout.starts.push_back(layout.starts.back() + *count);
  }
  // Otherwise the samples that are dropped would always be some shard's last ones.
  if (remainder == Remainder::drop && node.facts.shuffled && layout.starts.back() > 0) {
    layout.rotation = Random(Random::key(scope.seed, scope.epoch, node.salt)).below(layout.starts.back());
  }
  return layout;
}

/// Appends the pieces of shards that cover `count` samples from `first`.
void cut_pieces(const Node& node, const Scope& scope, const Layout& layout, std::uint64_t first,
                std::uint64_t count, bool padding, std::vector<Item>& pieces) {
  const std::uint64_t total = layout.starts.back();
  while (count > 0) {
    first %= total;
    const auto after = std::upper_bound(layout.starts.begin(), layout.starts.end(), first);
    const auto number = static_cast<std::size_t>(after - layout.starts.begin()) - 1;
    const std::uint64_t taken = std::min(count, *after - first);
    Item& piece = pieces.emplace_back(layout.shards[number]);
    Shard shard = piece.as<Shard>();
    const std::uint64_t skipped = first - layout.starts[number];
    if (node.spec.members) {
      const std::vector<std::uint64_t> members = node.spec.members->list_in(shard, scope);
      shard.begin = members[skipped];
      shard.end = members[skipped + taken - 1] + 1;
    } else {
      shard.begin += skipped;
      shard.end = shard.begin + taken;
    }
    shard.padding = padding;
    piece.put(std::move(shard));
    first += taken;
    count -= taken;
    // A shard that is counted as empty is read too, by the stream that passes it, in case the count is stale.
    for (std::size_t next = (number + 1) % layout.shards.size();
         !padding && first == *after && layout.starts[next] == layout.starts[next + 1];
         next = (next + 1) % layout.shards.size()) {
      pieces.push_back(layout.shards[next]);
    }
  }
}

std::unique_ptr<Cursor> open_even_split(const Node& node, const Scope& scope) {
  const Remainder remainder = node.spec.remainder;
  const auto layout =
      scope.resources->shared(node, scope, [&](const Scope& own) { return lay_out(node, own, remainder); });
  const EvenShare share = even_share(layout->starts.back(), remainder, scope);
  if (const std::uint64_t total = layout->starts.back();
      scope.rank_is_stream && scope.part == 0 && total < scope.world_size) {
    scope.resources->warn_once(node.name(), cat("a source has ", total, " samples for ", scope.world_size,
                                                " streams, so some streams get none of it and it falls short "
                                                "of its share; resample it, or use fewer streams"));
  }
  auto pieces = std::make_shared<std::vector<Item>>();
  cut_pieces(node, scope, *layout, layout->rotation + share.first, share.real, false, *pieces);
  cut_pieces(node, scope, *layout, share.first + share.real, share.padding, true, *pieces);
  if (share.padding > 0) pieces->back().is_surplus = share.is_surplus;
  if (layout->starts.back() == 0 && scope.stream == 0) *pieces = layout->shards;
  return std::make_unique<ListCursor>(pieces);
}

}  // namespace

Step split_evenly_step(Remainder remainder) {
  return step_of({.kind = "split_evenly",
                  .description = cat("split_evenly(", name_of(remainder), ")"),
                  .role = Role::split_evenly,
                  .open = open_even_split,
                  .needs = StageSpec::Needs::finite_input,
                  .remainder = remainder});
}

}  // namespace wds::detail
