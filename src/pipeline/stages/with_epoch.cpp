#include "core/cancel.hpp"
#include "core/text.hpp"
#include "pipeline/program.hpp"
#include "pipeline/run.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"

namespace wds::detail {
namespace {

/// An endless upstream that can outlive the epoch that opened it.
struct Endless {
  Endless(const Node& node, Scope scope) : items(open(node, std::move(scope), stop)) {}

  static Stream open(const Node& node, Scope scope, const std::stop_source& stop) {
    scope.stop = stop.get_token();
    return Stream::before(node, scope);
  }

  std::stop_source stop;
  Stream items;
};

class EpochStage final : public Cursor {
 public:
  EpochStage(const Node& node, const Scope& scope, std::uint64_t items)
      : node_(node),
        scope_(scope),
        afresh_(node.flow.resampled),
        size_(node.flow.by_worker ? (items + scope.workers - 1 - scope.worker) / scope.workers : items),
        first_(afresh_ ? 0 : scope.epoch * size_) {}

  std::optional<Item> next() override {
    if (position() == size_) return std::nullopt;
    std::optional<Item> item = upstream_at(position()).next();
    if (!item)
      throw DataError("the data ended before with_epoch() had its items; make sure that it is not changing");
    past_a_shard_ = past_a_shard_ || item->past_a_shard;
    if (position() + 1 == size_) finish();
    return item;
  }

  std::uint64_t seek(std::uint64_t target) override {
    past_a_shard_ = true;  // unknown, so nothing is said
    if (target < size_) upstream_at(target);
    return std::min(target, size_);
  }

  Length length() override { return Length::exactly(size_); }

 private:
  Stream& upstream_at(std::uint64_t at) {
    if (!upstream_) {
      if (!afresh_ && !scope_.probe)
        upstream_ = std::static_pointer_cast<Endless>(scope_.run->unpark(node_, scope_));
      if (!upstream_ || upstream_->items.position() != first_ + at || upstream_->stop.stop_requested()) {
        Scope scope = scope_;
        if (!afresh_) scope.epoch = 0;
        upstream_ = std::make_shared<Endless>(node_, scope);
      }
      link_.emplace(scope_.stop, upstream_->stop);
    }
    upstream_->items.seek(first_ + at);
    return upstream_->items;
  }

  void finish() {
    link_.reset();
    std::shared_ptr<Endless> upstream = std::move(upstream_);
    if (scope_.probe) return;
    if (!afresh_) return scope_.run->park(node_, scope_, std::move(upstream));
    if (!past_a_shard_ && node_.flow.unit != Unit::shard && scope_.run->first_time("short epochs")) {
      warn(
          "an epoch ended before any worker reached the end of its first shard, and each epoch draws afresh, "
          "so the later samples of the shards may never be seen; use a longer with_epoch, fewer workers, "
          "smaller shards or the even split");
    }
  }

  const Node& node_;
  Scope scope_;
  bool afresh_;
  std::uint64_t size_;
  std::uint64_t first_;
  std::shared_ptr<Endless> upstream_;
  std::optional<StopLink> link_;
  bool past_a_shard_ = false;
};

}  // namespace

Step with_epoch_step(std::uint64_t items) {
  require_positive("with_epoch", items);
  return [items](Program& program) {
    Flow& flow = program.flow;
    if (!flow.endless) add_endless_passes(program);
    program.settle();
    program.epochs_continue = program.epochs_continue || !flow.resampled;
    if (flow.per_stream && items % (flow.streams / program.world_size()) != 0) {
      flow.tie_to_world_size("with_epoch does not divide among the streams");
    }
    if (flow.per_stream || !flow.merged) {
      program.describe("with_epoch", items);
    } else {
      program.describe(cat("with_epoch(", items, ")"));
    }
    if (!flow.merged) flow.dealt = items;
    flow.endless = flow.repeated = false;
    if (flow.unit == Unit::shard) {
      flow.lose_count("with_epoch on shards");
    } else {
      flow.equal_steps = flow.keeps_slots = true;
      flow.unequal_because.clear();
    }
    program.add<EpochStage>("with_epoch", items).keeps_items = true;
  };
}

}  // namespace wds::detail
