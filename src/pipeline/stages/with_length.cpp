#include "pipeline/runtime/cursor.hpp"

namespace wds::detail {
namespace {

class LengthCursor final : public Relay {
 public:
  LengthCursor(const Node& own, const Scope& where, std::uint64_t length)
      : Relay(own, where), length_(length) {}

  Length length() override {
    if (scope.counted_folds != nullptr) return input.length();
    const Restart* restart = scope.restart();  // The loader adds the steps that came before it.
    const std::uint64_t done =
        restart != nullptr && restart->epoch == scope.epoch && node.demand.only_mapped ? restart->steps : 0;
    return {.count = items_per_worker(length_ - std::min(length_, done), node, scope),
            .padding = node.facts.pads_gaps ? input.length().padding : std::vector<PaddingPlace>()};
  }

 private:
  std::uint64_t length_;
};

class WithLength final : public Stage {
 public:
  explicit WithLength(std::uint64_t length)
      : Stage("with_length", Preserves::handing_on(Preserves::Count::same)), length_(length) {}

  Identity identity(const Facts& /*own*/) const override { return {}; }

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return std::make_unique<LengthCursor>(node, scope, length_);
  }

 private:
  std::uint64_t length_;
};

}  // namespace

Step with_length_step(std::uint64_t length) { return step_of(WithLength(length)); }

}  // namespace wds::detail
