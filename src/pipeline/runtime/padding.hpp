#pragma once

#include <map>

#include "pipeline/runtime/cursor.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {

/// The error of a stream that is to repeat, but has no items. Padding can still come from another stream.
struct EmptyStream : UsageError {
  using UsageError::UsageError;
};

/// Counts the padding that a stage has passed over since its last real item. An endless stream that holds
/// nothing else would otherwise be read for ever.
class PaddingRun {
 public:
  void note(const Item& item, const Node& stage);

 private:
  unsigned length_ = 0;
};

/// Whether an item is neither a gap nor padding.
inline bool is_real(const Item& item) {
  return item.status == Item::Status::present && item.real_samples > 0;
}

/// Makes `item.real_samples` and the value's own padding marks agree. Padding never turns real.
void reconcile_padding(Item& item, Unit unit);

/// The factor for the item's mean loss, as in `Batch::weight`.
double weight_of(const Item& item);

/// Gives a batch that weight.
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
  ProbeInputs probe_inputs_;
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

  /// One item that holds `parts`, for the stage `batching`. Padding is left out, unless the batch would be
  /// empty or must keep its shape. So are gaps that are not padded. The places of both are noted.
  Item group(std::vector<Item> parts, const Node& batching);

 private:
  std::shared_ptr<const std::vector<bool>> remove_padding(std::vector<Item>& parts);
  Item make_padding();

  const Node& source_;
  Scope scope_;
  SpareItems spares_;
  unsigned empty_streams_ = 0;
};

}  // namespace wds::detail
