#include <algorithm>

#include "pipeline/stages/mixture.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

using Method = Partition::Method;
using Ranks = Partition::Ranks;
using Workers = Partition::Workers;

}  // namespace

Facts facts_of_mixture(const std::vector<Facts>& inputs, const Mixing& mixing) {
  const auto any = [&](auto holds) { return std::any_of(inputs.begin(), inputs.end(), holds); };
  const auto all = [&](auto holds) { return std::all_of(inputs.begin(), inputs.end(), holds); };
  const auto has = [](Ranks ranks) { return [=](const Facts& own) { return own.partition.ranks == ranks; }; };
  const auto is_even = [](const Facts& own) { return own.partition.method == Method::even; };
  const auto is_endless = [](const Facts& own) { return own.endless(); };
  if (mixing.order == Mixing::Order::one_after_another &&
      std::any_of(inputs.begin(), inputs.end() - 1, is_endless))
    throw UsageError(
        "concat() would never get past a branch that has no end; give it with_epoch(n), or use mix()");

  Facts facts;
  Partition& partition = facts.partition;
  facts.unit = inputs[0].unit;
  if (all([](const Facts& own) { return own.rows != Rows::unknown; })) facts.rows = Rows::in_place;
  for (const Facts& own : inputs) {
    facts.sources.insert(facts.sources.end(), own.sources.begin(), own.sources.end());
    facts.batched = facts.batched || own.batched;
    facts.shuffled = facts.shuffled || own.shuffled;
    facts.repeats = std::max(facts.repeats, own.repeats);
    facts.epoch_lengths += own.epoch_lengths;
    facts.epochs_continue = facts.epochs_continue || own.epochs_continue;
    facts.is_whole_pass = facts.is_whole_pass && own.is_whole_pass;
    facts.needs_all_shards = facts.needs_all_shards || own.needs_all_shards;
    facts.seeks_by_arithmetic = facts.seeks_by_arithmetic && own.seeks_by_arithmetic;
    facts.pads_gaps = facts.pads_gaps || own.pads_gaps;
    facts.uneven_steps_accepted = facts.uneven_steps_accepted || own.uneven_steps_accepted;
    for (const auto text :
         {&Facts::order_drawn_by, &Facts::values_drawn_by, &Facts::cached_order_of, &Facts::lacks_rule}) {
      if ((facts.*text).empty()) facts.*text = own.*text;
    }
    partition.global = partition.global || own.partition.global;
    partition.streams = std::max(partition.streams, own.partition.streams);
    if (own.steps == Steps::broken && facts.steps_broken_by.empty())
      facts.steps_broken_by = own.steps_broken_by;
  }

  // One branch without a split is enough to give two ranks the same data.
  if (all(has(Ranks::replicated))) partition.ranks = Ranks::replicated;
  if (any(has(Ranks::split))) partition.ranks = any(has(Ranks::same)) ? Ranks::partly_split : Ranks::split;
  if (any(has(Ranks::partly_split))) partition.ranks = Ranks::partly_split;
  if (all([](const Facts& own) { return own.partition.by_worker(); })) partition.workers = Workers::split;
  if (any([](const Facts& own) { return own.partition.merged(); })) partition.workers = Workers::merged;
  if (all(is_even)) partition.method = Method::even;
  // A schedule counts on from epoch to epoch, so its epochs cannot draw afresh.
  const bool has_schedule = mixing.weights.phases.size() > 1;
  if (!has_schedule &&
      all([](const Facts& own) { return own.partition.method == Method::resampled && own.endless(); }))
    partition.method = Method::resampled;
  if (has_schedule && !all(is_endless)) {
    throw UsageError(
        "a schedule counts over the whole run, but this mixture would start again with each pass; give it "
        "the rule repeat, and end its epochs with with_epoch(n)");
  }
  if (partition.global) facts.fixed_world_size_reason = "branches are mixed after their global batches";

  if (!mixing.has_rule && !all(is_endless) && inputs.size() > 1)
    facts.lacks_rule = mixing.order == Mixing::Order::in_turn ? "round_robin()" : "the mixture";
  if (mixing.order == Mixing::Order::random && inputs.size() > 1) facts.order_drawn_by = "mix()";

  const bool stops = mixing.rule == WhenExhausted::stop;
  facts.needs_all_shards = facts.needs_all_shards || stops;
  const bool in_lockstep = all([](const Facts& own) { return own.in_lockstep(); });
  if (stops ? all(is_endless) : any(is_endless)) {
    facts.steps = Steps::endless;
  } else if (in_lockstep && stops && mixing.order == Mixing::Order::by_amount) {
    facts.steps = Steps::broken;
    facts.steps_broken_by = "mix_by_amount with the rule stop";
  } else if (in_lockstep && (facts.unit != Unit::shard || !stops)) {
    facts.steps = Steps::equal;
  } else if (!facts.steps_broken_by.empty()) {
    facts.steps = Steps::broken;
  } else if (any([&](const Facts& own) {
               return own.steps == Steps::equal || (own.endless() && is_even(own));
             })) {
    facts.steps = Steps::broken;
    facts.steps_broken_by = in_lockstep ? "mixing shards" : "mixing an even branch with an uneven one";
  }
  return facts;
}

}  // namespace wds::detail
