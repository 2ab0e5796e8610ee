#include "pipeline/runtime/parts.hpp"

#include "pipeline/resume/shard_listing.hpp"
#include "pipeline/runtime/periods.hpp"
#include "pipeline/runtime/sequence.hpp"

namespace wds::detail {
namespace {

class PartsCursor final : public SequenceCursor {
 public:
  PartsCursor(const Node& node, const Scope& scope, std::vector<std::uint64_t> parts)
      : SequenceCursor(scope, StageLog::of_parts(node, scope), 0, parts.size()),
        node_(node),
        parts_(std::move(parts)) {}

 private:
  Input open(std::uint64_t index, Scope scope) const override {
    scope.opens_parts_of = &node_;
    scope.part = parts_[index];
    if (scope.part > 0) scope.seed = Random::key(scope.seed, scope.part);
    return {node_, scope};
  }

  const Node& node_;
  std::vector<std::uint64_t> parts_;
};

}  // namespace

std::unique_ptr<Cursor> open_parts(const Node& node, const Scope& scope) {
  Scope own = scope;
  std::vector<std::uint64_t> parts{0};
  bool lacks_shards = false;
  for (std::size_t number = 0; number < scope.changes->list.size(); ++number) {
    for (const auto& [source, added] : scope.changes->list[number].sources) {
      if (added.pass_of != node.ends_pass_of || added.pass == never || added.pass < scope.epoch) continue;
      if (!std::exchange(lacks_shards, true)) own.known_changes = number;
      if (added.pass == scope.epoch && parts.back() != number + 1) parts.push_back(number + 1);
    }
  }
  return lacks_shards ? std::make_unique<PartsCursor>(node, own, std::move(parts)) : nullptr;
}

std::shared_ptr<const ShardList> shards_in(const Source& source, const Scope& scope) {
  if (!scope.changes || scope.known_changes >= scope.changes->list.size() || source.draws) {
    return scope.part == 0 ? source.list : std::make_shared<const ShardList>();
  }
  // Going back from today's list, each change takes its shards away again.
  const std::size_t oldest = scope.part > 0 ? scope.part - 1 : scope.known_changes;
  ShardList list = *source.list;
  for (std::size_t number = scope.changes->list.size(); number-- > oldest;) {
    const auto& sources = scope.changes->list[number].sources;
    const bool wants_added = scope.part == number + 1;
    if (const auto found = sources.find(source.name); found != sources.end()) {
      std::optional<ShardList> part = part_of(list, found->second.runs, wants_added);
      if (!part) fail_on_damaged_changes();
      list = std::move(*part);
    } else if (wants_added) {
      list.clear();
    }
  }
  return std::make_shared<const ShardList>(std::move(list));
}

}  // namespace wds::detail
