#include "core/text.hpp"
#include "format/ties.hpp"
#include "pipeline/program.hpp"
#include "pipeline/run.hpp"
#include "pipeline/shard_items.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

// The item points into the list. Whoever wants to change a shared shard gets a copy.
Item shard_item(const std::shared_ptr<const ShardList>& list, std::size_t number, std::uint64_t seed) {
  return {{list, const_cast<Shard*>(&(*list)[number])}, seed};
}

class ShardListStage final : public Cursor {
 public:
  ShardListStage(std::shared_ptr<const ShardList> list, std::uint64_t key)
      : list_(std::move(list)), key_(key) {}

  std::optional<Item> next() override {
    if (position() == list_->size()) return std::nullopt;
    return shard_item(list_, position(), Random::key(key_, position()));
  }

  std::uint64_t seek(std::uint64_t target) override { return std::min<std::uint64_t>(target, list_->size()); }
  Length length() override { return Length::exactly(list_->size()); }

 private:
  std::shared_ptr<const ShardList> list_;
  std::uint64_t key_;
};

/// One pass's shards, where a YAML spec says to draw only some.
std::vector<Item> draw_shards(const std::shared_ptr<const ShardList>& list, Random random) {
  std::vector<Item> items;
  for (std::size_t first = 0, end = 0; first < list->size(); first = end) {
    const Draw* draw = draw_of((*list)[first]);
    while (end < list->size() && draw_of((*list)[end]) == draw) ++end;
    const std::uint64_t size = end - first;
    const std::uint64_t order = random.bits();
    for (std::uint64_t i = 0; i < (draw != nullptr ? draw->count : size); ++i) {
      const std::uint64_t drawn = draw == nullptr          ? i
                                  : draw->with_replacement ? random.below(size)
                                                           : permute(i, size, order);
      items.push_back(shard_item(list, first + drawn, random.bits()));
    }
  }
  return items;
}

}  // namespace

std::vector<Item> collect_shards(const Node& node, const Scope& scope) {
  Stream upstream = Stream::before(node, scope);
  std::vector<Item> items;
  items.reserve(upstream.length().known().value_or(0));
  while (std::optional<Item> item = upstream.next()) items.push_back(std::move(*item));
  return items;
}

void require_finite_shards(const Flow& flow, const std::string& stage) {
  if (flow.endless)
    throw UsageError(
        cat(stage, " needs all of its shards, and these never end; put it before resample() or repeat()"));
}

Step shard_list_step(Shards shards) {
  return [shards = std::move(shards)](Program& program) {
    const auto catalog = program.add_catalog({shards});
    program.describe("shard_list");
    program.add("shard_list", [catalog](const Node& node, const Scope& scope) -> std::unique_ptr<Cursor> {
      if (!catalog->draws) return std::make_unique<ShardListStage>(catalog->list, scope.key);
      return std::make_unique<ListCursor>(
          scope.run->shared(node, scope, [&] { return draw_shards(catalog->list, Random(scope.key)); }));
    });
  };
}

Step shuffle_shards_step() {
  return [](Program& program) {
    require_finite_shards(program.flow, "shuffle()");
    program.flow.shuffled = true;
    program.describe("shuffle");
    program.add("shuffle_shards", [](const Node& node, const Scope& scope) {
      return std::make_unique<ListCursor>(scope.run->shared(node, scope, [&] {
        std::vector<Item> items = collect_shards(node, scope);
        Random(scope.key).shuffle(items);
        return items;
      }));
    });
  };
}

}  // namespace wds::detail
