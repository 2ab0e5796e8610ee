#include "pipeline/runtime/mix_schedule.hpp"

#include <algorithm>

namespace wds::detail {

MixSchedule::MixSchedule(const Node& node, const Scope& scope) : node_(node), periods_(node, scope) {
  std::map<std::string, std::size_t> slots;
  for (const Period& period : periods_.all()) {
    const auto& [number, names, weights] = period.settings;
    if (names.empty() || (!weights.empty() && weights.size() != names.size())) fail_on_damaged_changes();
    std::vector<Branch>& branches = branches_.emplace_back();
    for (std::size_t i = 0; i < names.size(); ++i)
      branches.push_back(
          {slots.emplace(names[i], slots.size()).first->second, weights.empty() ? 1 : weights[i]});
  }
  slots_ = slots.size();
}

bool MixSchedule::uses_current_branches() const {
  const auto is_current = [&](const Branch& old) {
    return old.weight == 0 || std::ranges::any_of(current_branches(), [&](const Branch& branch) {
             return branch.slot == old.slot && branch.weight > 0;
           });
  };
  for (std::size_t i = 0; i + 1 < branches_.size(); ++i) {
    const std::uint64_t end = periods_.all()[i].end;
    if (end == never || (end > 0 && !std::ranges::all_of(branches_[i], is_current))) return false;
  }
  return true;
}

MixCheckpoint MixSchedule::completed(MixCheckpoint saved) const {
  saved.per_slot = node_.spec.mixing.order == Mixing::Order::by_amount ? 4 : 2;
  saved.numbers.resize(saved.per_slot * slots_);
  return saved;
}

std::pair<std::uint64_t, MixCheckpoint> MixSchedule::checkpoint_before(const StageLog& log,
                                                                       std::uint64_t output,
                                                                       Access access) const {
  auto found = log.checkpoint_before<MixCheckpoint>(output, access);
  return found ? std::pair(found->first, completed(std::move(found->second)))
               : std::pair(std::uint64_t{0}, start());
}

// New weights share out what comes from now on, and do not make up for the past.
void MixSchedule::begin(MixCheckpoint& state, std::uint64_t output) const {
  if (state.per_slot == 2 || output == 0 || period_at(output) == period_at(output - 1)) return;
  for (std::size_t slot = 0; slot < slots_; ++slot) state.amount_in_period(slot) = 0;
}

void MixSchedule::apply(MixCheckpoint& state, std::uint64_t output, std::uint64_t label) const {
  const std::vector<Branch>& branches = branches_at(output);
  const std::size_t branch = (label - 1) % branches.size();
  const std::size_t slot = branches[branch].slot;
  ++state.taken(slot);
  if (node_.spec.mixing.order == Mixing::Order::in_turn) state.turn = branch + 1;
  if (state.per_slot == 2) return;
  const std::uint64_t amount = (label - 1) / branches.size();
  state.amount(slot) += amount;
  state.amount_in_period(slot) +=
      std::max<std::uint64_t>(1, amount);  // Empty items must not starve the others.
}

std::uint64_t MixSchedule::replay(MixCheckpoint& state, const CheckpointLog& labels, std::uint64_t from,
                                  std::uint64_t to) const {
  for (const std::uint64_t end = std::min(to, from + outputs_between_checkpoints * 128); from < end; ++from) {
    const std::uint64_t label = labels.count_of(from).value_or(0);
    if (label == 0) break;
    begin(state, from);
    apply(state, from, label);
  }
  return from;
}

MixCheckpoint MixSchedule::latest(const Scope& scope) const {
  auto [position, state] = checkpoint_before(StageLog(node_, scope), never, Access::in_order);
  const StageLog labels = StageLog::of_progress(node_, scope);
  replay(state, labels.saved(), position, labels.saved().passed());
  return state;
}

}  // namespace wds::detail
