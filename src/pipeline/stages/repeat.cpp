#include "core/text.hpp"
#include "pipeline/resume/continuation.hpp"
#include "pipeline/resume/restore.hpp"
#include "pipeline/runtime/leftovers.hpp"
#include "pipeline/runtime/padding.hpp"
#include "pipeline/runtime/sequence.hpp"
#include "pipeline/stages/implied.hpp"

namespace wds::detail {
namespace {

using Times = std::optional<std::uint64_t>;

/// The number that a repeat gives to one of its passes. No two epochs share one.
std::uint64_t number_of_pass(Times times, std::uint64_t epoch, std::uint64_t index) {
  return (times ? epoch * *times : epoch << 32U) + index;
}

/// Opens its input pass after pass. Its tally has the first and the last pass that a restart shared out.
class RepeatCursor final : public SequenceCursor {
 public:
  RepeatCursor(const Node& node, const Scope& scope, Times times, const Tally* restarted)
      : SequenceCursor(scope, StageLog(node, scope), restarted != nullptr ? restarted->least : 0,
                       times.value_or(never)),
        node_(node),
        times_(times),
        restarted_(restarted) {}

  // The next epoch would go on in the input of an inner `with_epoch`, even where this one has ended.
  bool note_leftovers(const Selection& outputs, Leftovers& leftovers) override {
    return !node_.facts.epochs_continue && SequenceCursor::note_leftovers(outputs, leftovers);
  }

 private:
  Input open(std::uint64_t index, Scope scope) const override {
    scope.epoch = number_of_pass(times_, scope_.epoch, index);
    return {*node_.inputs.at(0), scope};
  }

  void on_empty(std::uint64_t index) const override {
    if (times_ || (restarted_ != nullptr && index <= restarted_->most)) return;
    throw EmptyStream(cat(scope_.workers > 1 ? cat("worker ", scope_.worker, " of ") : "",
                          scope_.rank_is_stream ? "stream " : "rank ", scope_.rank,
                          " has nothing to read, so it cannot fill an epoch; ",
                          scope_.workers > 1
                              ? "put with_epoch() or repeat() after workers(), use fewer workers, or "
                              : "check the data, or ",
                          "use more shards, split_evenly() or resample()"));
  }

  // A pass that another stream has begun is shared out too, with this stream's whole part of it.
  std::uint64_t end_of_leftovers(std::uint64_t first, std::uint64_t last,
                                 Leftovers& leftovers) const override {
    last = std::max(last, restarted_ != nullptr ? restarted_->most : 0);
    // A stream that is in a later pass of an outer repeat has been through all passes of this one.
    const std::uint64_t base = number_of_pass(times_, scope_.epoch, 0);
    last = leftovers.furthest_pass({node_.name(), times_ ? 0 : scope_.epoch}, base + last) - base;
    last = std::min(last, times_.value_or(never));
    leftovers.note_tally(node_, scope_, {.least = first, .most = last});
    return last + 1;
  }

  const Node& node_;
  Times times_;
  const Tally* restarted_;
};

class Repeat final : public Stage {
 public:
  Repeat(Times times, bool is_implied)
      : Stage("repeat", Preserves::handing_on(Preserves::Count::ratio)),
        times_(times),
        is_implied_(is_implied) {}

  Identity identity(const Facts& /*own*/) const override {
    return is_implied_ ? Identity() : Identity{{"stage", kind}, {"times", or_null(times_)}};
  }

  void add_to(Chain& chain, std::span<const StagePtr> earlier) const override {
    chain.is_read_without_end = chain.is_read_without_end || !times_;
    chain.build(earlier);
    if (times_ || !chain.repeats_in_streams) chain.append(shared_from_this());
    chain.end_of_pass = chain.links.size();
  }

  void derive(const Facts& before, Facts& facts) const override {
    facts.fixed_world_size_reason = before.has_fixed_steps() && !before.in_lockstep()
                                        ? "ranks start their next pass at different steps"
                                        : before.fixed_world_size_reason;
    if (facts.steps == Steps::nearly_equal) facts.steps = Steps::unpromised;
    if (!times_) facts.steps = Steps::endless;
    facts.origin = std::min(before.origin, Origin::each_sample);
    facts.is_whole_pass = false;
    ++facts.repeats;
  }

  void demand(const Node& node, Demand& demand) const override {
    demand.rereads_old_passes =
        demand.rereads_old_passes || node.demand.rereads != Preserves::Rereads::nothing;
    demand.once_per_epoch = false;
    demand.is_repeated = true;
    demand.takes_new_shards = &node;
  }

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return std::make_unique<RepeatCursor>(node, scope, times_, scope.tally_of(node));
  }

  // It is the last pass that any stream has begun. All ranks must agree on it, or they would split unlike
  // lists.
  std::optional<std::uint64_t> accept_shards(const Node& node, Continuation& run) const override {
    const State& first = run.states[0];
    if (run.states.size() < first.job.world_size && !is_alike_on_all_ranks(node, first.job))
      refuse_state("adding shards takes the states of all the old ranks; pass them all to each rank");
    std::set<std::uint64_t> passes;
    for (const State& state : run.states) {
      for (const auto& [stream, newest] : state.progress.logs.newest_of(node.counts))
        passes.insert(number_of_pass(times_, newest.first.pass, newest.second->passed()));
    }
    if (const Restart* restart = first.progress.restart()) {
      for (const auto& [place, tally] : restart->tallies) {
        if (place.first == node.name()) passes.insert(number_of_pass(times_, place.second, tally.most));
      }
    }
    return passes.empty() ? never : *passes.rbegin();
  }

 private:
  Times times_;
  bool is_implied_;
};

}  // namespace

void make_endless(Chain& chain) {
  const Facts& facts = chain.facts();
  if (facts.endless()) return;
  if (facts.batched && !facts.warning_on_repeat.empty()) chain.warnings.push_back(facts.warning_on_repeat);
  chain.append(std::make_shared<Repeat>(std::nullopt, true));
}

Step repeat_step(std::optional<std::uint64_t> times) {
  require_positive("repeat", times.value_or(1));
  return step_of(Repeat(times, false));
}

}  // namespace wds::detail
