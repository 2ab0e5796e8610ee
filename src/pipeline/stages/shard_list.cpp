#include "core/text.hpp"
#include "pipeline/program.hpp"
#include "pipeline/run.hpp"
#include "pipeline/shard_items.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

class ShardListStage final : public Cursor {
 public:
  ShardListStage(const Node& node, const Scope& scope) : list_(node.flow.catalog->list), key_(scope.key) {}

  std::optional<Item> next() override {
    if (position() == list_->size()) return std::nullopt;
    // The item points into the list. Whoever wants to change a shared shard gets a copy.
    return Item{{list_, const_cast<Shard*>(&(*list_)[position()])}, Random::key(key_, position())};
  }

  std::uint64_t seek(std::uint64_t target) override { return std::min<std::uint64_t>(target, list_->size()); }
  Length length() override { return Length::exactly(list_->size()); }

 private:
  std::shared_ptr<const ShardList> list_;
  std::uint64_t key_;
};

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
    program.flow.catalog = program.catalogs.emplace_back(std::make_shared<Catalog>(Catalog{shards}));
    program.describe("shard_list");
    program.add<ShardListStage>("shard_list");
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
