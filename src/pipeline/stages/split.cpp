#include "pipeline/runtime/cursor.hpp"
#include "pipeline/stages/implied.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

/// Takes every n-th item.
class SplitCursor final : public UnaryCursor {
 public:
  SplitCursor(const Node& own, const Scope& where, std::uint64_t index, std::uint64_t ways)
      : UnaryCursor(own, where), own_(index), ways_(ways) {}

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

class SplitBy final : public Stage {
 public:
  explicit SplitBy(bool by_rank)
      : Stage(by_rank ? "split_by_node" : "split_by_worker", Preserves::handing_on(Preserves::Count::ratio)),
        by_rank_(by_rank) {}

  void add_to(Chain& chain, std::span<const StagePtr> earlier) const override {
    chain.build(earlier);
    if (chain.facts().partition.method == Partition::Method::resampled)
      return;  // Each stream has its own draws.
    // Counting on across passes would move items between ranks, so a split goes inside a repeat.
    std::deque<StagePtr> later;
    const auto& links = chain.links;
    while (chain.facts().repeats > 0 && links.size() > 1 &&
           (links.back().stage->is_remark() ||
            links.back().facts.repeats > links[links.size() - 2].facts.repeats))
      later.push_front(chain.take_back());
    if (chain.end_of_pass > links.size()) ++chain.end_of_pass;
    chain.append(shared_from_this());
    for (const StagePtr& stage : later) chain.append(stage);
  }

  void derive(const Facts& /*before*/, Facts& facts) const override {
    Partition& partition = facts.partition;
    if (facts.repeats > 0)
      throw UsageError(kind + "() after repeat() would move data between passes; split first");
    if (by_rank_ ? partition.by_rank() : partition.by_worker())
      throw UsageError(kind + "() would split what is already split that way, and lose data; remove it");
    facts.take_part();
    if (!by_rank_) partition.workers = Partition::Workers::split;
    if (by_rank_ && partition.ranks != Partition::Ranks::partly_split)
      partition.ranks = Partition::Ranks::split;
    if (by_rank_) facts.lose_count(kind);
  }

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return std::make_unique<SplitCursor>(node, scope, by_rank_ ? scope.rank : scope.worker,
                                         by_rank_ ? scope.world_size : scope.workers);
  }

 private:
  bool by_rank_;
};

/// Gives a process every n-th shard. Each stream starts with another process, so that few shards still spread
/// out.
class ShardsOfProcess final : public Stage {
 public:
  explicit ShardsOfProcess(ProcessShare process)
      : Stage("share", Preserves::handing_on(Preserves::Count::ratio)), process_(process) {}

  Identity identity(const Facts& /*own*/) const override {
    return {{"stage", kind}, {"index", process_.index}, {"count", process_.count}};
  }

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return std::make_unique<SplitCursor>(node, scope, (process_.index + scope.stream) % process_.count,
                                         process_.count);
  }

 private:
  ProcessShare process_;
};

}  // namespace

Step split_by_node_step() { return step_of(SplitBy(true)); }

Step split_by_worker_step() { return step_of(SplitBy(false)); }

StagePtr shards_of_process_stage(ProcessShare process) { return std::make_shared<ShardsOfProcess>(process); }

}  // namespace wds::detail
