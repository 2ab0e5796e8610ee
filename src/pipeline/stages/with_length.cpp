#include "pipeline/program.hpp"

namespace wds::detail {
namespace {

class LengthStage final : public Relay {
 public:
  LengthStage(const Node& node, const Scope& scope, std::uint64_t length)
      : Relay(Stream::before(node, scope)),
        length_(node.flow.by_worker ? (length + scope.workers - 1 - scope.worker) / scope.workers : length) {}

  Length length() override { return {length_}; }

 private:
  std::uint64_t length_;
};

}  // namespace

Step with_length_step(std::uint64_t length) {
  return [length](Program& program) {
    program.settle();
    const bool runs_ahead = program.last()->runs_ahead;
    Node& node = program.add<LengthStage>("with_length", length);
    node.keeps_items = node.keeps_places = true;
    node.runs_ahead = runs_ahead;
  };
}

}  // namespace wds::detail
