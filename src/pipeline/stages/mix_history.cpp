#include "pipeline/stages/mix_history.hpp"

#include <algorithm>

namespace wds::detail {

MixHistory::MixHistory(const Node& node, const Scope& scope, Mixing::Order order) try
    : node_(node), order_(order), periods_(node, scope) {
  const Partition& partition = node.facts.partition;
  const std::uint64_t copies =
      std::uint64_t{partition.by_rank() ? scope.world_size : 1} * (partition.by_worker() ? scope.workers : 1);
  const std::uint64_t before = scope.tally_of(node) != nullptr ? scope.tally_of(node)->total : 0;
  std::map<std::string, std::size_t> slots;
  for (const Period& period : periods_.all()) {
    const Identity& names = period.settings->at("sources");
    std::vector<Phase>& phases = phases_.emplace_back();
    const auto add_phase = [&](std::uint64_t from, const Identity& weights) {
      if (names.empty() || (!weights.empty() && weights.size() != names.size())) fail_on_damaged_changes();
      phases.push_back({from > before ? (from - before - 1) / copies + 1 : 0, {}});
      for (std::size_t i = 0; i < names.size(); ++i)
        phases.back().branches.push_back({slots.emplace(names.at(i), slots.size()).first->second,
                                          weights.empty() ? 1 : weights.at(i).get<double>()});
    };
    add_phase(0, period.settings->at("weights"));
    for (const Identity& phase : period.settings->at("schedule")) add_phase(phase.at(0), phase.at(1));
  }
  slots_ = slots.size();
} catch (const Identity::exception&) {
  fail_on_damaged_changes();
}

const MixHistory::Branches& MixHistory::weighted_branches(MixCheckpoint& state, std::uint64_t output) const {
  const std::vector<Phase>& phases = phases_[period_at(output)];
  if (phases.size() == 1) return phases[0].branches;
  return std::prev(std::ranges::upper_bound(phases, count_at(state, output), {}, &Phase::from))->branches;
}

std::uint64_t MixHistory::count_at(MixCheckpoint& state, std::uint64_t output) const {
  if (order_ != Mixing::Order::by_amount) return output;
  std::uint64_t amount = 0;
  for (std::size_t slot = 0; slot < slots_; ++slot) amount += state.amount(slot);
  return amount;
}

bool MixHistory::uses_current_branches() const {
  const auto is_current = [&](const Branch& old) {
    return old.weight == 0 || std::ranges::any_of(current_branches(), [&](const Branch& branch) {
             return branch.slot == old.slot && branch.weight > 0;
           });
  };
  for (std::size_t i = 0; i + 1 < phases_.size(); ++i) {
    const std::uint64_t end = periods_.all()[i].end;
    if (end == never || (end > 0 && !std::ranges::all_of(phases_[i][0].branches, is_current))) return false;
  }
  return true;
}

MixCheckpoint MixHistory::completed(MixCheckpoint saved) const {
  saved.per_slot = order_ == Mixing::Order::by_amount ? 4 : 2;
  saved.numbers.resize(saved.per_slot * slots_);
  return saved;
}

std::pair<std::uint64_t, MixCheckpoint> MixHistory::checkpoint_before(const StageLog& log,
                                                                      std::uint64_t output) const {
  auto found = log.checkpoint_before<MixCheckpoint>(output);
  return found ? std::pair(found->first, completed(std::move(found->second)))
               : std::pair(std::uint64_t{0}, start());
}

// New weights share out what comes from now on, and do not make up for the past.
void MixHistory::begin(MixCheckpoint& state, std::uint64_t output) const {
  if (state.per_slot == 2 || output == 0 || period_at(output) == period_at(output - 1)) return;
  for (std::size_t slot = 0; slot < slots_; ++slot) state.amount_in_period(slot) = 0;
}

void MixHistory::apply(MixCheckpoint& state, std::uint64_t output, std::uint64_t label) const {
  const Branches& branches = weighted_branches(state, output);
  const std::size_t branch = (label - 1) % branches.size();
  const std::size_t slot = branches[branch].slot;
  ++state.taken(slot);
  if (order_ == Mixing::Order::in_turn) state.turn = branch + 1;
  if (state.per_slot == 2) return;
  const std::uint64_t amount = (label - 1) / branches.size();
  state.amount(slot) += amount;
  state.amount_in_period(slot) +=
      std::max<std::uint64_t>(1, amount);  // Empty items must not starve the others.
  if (&weighted_branches(state, output) == &branches) return;
  for (std::size_t each = 0; each < slots_; ++each) state.amount_in_period(each) = 0;
}

std::uint64_t MixHistory::replay(MixCheckpoint& state, const CheckpointLog& labels, std::uint64_t from,
                                 std::uint64_t to) const {
  for (const std::uint64_t end = std::min(to, from + outputs_between_checkpoints * 128); from < end; ++from) {
    const std::uint64_t label = labels.count_of(from).value_or(0);
    if (label == 0) break;
    begin(state, from);
    apply(state, from, label);
  }
  return from;
}

MixCheckpoint MixHistory::latest(const Scope& scope) const {
  auto [position, state] = checkpoint_before(StageLog(node_, scope), never);
  const StageLog labels = StageLog::of_progress(node_, scope);
  replay(state, labels.saved(), position, labels.saved().passed());
  return state;
}

}  // namespace wds::detail
