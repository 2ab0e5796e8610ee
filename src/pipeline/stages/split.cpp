#include "core/text.hpp"
#include "pipeline/runtime/cursor.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

/// Takes every n-th item.
class SplitCursor final : public Stage {
 public:
  SplitCursor(const Node& own, const Scope& where, bool by_rank)
      : Stage(own, where),
        own_(by_rank ? scope.rank : scope.worker),
        ways_(by_rank ? scope.world_size : scope.workers) {}

  std::optional<Item> next(Access access) override {
    input.seek(position() * ways_ + own_, access);
    return input.next(access);
  }

  std::uint64_t seek(std::uint64_t target, Access access) override {
    return share_of(input.seek((target - 1) * ways_ + own_ + 1, access));
  }

  Length length() override {
    const Length all = input.length();
    return all.count ? Length{share_of(*all.count), all.exact} : Length();
  }

 private:
  std::uint64_t share_of(std::uint64_t items) const { return (items + ways_ - 1 - own_) / ways_; }

  std::uint64_t own_;
  std::uint64_t ways_;
};

Step split_step(const std::string& name, Role role) {
  return step_of({.kind = name,
                  .description = name,
                  .role = role,
                  .preserves = Preserves::all_but_count(),
                  .open = open_with<SplitCursor>(role == Role::split_by_node)});
}

}  // namespace

Step split_by_node_step() { return split_step("split_by_node", Role::split_by_node); }

Step split_by_worker_step() { return split_step("split_by_worker", Role::split_by_worker); }

Step replicated_step() { return step_of({.role = Role::replicated, .preserves = Preserves::everything()}); }

Step named_step(std::string name) {
  if (name.empty() || name.find('/') != std::string::npos || printable(name) != name ||
      parse_number<std::uint64_t>(name))
    throw UsageError(
        cat("a source cannot be named ", quote(name), "; use plain text with no slash, and no mere number"));
  std::string description = cat("named(", name, ")");
  return step_of({.kind = std::move(name),
                  .description = std::move(description),
                  .role = Role::name,
                  .preserves = Preserves::everything()});
}

Step uneven_steps_step() {
  return step_of({.role = Role::uneven_steps, .preserves = Preserves::everything()});
}

}  // namespace wds::detail
