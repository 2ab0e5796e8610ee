#pragma once

#include "pipeline/stream.hpp"

namespace wds::detail {

/// Padding for a hole with no good neighbour: the first good item that comes to `node`, on this rank or else
/// on the next that has one. That does not depend on where a run was resumed.
Item find_stand_in(const Node& node, const Scope& scope);

/// Gives out padding for one stage's holes.
class StandIn {
 public:
  StandIn(const Node& node, Scope scope) : node_(node), scope_(std::move(scope)) {}

  /// Turns `hole` into padding: a copy of `neighbour`, if there is one that can be copied.
  void fill(Item& hole, const Item* neighbour);

 private:
  const Node& node_;
  Scope scope_;
  std::optional<Item> found_;
};

}  // namespace wds::detail
