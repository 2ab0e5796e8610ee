// The merge before a global batch.

#include <algorithm>

#include "core/parallel.hpp"
#include "core/text.hpp"
#include "pipeline/runtime/prefetcher.hpp"

namespace wds::detail {
namespace {

/// Gives rounds of one item from each of the rank's streams. A stream that has ended keeps its place, so no
/// item's step depends on which other streams the rank has.
class RoundsCursor final : public Cursor {
 public:
  RoundsCursor(const Node& node, const Scope& scope) {
    const StreamShare share(node.spec.streams, scope.rank, scope.world_size);
    Scope own = scope;
    own.world_size = node.spec.streams;
    own.rank_is_stream = true;
    for (own.rank = share.first; share.contains(own.rank); ++own.rank)
      streams_.push_back(std::make_unique<Prefetcher>(node, own, share.count));
  }

  std::optional<Item> next(Access access) override {
    if (round_.empty() && !take_round(access)) return std::nullopt;
    Item item = std::move(round_.front());
    round_.pop_front();
    return item;
  }

  std::uint64_t seek(std::uint64_t target, Access access) override {
    const std::uint64_t rounds = target / streams_.size();
    if (rounds * streams_.size() <= position()) return discard(position(), target, access);
    round_.clear();
    constexpr std::size_t most_threads = 64;
    const bool in_parallel = access == Access::prefetch && !started_;
    std::vector<std::uint64_t> reached(streams_.size());
    parallel_for(streams_.size(), in_parallel ? std::min(streams_.size(), most_threads) : 1,
                 [&](std::size_t i) {
                   reached[i] = in_parallel ? streams_[i]->seek_on_other_thread(rounds, access)
                                            : streams_[i]->seek(rounds, access);
                 });
    for (std::size_t i = 0; in_parallel && i < streams_.size(); ++i) streams_[i]->hand_over_entries();
    return discard(std::ranges::max(reached) * streams_.size(), target, access);
  }

  Length length() override {
    std::uint64_t rounds = 0;
    bool exact = true;
    for (const auto& stream : streams_) {
      const Length own = stream->length();
      if (!own.count) return {};
      rounds = std::max(rounds, *own.count);
      exact = exact && own.exact;
    }
    return {rounds * streams_.size(), exact};
  }

 private:
  bool take_round(Access access) {
    if (access == Access::prefetch && !std::exchange(started_, true)) {
      for (const auto& stream : streams_) stream->start();
    }
    bool has_any = false;
    for (const auto& stream : streams_) {
      std::optional<Item> item = stream->next(access);
      has_any = has_any || item;
      round_.push_back(item ? std::move(*item) : Item{.status = Item::Status::absent});
    }
    if (!has_any) round_.clear();
    return has_any;
  }

  std::vector<std::unique_ptr<Prefetcher>> streams_;
  std::deque<Item> round_;
  bool started_ = false;
};

}  // namespace

StageSpec rounds_spec(unsigned streams) {
  return {.kind = "streams",
          .description = cat("streams(", streams, ")"),
          .role = Role::merge,
          .preserves = Preserves::all_but_count(),
          .open = open_with<RoundsCursor>(),
          .prefetches = true,
          .global = true,
          .streams = streams};
}

}  // namespace wds::detail
