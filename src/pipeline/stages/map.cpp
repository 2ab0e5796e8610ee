#include "core/text.hpp"
#include "pipeline/conveyor.hpp"
#include "pipeline/maps.hpp"
#include "pipeline/run.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

/// What a failed item holds until the error is judged, in order, on the consumer's side.
struct MapFailure {
  std::exception_ptr error;
  const Map* map;
};

class MapStage final : public Cursor {
 public:
  MapStage(const Node& node, const Scope& scope)
      : maps_(*node.maps), scope_(scope), memory_(scope.batch_size, scope.run->options.batch_memory) {
    Scope before = scope_before(node, scope);
    before.wanted_fields = maps_.list.front().wanted_fields;
    if (!node.runs_ahead) {
      direct_.emplace(*node.upstream, before);
      return;
    }
    const auto task = [this](std::span<Item* const> items, std::uint64_t first) { work_on(items, first); };
    const bool only_collates = maps_.list.size() == 1 && !maps_.list.front().skippable;
    conveyor_.emplace(node, before, task, only_collates ? 0 : scope.run->pool.size());
  }

  std::optional<Item> next() override {
    std::optional<Item> item = conveyor_ ? conveyor_->next() : direct_->next();
    if (!item) return item;
    if (Item* only = &*item; direct_) work_on({&only, 1}, position());
    if (item->status == Item::Status::failed) {
      const MapFailure failure = std::move(item->as<MapFailure>());
      if (!failure.map->skippable) std::rethrow_exception(failure.error);
      scope_.run->tolerate(failure.error, failure.map->kind, false, scope_.probe);
      item->status = maps_.keeps_slots ? Item::Status::hole : Item::Status::dropped;
    }
    return item;
  }

  std::uint64_t seek(std::uint64_t target) override {
    return conveyor_ ? conveyor_->seek(target) : direct_->seek(target);
  }
  Length length() override { return conveyor_ ? conveyor_->length() : direct_->length(); }

 private:
  void work_on(std::span<Item* const> items, std::uint64_t first) noexcept {
    std::vector<std::size_t> columns(items.size());
    for (const Map& map : maps_.list) {
      Meter meter(map.tally.get());
      const Meter::Timing timing(meter);
      for (std::size_t i = 0; i < items.size(); ++i) {
        Item& item = *items[i];
        if (item.status != Item::Status::present) continue;
        Bench bench{Random(Random::key(item.seed, map.salt)), scope_.run->options, memory_, first + i,
                    columns[i]};
        try {
          map.work(item, bench);
        } catch (...) {
          item.put(MapFailure{std::current_exception(), &map});
          item.status = Item::Status::failed;
        }
        if (item.status == Item::Status::dropped) item.value = nullptr;
        meter.count();
      }
    }
  }

  const Maps& maps_;
  Scope scope_;
  BatchMemory memory_;
  std::optional<Stream> direct_;
  std::optional<Conveyor> conveyor_;
};

/// Runs a user's function so that its errors say which sample it was given, and its result keeps the
/// sample's identity and padding.
void run_user_work(const Work& work, const std::string& name, Unit input, Unit output, Item& item,
                   Bench& bench) {
  Sample label;
  if (input == Unit::sample) {
    const Sample& sample = item.as<Sample>();
    label = {.key = sample.key, .url = sample.url, .offset = sample.offset};
  }
  try {
    work(item, bench.random);
  } catch (const UsageError& error) {
    if (input != Unit::sample) throw;
    throw UsageError(cat(label.place(), ", in ", name, ": ", error.what()));
  } catch (const std::exception& error) {
    std::throw_with_nested(
        DataError(cat(input == Unit::sample ? label.place() + ", in " : "in ", name, ": ", error.what())));
  }
  if (input == Unit::sample && output == Unit::sample) {
    auto& sample = item.as<Sample>();
    if (sample.key.empty()) sample.key = std::move(label.key);
    if (sample.url.empty())
      std::tie(sample.url, sample.offset) = std::tuple(std::move(label.url), label.offset);
  }
  reconcile_padding(item, output);
}

Map user_map(const std::string& name, Unit input, Unit output, const Work& work) {
  return {.kind = name,
          .work = [=](Item& item, Bench& bench) { run_user_work(work, name, input, output, item, bench); },
          .light = input == Unit::shard};
}

}  // namespace

void add_map(Program& program, Map map) {
  if (!program.last()->maps) {
    Node& node = program.add<MapStage>("maps");
    node.maps = std::make_shared<Maps>(Maps{.list = {}, .keeps_slots = program.flow.keeps_slots});
    node.queue = std::make_shared<QueueTally>();
  }
  if (map.skippable) program.may_fail();
  Node& node = *program.last();
  map.salt = hash_of(map.kind, program.ordinal("map " + map.kind));
  node.flow = program.flow;
  node.runs_ahead = node.runs_ahead || !map.light;
  map.tally = std::make_shared<Tally>(map.kind);
  node.maps->list.push_back(std::move(map));
  for (const Map& each : node.maps->list) each.tally->on_pool = node.runs_ahead;
}

Step map_step(std::string name, Unit output, Work work) {
  return [name = std::move(name), output, work = std::move(work)](Program& program) {
    const Unit input = std::exchange(program.flow.unit, output);
    program.flow.equal_groups = false;  // the function may add or remove rows
    program.describe(name);
    add_map(program, user_map(name, input, output, work));
  };
}

Step select_step(std::string name, Work work) {
  return [name = std::move(name), work = std::move(work)](Program& program) {
    Flow& flow = program.flow;
    flow.lose_count(name);
    program.describe(name);
    add_map(program, user_map(name, flow.unit, flow.unit, work));
    program.may_drop(Dropping::often);
  };
}

}  // namespace wds::detail
