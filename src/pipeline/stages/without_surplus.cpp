// Ends a pipeline of single samples. The even split pads each worker, but only the ranks must be equally
// long.

#include "pipeline/runtime/cursor.hpp"
#include "pipeline/stages/implied.hpp"

namespace wds::detail {
namespace {

class SurplusCursor final : public UnaryCursor {
 public:
  SurplusCursor(const Node& own, const Scope& where) : UnaryCursor(own, where) {
    length_ = Input(*node.inputs[0], scope.probe()).length();
    for (const PaddingPlace& place : std::exchange(length_.padding, {})) {
      if (place.is_surplus && scope.rows_move) surplus_.push_back(place.position);
    }
    if (length_.count && length_.exact) *length_.count -= surplus_.size();
  }

  std::optional<Item> next(Access access) override {
    while (std::ranges::binary_search(surplus_, input.position()) && input.next(access)) {
    }
    return input.next(access);
  }

  std::uint64_t seek(std::uint64_t target, Access access) override {
    for (const std::uint64_t place : surplus_) target += place < target ? 1 : 0;
    const std::uint64_t reached = input.seek(target, access);
    return reached - (std::ranges::lower_bound(surplus_, reached) - surplus_.begin());
  }

  Length length() override { return length_; }

  bool note_leftovers(const Selection& outputs, Leftovers& leftovers) override {
    return note_by_seeking(outputs, {&input}, leftovers);
  }

 private:
  Length length_;
  std::vector<std::uint64_t> surplus_;  // Positions in the input.
};

class WithoutSurplus final : public Stage {
 public:
  WithoutSurplus() : Stage("without_surplus", Preserves::handing_on(Preserves::Count::ratio)) {}

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return std::make_unique<SurplusCursor>(node, scope);
  }
};

}  // namespace

StagePtr without_surplus_stage() { return std::make_shared<WithoutSurplus>(); }

}  // namespace wds::detail
