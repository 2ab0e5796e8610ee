// Runs the maps that the optimiser has fused into one node.

#include <algorithm>

#include "core/text.hpp"
#include "pipeline/runtime/prefetcher.hpp"
#include "pipeline/stages/implied.hpp"
#include "pipeline/stages/map_stage.hpp"

namespace wds::detail {
namespace {

class MapsCursor final : public Cursor {
 public:
  MapsCursor(const Node& node, const Scope& scope)
      : node_(node), scope_(scope), memory_(node.demand.batch_size, scope.resources->options.batch_memory) {
    if (!node.prefetches) {
      direct_.emplace(*node.inputs.at(0), scope);
      return;
    }
    Pool& pool =
        node.maps.front().stage->map()->waits ? scope.resources->waiting_pool : scope.resources->pool;
    const bool only_collates = std::ranges::none_of(node.maps, [](const FusedMap& map) {
      return map.stage->map()->can_fail && !map.stage->map()->collates;
    });
    const auto task = [this](std::span<Item* const> items, std::uint64_t number) { work_on(items, number); };
    scope_.stop = stop_.get_token();
    link_.emplace(scope.stop, stop_);
    ahead_.emplace(node, scope_, 1, task, &pool, only_collates ? 1 : pool.size());
  }
  ~MapsCursor() override { stop_.request_stop(); }

  std::optional<Item> next(Access access) override {
    std::optional<Item> item = ahead_ ? ahead_->next(access) : direct_->next(access);
    if (!item) return item;
    if (Item* only = &*item; direct_) work_on({&only, 1}, position());
    if (item->status == Item::Status::failed && item->as<Failure>().stage.empty())
      std::rethrow_exception(item->as<Failure>().error);
    return item;
  }

  std::uint64_t seek(std::uint64_t target, Access access) override {
    return ahead_ ? ahead_->seek(target, access) : direct_->seek(target, access);
  }
  Length length() override { return ahead_ ? ahead_->length() : direct_->length(); }

  bool note_leftovers(const Selection& outputs, Leftovers& leftovers) override {
    (ahead_ ? ahead_->input() : *direct_).note_leftovers(outputs, leftovers);
    return true;
  }

 private:
  void work_on(std::span<Item* const> items, std::uint64_t first) noexcept {
    std::vector<std::size_t> columns(items.size());
    for (const FusedMap& map : node_.maps) {
      Meter meter(map.stats.get());
      const Meter::Timing timing(meter);
      for (std::size_t i = 0; i < items.size(); ++i) {
        Item& item = *items[i];
        if (item.status != Item::Status::present) continue;
        const Random random(Random::key(item.seed, map.salt));
        MapContext context{
            random,     scope_.resources->options,    scope_.stop, map.input, memory_, first + i,
            columns[i], node_.demand.draws_are_cached};
        try {
          map.stage->map()->work(item, context);
          if (context.draws_are_cached && context.random != random) refuse_cached_draws(map.stage->name({}));
          if (item.status == Item::Status::rejected) item.put(rejection_of(item, map));
        } catch (...) {  // A failure that names no stage cannot be skipped.
          item.put(Failure{std::current_exception(), map.stage->map()->can_fail ? map.stage->kind : ""});
          item.status = Item::Status::failed;
        }
        meter.count();
      }
    }
  }

  static Rejection rejection_of(const Item& item, const FusedMap& map) {
    if (map.input != Unit::sample) return {&map.stage->kind};
    auto sample = item.take<Sample>();
    for (Field& field : sample.fields) field.value = {};
    return {&map.stage->kind, std::move(sample)};
  }

  const Node& node_;
  Scope scope_;
  BatchMemory memory_;
  std::stop_source stop_;  // Tells the functions that are still running that nobody waits for them.
  std::optional<StopLink> link_;
  std::optional<Input> direct_;
  std::optional<Prefetcher> ahead_;
};

class FusedMaps final : public Stage {
 public:
  FusedMaps() : Stage("maps", MapStage("", {}).preserves) {}

  void configure(Node& node) const override { node.runs_functions = true; }
  void demand(const Node& node, Demand& demand) const override {
    demand.wanted_fields = node.maps.front().stage->map()->wanted_fields;
  }
  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return std::make_unique<MapsCursor>(node, scope);
  }
};

class Prefetch final : public Stage {
 public:
  Prefetch() : Stage("prefetch", Preserves::handing_on(Preserves::Count::same)) {}

  void configure(Node& node) const override { node.prefetches = true; }
  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return std::make_unique<Prefetcher>(node, scope);
  }
};

}  // namespace

std::string Rejection::describe() const {
  if (!sample) return *stage;
  return cat(*stage, " (", sample->place(), ", with the fields ", printable(join(sample->fields.names())),
             ")");
}

StagePtr fused_maps_stage() { return std::make_shared<FusedMaps>(); }

StagePtr prefetch_stage() { return std::make_shared<Prefetch>(); }

}  // namespace wds::detail
