// Ends a pipeline of single samples. The even split pads each worker, but only the ranks must be equally
// long.

#include "pipeline/runtime/cursor.hpp"

namespace wds::detail {
namespace {

class SurplusCursor final : public Stage {
 public:
  SurplusCursor(const Node& own, const Scope& where) : Stage(own, where) {
    Scope probe = scope;  // Only a probe works out a length whatever that costs.
    probe.journal = nullptr;
    length_ = Input(*node.inputs[0], probe).length();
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

 private:
  Length length_;
  std::vector<std::uint64_t> surplus_;  // Positions in the input.
};

}  // namespace

StageSpec without_surplus_spec() {
  return {
      .kind = "without_surplus", .preserves = Preserves::all_but_count(), .open = open_with<SurplusCursor>()};
}

}  // namespace wds::detail
