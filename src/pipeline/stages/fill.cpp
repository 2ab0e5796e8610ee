#include "core/text.hpp"
#include "pipeline/program.hpp"
#include "pipeline/stand_in.hpp"
#include "wds/core/error.hpp"
#include "wds/pipeline/adapters.hpp"

namespace wds::detail {
namespace {

class FillStage final : public Relay {
 public:
  FillStage(const Node& node, const Scope& scope)
      : Relay(Stream::before(node, scope)), stand_in_(node, scope) {}

  std::optional<Item> next() override {
    std::optional<Item> item = Relay::next();
    if (item && item->status == Item::Status::hole) stand_in_.fill(*item, nullptr);
    return item;
  }

 private:
  StandIn stand_in_;
};

}  // namespace

Item find_stand_in(const Node& node, const Scope& scope) {
  const OnDemand on_demand;
  Scope other = scope_before(node, scope);
  other.probe = true;
  const unsigned streams = scope.world_size * scope.workers;
  for (unsigned tried = 0; tried < streams; ++tried) {
    const unsigned stream = (scope.rank * scope.workers + scope.worker + tried) % streams;
    other.rank = stream / scope.workers;
    other.worker = stream % scope.workers;
    Stream items(*node.upstream, other);
    constexpr int hopeless = 1'000'000;
    for (int seen = 0; seen < hopeless; ++seen) {
      std::optional<Item> item = items.next();
      if (!item) break;
      if (item->status == Item::Status::present) return *item;
    }
  }
  throw DataError(
      "every sample was skipped, so there is nothing to pad the steps with; see the warnings, and mend the "
      "data");
}

void StandIn::fill(Item& hole, const Item* neighbour) {
  const Unit unit = node_.upstream->flow.unit;
  if (unit == Unit::other) {  // the user's type may not be copyable, so it is made anew each time
    hole.value = find_stand_in(node_, scope_).value;
  } else {
    if (neighbour == nullptr) neighbour = found_ ? &*found_ : &found_.emplace(find_stand_in(node_, scope_));
    hole.value = neighbour->value;
    (unit == Unit::sample ? unshare<Sample> : unshare<Batch>)(hole);  // later maps may write into it
  }
  hole.status = Item::Status::present;
  mark_padding(hole, unit);
}

void add_fill(Program& program) { program.add<FillStage>("fill").keeps_items = true; }

}  // namespace wds::detail
