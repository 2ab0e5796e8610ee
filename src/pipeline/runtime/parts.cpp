#include "pipeline/runtime/parts.hpp"

#include "pipeline/resume/shard_listing.hpp"
#include "pipeline/runtime/periods.hpp"
#include "pipeline/runtime/resources.hpp"

namespace wds::detail {
namespace {

/// Its log counts the items of each part.
class PartsCursor final : public Cursor {
 public:
  PartsCursor(const Node& node, Scope scope, std::vector<std::uint64_t> parts)
      : node_(node),
        scope_(std::move(scope)),
        parts_(std::move(parts)),
        log_(StageLog::of_parts(node, scope_)) {}

  std::optional<Item> next(Access access) override {
    for (; index_ < parts_.size(); end_part()) {
      if (std::optional<Item> item = current().next(access)) return item;
    }
    return std::nullopt;
  }

  std::uint64_t seek(std::uint64_t target, Access access) override {
    if (const std::optional<Boundary> shortcut = log_.shortcut(target, index_, access)) {
      current_.reset();
      index_ = shortcut->input;
      start_ = shortcut->output;
      log_.jump_to(*shortcut);
    }
    for (; index_ < parts_.size(); end_part()) {
      if (current().seek(target - start_, access) == target - start_) return target;
    }
    return start_;
  }

  Length length() override {
    Scope probe = scope_;
    probe.journal = nullptr;
    Length total{0, true, 0};
    for (const std::uint64_t part : parts_) total = total.plus(open(part, probe).length());
    return total;
  }

 private:
  Input open(std::uint64_t part, Scope scope) const {
    scope.opens_parts_of = &node_;
    scope.part = part;
    if (part > 0) scope.seed = Random::key(scope.seed, part);
    return {node_, scope};
  }

  Input& current() { return current_ ? *current_ : current_.emplace(open(parts_[index_], scope_)); }

  void end_part() {
    const std::uint64_t items = current().position();
    current_.reset();
    log_.record(index_++, items);
    start_ += items;
  }

  const Node& node_;
  Scope scope_;
  std::vector<std::uint64_t> parts_;
  StageLog log_;
  std::optional<Input> current_;
  std::uint64_t index_ = 0;
  std::uint64_t start_ = 0;  // The position at which that part starts.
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

std::shared_ptr<const ShardList> shards_in(const Node& node, const Scope& scope) {
  const Source& source = *node.facts.sources.at(0);
  if (!scope.changes || scope.known_changes >= scope.changes->list.size() || source.draws) {
    return scope.part == 0 ? source.list : std::make_shared<const ShardList>();
  }
  return scope.resources->shared(node, scope, [&](const Scope&) {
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
    return list;
  });
}

}  // namespace wds::detail
