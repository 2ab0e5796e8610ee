#include "core/text.hpp"
#include "pipeline/program.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

/// Takes every n-th item.
class SplitStage final : public Cursor {
 public:
  SplitStage(const Node& node, const Scope& scope, bool by_rank)
      : upstream_(Stream::before(node, scope)),
        own_(by_rank ? scope.rank : scope.worker),
        ways_(by_rank ? scope.world_size : scope.workers) {}

  std::optional<Item> next() override {
    upstream_.seek(position() * ways_ + own_);
    return upstream_.next();
  }

  std::uint64_t seek(std::uint64_t target) override {
    return share_of(upstream_.seek((target - 1) * ways_ + own_ + 1));
  }

  Length length() override {
    const Length all = upstream_.length();
    return all.count ? Length{share_of(*all.count), all.exact} : Length();
  }

 private:
  std::uint64_t share_of(std::uint64_t items) const { return (items + ways_ - 1 - own_) / ways_; }

  Stream upstream_;
  std::uint64_t own_;
  std::uint64_t ways_;
};

void add_split(Program& program, bool by_rank) {
  const std::string name = by_rank ? "split_by_node" : "split_by_worker";
  // Counting on across passes would move items between ranks, so the split goes inside the repeat.
  if (const auto redo = program.last()->redo) {
    program.pop();
    add_split(program, by_rank);
    redo(program);
    return;
  }
  Flow& flow = program.flow;
  if (flow.repeated)
    throw UsageError(cat(name, "() after repeat() would move data between passes; split first"));
  if (flow.resampled) return;  // these draws are the stream's own already
  if (by_rank ? flow.by_rank : flow.by_worker) {
    throw UsageError(cat(name, "() would split what is already split that way, and lose data; remove it"));
  }
  if (by_rank && std::exchange(flow.equal_steps, false)) flow.unequal_because = name;
  flow.tie_to_world_size("it splits by " + std::string(by_rank ? "node" : "worker") +
                         " rather than evenly or by resampling");
  (by_rank ? flow.by_rank : flow.by_worker) = true;
  program.describe(name);
  program.add<SplitStage>(name, by_rank).keeps_items = true;
}

}  // namespace

Step split_by_node_step() {
  return [](Program& program) { add_split(program, true); };
}

Step split_by_worker_step() {
  return [](Program& program) { add_split(program, false); };
}

Step replicated_step() {
  return [](Program& program) { program.flow.replicated = program.last()->flow.replicated = true; };
}

Step uneven_steps_step() {
  return [](Program& program) { program.flow.uneven_is_fine = program.last()->flow.uneven_is_fine = true; };
}

}  // namespace wds::detail
