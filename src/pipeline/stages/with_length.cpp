#include "pipeline/runtime/cursor.hpp"

namespace wds::detail {
namespace {

class LengthCursor final : public Relay {
 public:
  LengthCursor(const Node& own, const Scope& where, std::uint64_t length)
      : Relay(own, where), length_(length) {}

  Length length() override {
    return {.count = items_per_worker(length_, node, scope),
            .padding = node.facts.pads_gaps ? input.length().padding : std::vector<PaddingPlace>()};
  }

 private:
  std::uint64_t length_;
};

}  // namespace

Step with_length_step(std::uint64_t length) {
  return step_of(
      {.kind = "with_length", .preserves = Preserves::everything(), .open = open_with<LengthCursor>(length)});
}

}  // namespace wds::detail
