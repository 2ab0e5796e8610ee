#include "pipeline/plan/chain.hpp"

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

void list_stages(const PlanPtr& plan, StageList& list) {
  if (!plan) return;
  list_stages(plan->upstream, list);
  plan->step(list);
}

bool has_broken_steps(const Facts& facts) {
  return facts.steps == Steps::broken && !facts.uneven_steps_accepted;
}

}  // namespace

Chain::Chain(const PlanPtr& plan, const Setup& own_setup, std::set<unsigned>* totals)
    : setup(own_setup), stream_totals(totals) {
  StageList list{setup.world_size};
  list_stages(plan, list);
  build(list.stages);
}

void Chain::build(std::span<const StagePtr> stages) {
  if (!stages.empty()) stages.back()->add_to(*this, stages.first(stages.size() - 1));
}

void Chain::append(StagePtr stage) {
  Facts after = facts();
  after.keep_only(stage->preserves, stage->name(facts()));
  stage->derive(facts(), after);
  links.push_back({std::move(stage), std::move(after)});
}

StagePtr Chain::take_back() {
  StagePtr stage = std::move(links.back().stage);
  links.pop_back();
  return stage;
}

const Facts& Chain::facts() const {
  static const Facts nothing;
  return links.empty() ? nothing : links.back().facts;
}

Chain check(const PlanPtr& plan, Setup setup) {
  using Ranks = Partition::Ranks;
  const unsigned world_size = setup.world_size;
  Chain chain(plan, setup);
  // Splitting a fold evenly changes its order, so that is done only for pipelines that have no other order.
  if (has_broken_steps(chain.facts()) && (world_size > 1 || chain.facts().partition.global)) {
    setup.splits_folds = true;
    if (Chain with_folds(plan, setup); !has_broken_steps(with_folds.facts())) chain = std::move(with_folds);
  }
  const Facts& facts = chain.facts();
  const Ranks ranks = facts.partition.ranks;
  if (world_size > 1 && (ranks == Ranks::same || ranks == Ranks::partly_split)) {
    throw UsageError(cat(
        ranks == Ranks::partly_split ? "a branch of " : "", "the pipeline has no split, so all ", world_size,
        " ranks would read the same data; add "
        "split_evenly(), split_by_node() or resample(), or replicated() if that is what you want"));
  }
  if (!facts.cached_order_of.empty()) refuse_cached_draws(facts.cached_order_of);
  if (!facts.lacks_rule.empty()) {
    throw UsageError(
        cat(facts.lacks_rule,
            " would end with its first branch to run out, and leave the rest of the others unseen; "
            "give it a rule: drop to see every item once, repeat with with_epoch(n) to keep the "
            "proportions, or stop to end there"));
  }
  if (world_size > 1 && ranks == Ranks::split && has_broken_steps(facts)) {
    throw UsageError(cat(facts.steps_broken_by,
                         " makes the number of steps depend on the data, so ranks could end apart and hang; "
                         "follow it with with_epoch(n), or add uneven_steps() and, if the loop has "
                         "collectives, run it under Join"));
  }
  if (!facts.fixed_world_size_reason.empty()) {
    chain.warnings.push_back(
        cat("this pipeline has a global batch, but its states will resume only at world size ", world_size,
            ", because ", facts.fixed_world_size_reason,
            "; to change that, leave only maps, repeat and with_epoch after the global batch"));
  }
  return chain;
}

}  // namespace wds::detail
