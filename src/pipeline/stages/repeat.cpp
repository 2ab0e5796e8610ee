#include "core/text.hpp"
#include "pipeline/program.hpp"
#include "pipeline/run.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

/// Opens its upstream pass after pass. A landmark is {position, number of the pass that starts there}.
class RepeatStage final : public Cursor {
 public:
  RepeatStage(const Node& node, const Scope& scope, std::optional<std::uint64_t> times)
      : node_(node), scope_(scope), times_(times), track_(scope.run->track(node, scope)) {}

  std::optional<Item> next() override {
    while (pass_ != times_) {
      if (std::optional<Item> item = current().next()) return item;
      end_pass();
    }
    return std::nullopt;
  }

  std::uint64_t seek(std::uint64_t target) override {
    if (const auto mark = track_->at_or_before(target, 2); mark && (*mark)[1] > pass_) {
      current_.reset();
      start_ = (*mark)[0];
      pass_ = std::min((*mark)[1], times_.value_or((*mark)[1]));
    }
    while (pass_ != times_) {
      if (current().seek(target - start_) == target - start_) return target;
      end_pass();
    }
    return start_;
  }

  Length length() override {
    constexpr std::uint64_t worth_adding_up = 10'000;
    if (!times_ || *times_ > worth_adding_up) return {};
    Length total{0, true, 0};
    for (std::uint64_t pass = 0; pass < *times_ && total.count; ++pass)
      total = total.plus(open(pass, true).length());
    return total;
  }

 private:
  // No two epochs share a pass number.
  Stream open(std::uint64_t pass, bool probe) const {
    Scope scope = scope_;
    scope.epoch = (times_ ? scope_.epoch * *times_ : scope_.epoch << 32U) + pass;
    scope.probe = scope.probe || probe;
    return Stream::before(node_, scope);
  }

  Stream& current() { return current_ ? *current_ : current_.emplace(open(pass_, false)); }

  void end_pass() {
    const std::uint64_t items = current().position();
    if (items == 0 && !times_) {
      throw UsageError(cat(scope_.workers > 1 ? cat("worker ", scope_.worker, " of ") : "", "rank ",
                           scope_.rank, " has nothing to read, so it cannot fill an epoch; ",
                           scope_.workers > 1
                               ? "put with_epoch() or repeat() after workers(), use fewer workers, or "
                               : "check the data, or ",
                           "use more shards, split_evenly() or resample()"));
    }
    current_.reset();
    track_->add({start_ += items, ++pass_});
  }

  const Node& node_;
  Scope scope_;
  std::optional<std::uint64_t> times_;
  std::shared_ptr<Track> track_;
  std::optional<Stream> current_;
  std::uint64_t pass_ = 0;
  std::uint64_t start_ = 0;  // the position at which it starts
};

void add_repeat(Program& program, std::optional<std::uint64_t> times) {
  program.settle();
  Flow& flow = program.flow;
  if (flow.merged && !flow.equal_steps && !flow.endless)
    flow.tie_to_world_size("ranks start their next pass at different steps");
  flow.repeated = true;
  flow.endless = flow.endless || !times;
  if (!times) flow.unequal_because.clear();
  Node& node = program.add<RepeatStage>("repeat", times);
  node.keeps_items = true;
  node.redo = [times](Program& again) { add_repeat(again, times); };
}

}  // namespace

void add_endless_passes(Program& program) { add_repeat(program, std::nullopt); }

Step repeat_step(std::optional<std::uint64_t> times) {
  require_positive("repeat", times.value_or(1));
  return [times](Program& program) {
    program.describe(times ? cat("repeat(", *times, ")") : "repeat");
    add_repeat(program, times);
  };
}

}  // namespace wds::detail
