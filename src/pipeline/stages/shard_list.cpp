#include "format/shard_relations.hpp"
#include "pipeline/runtime/parts.hpp"
#include "pipeline/runtime/resources.hpp"
#include "pipeline/runtime/shard_items.hpp"

namespace wds::detail {
namespace {

// The item points into the list. Whoever wants to change a shared shard gets a copy.
Item shard_item(const std::shared_ptr<const ShardList>& list, std::size_t number, std::uint64_t seed) {
  return {{list, const_cast<Shard*>(&(*list)[number])}, seed};
}

class ShardListCursor final : public Cursor {
 public:
  ShardListCursor(std::shared_ptr<const ShardList> list, std::uint64_t key)
      : list_(std::move(list)), key_(key) {}

  std::optional<Item> next(Access /*access*/) override {
    if (position() == list_->size()) return std::nullopt;
    return shard_item(list_, position(), Random::key(key_, position()));
  }

  std::uint64_t seek(std::uint64_t target, Access /*access*/) override {
    return std::min<std::uint64_t>(target, list_->size());
  }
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

class ListShards final : public Stage {
 public:
  explicit ListShards(Source source)
      : Stage("shard_list", {}), source_(std::make_shared<Source>(std::move(source))) {}

  void derive(const Facts& /*before*/, Facts& facts) const override { facts.sources = {source_}; }

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    const std::shared_ptr<const ShardList> list = shards_in(*source_, scope);
    if (!source_->draws) return std::make_unique<ShardListCursor>(list, scope.key);
    return std::make_unique<ListCursor>(scope.resources->shared(
        node, scope, [&](const Scope& own) { return draw_shards(list, Random(own.key)); }));
  }

 private:
  std::shared_ptr<Source> source_;
};

class ShuffleShards final : public Stage {
 public:
  ShuffleShards()
      : Stage("shuffle_shards",
              {.count = Preserves::Count::same, .seeds = true, .values = true, .reads_to_end = true}) {}

  Identity identity(const Facts& /*own*/) const override {
    return {{"stage", "shuffle"}, {"buffer", nullptr}};
  }

  void derive(const Facts& before, Facts& facts) const override {
    before.require_end(name(facts));
    facts.shuffle(name(facts));
  }

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return std::make_unique<ListCursor>(scope.resources->shared(node, scope, [&](const Scope& own) {
      std::vector<Item> items = collect_shards(node, own);
      Random(own.key).shuffle(items);
      return items;
    }));
  }
};

}  // namespace

Step shard_list_step(Shards shards) {
  return [shards = std::move(shards)](StageList& list) { list.add(ListShards({shards})); };
}

Step shuffle_shards_step() { return step_of(ShuffleShards()); }

}  // namespace wds::detail
