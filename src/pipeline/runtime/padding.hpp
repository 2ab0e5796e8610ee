#pragma once

#include <map>

#include "pipeline/runtime/cursor.hpp"

namespace wds::detail {

/// Makes `item.real_samples` and the value's own padding marks agree. Padding never turns real.
void reconcile_padding(Item& item, Unit unit);

/// Gives a batch the weight that its real rows make up, if it is part of a global batch.
void set_weight(Item& item, Unit unit);

/// Marks all of an item as padding.
void mark_padding(Item& item, Unit unit);

/// The first good samples or batches of a pipeline, kept so that padding of a user's type, which may not be
/// copyable, can be made from them again and again without reading anything.
class SpareItems {
 public:
  /// A cursor that gives copies of the good items of `node`, marked as padding.
  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope);

  /// Closes the shards, and keeps only the items.
  void stop_reading();

 private:
  class Copies;
  struct Recording {
    std::vector<Item> items;
    std::optional<Input> input;
  };
  std::map<std::tuple<const Node*, unsigned, std::uint64_t>, Recording> recordings_;  // By stream and pass.
};

/// Turns the gaps among the items of `source` into padding.
class GapFiller {
 public:
  GapFiller(const Node& source, Scope scope) : source_(source), scope_(std::move(scope)) {}

  /// Puts in a copy of `neighbour`, or else of the first good item of `source`, on this rank or on the next
  /// that has one. So the padding does not depend on where a run was resumed.
  void fill(Item& gap, const Item* neighbour = nullptr);

  /// Fills each gap among `parts` from the first good one, if gaps are padded at this place.
  void fill_all(std::vector<Item>& parts);

  /// One item that holds `parts`. Gaps that are not padded are left out, and their places noted.
  Item group(std::vector<Item> parts);

 private:
  Item make_padding();

  const Node& source_;
  Scope scope_;
  SpareItems spares_;
  unsigned empty_streams_ = 0;
};

}  // namespace wds::detail
