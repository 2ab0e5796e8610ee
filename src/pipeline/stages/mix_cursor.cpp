#include <algorithm>

#include "core/cancel.hpp"
#include "pipeline/runtime/leftovers.hpp"
#include "pipeline/stages/mix_history.hpp"
#include "pipeline/stages/mixture.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

class MixCursor final : public Cursor {
 public:
  MixCursor(const Node& node, const Scope& scope, const Mixing& mixing)
      : node_(node),
        scope_(scope),
        mixing_(mixing),
        // Where the first branch to run out ends the whole, all ranks choose alike and so end together.
        key_(mixing_.rule == WhenExhausted::stop && !node.facts.endless()
                 ? Random::key(scope.seed, scope.epoch, node.salt)
                 : scope.key),
        // Named sources may be added or removed while the mixture runs.
        has_fixed_order_(
            mixing_.order == Mixing::Order::one_after_another &&
            std::ranges::all_of(node.inputs, [&](const Node* own) { return own->path == node.path; })),
        log_(node, scope),
        labels_(StageLog::of_progress(node, scope)),
        history_(node, scope, mixing.order),
        state_(history_.start()),
        inputs_(history_.slots()),
        lengths_(history_.slots(), std::numeric_limits<std::uint64_t>::max()) {
    for (std::size_t i = 0; i < node.inputs.size(); ++i)
      inputs_[history_.current_branches()[i].slot].emplace(*node.inputs[i], scope);
    if (inputs_.size() == node.inputs.size()) return;
    MixCheckpoint latest = history_.latest(scope);
    for (std::size_t slot = 0; slot < inputs_.size(); ++slot) {
      if (!inputs_[slot]) lengths_[slot] = latest.taken(slot);
    }
  }

  std::optional<Item> next(Access access) override {
    if (position() % MixHistory::outputs_between_checkpoints == 0) log_.record_checkpoint(position(), state_);
    std::optional<Item> item;
    const std::optional<std::size_t> branch = find_branch(position(), [&](std::size_t slot) {
      // A later buffer may still hold an item of a source that has been removed.
      if (!inputs_[slot] && has_more(slot)) item = {.status = Item::Status::gap};
      if (inputs_[slot]) item = inputs_[slot]->next(access);
      return item.has_value();
    });
    if (branch && item) history_.apply(state_, position(), record(*branch, *item));
    if (!branch) labels_.record(position(), 0);
    return item;
  }

  // Each branch is taken to be long enough. If one proves shorter, the choices are worked out again.
  std::uint64_t seek(std::uint64_t target, Access access) override {
    auto start = history_.checkpoint_before(log_, target);
    if (start.first <= position()) start = {position(), state_};
    std::uint64_t reached = 0;
    do {
      std::tie(reached, state_) = start;
      reached =
          by_amount() ? history_.replay(state_, labels_.saved(), reached, target) : draw(reached, target);
    } while (!move_branches(access));
    log_.record_checkpoint(reached, state_);
    labels_.record(reached, 0, 0);
    return discard(reached, target, access);
  }

  Length length() override {
    if (!history_.uses_current_branches()) return {};
    Length sum{0, true, 0};
    std::vector<std::uint64_t> counts;
    std::vector<Length> by_slot(inputs_.size());
    for (const auto& [slot, weight] : history_.current_branches()) {
      const Length own = weight == 0 ? Length{0, true, 0} : inputs_[slot].value().length();
      sum = sum.plus(own);
      counts.push_back(own.count.value_or(0));
      by_slot[slot] = own;
    }
    if (!has_fixed_order_ && !sum.padding.empty()) sum.padding = follow_padding(by_slot, sum);
    if (!sum.count || mixing_.rule != WhenExhausted::stop) return sum;
    if (!mixing_.weights.phases.empty() || &history_.branches_at(0) != &history_.current_branches())
      return {};
    const auto shortest = std::min_element(counts.begin(), counts.end());
    return {*shortest * counts.size() + (shortest - counts.begin()), sum.exact};
  }

  bool note_leftovers(const Selection& outputs, Leftovers& leftovers) override {
    std::vector<Input*> present;
    for (std::optional<Input>& input : inputs_) {
      if (input) present.push_back(&*input);
    }
    note_by_seeking(outputs, present, leftovers);
    const Tally* earlier = scope_.stream == 0 ? scope_.tally_of(node_) : nullptr;
    leftovers.note_tally(
        node_, scope_,
        {.total = history_.count_at(state_, position()) + (earlier != nullptr ? earlier->total : 0)});
    return true;
  }

 private:
  using Branches = MixHistory::Branches;

  bool by_amount() const { return mixing_.order == Mixing::Order::by_amount; }
  bool has_more(std::size_t slot) { return state_.taken(slot) < lengths_[slot]; }
  bool is_open(const MixHistory::Branch& branch) {
    return state_.has_ended(branch.slot) == 0 && branch.weight > 0;
  }

  /// Finds the branches' padding among the outputs, by making all choices. That is worth its time only for a
  /// small mixture, as for validation. None of it counts as surplus, since a change of the run may move it.
  std::vector<PaddingPlace> follow_padding(const std::vector<Length>& branches, const Length& all) {
    constexpr std::uint64_t most_items = 200'000;
    const std::uint64_t total = all.known().value_or(0);
    if (by_amount() || mixing_.rule != WhenExhausted::drop || total > most_items) return {};
    const MixCheckpoint running = std::exchange(state_, history_.start());
    std::vector<PaddingPlace> places;
    for (std::uint64_t output = 0; output < total; ++output) {
      const auto branch = find_branch(output, [&](std::size_t slot) {
        const std::uint64_t number = state_.taken(slot);
        if (std::ranges::binary_search(branches[slot].padding, number, {}, &PaddingPlace::position))
          places.push_back({output});
        return number < branches[slot].count.value_or(0);
      });
      if (branch) history_.apply(state_, output, history_.label_of(output, *branch, 0));
    }
    state_ = running;
    return places;
  }

  /// Logs and returns an output's label. An item that has been lost since a save keeps its amount.
  std::uint64_t record(std::size_t branch, const Item& item) {
    constexpr std::uint64_t largest = std::uint64_t{1} << 40U;
    const bool counts = by_amount() && item.status == Item::Status::present && item.real_samples > 0;
    const std::uint64_t amount = counts ? std::min(mixing_.amount_of(item), largest) : 0;
    const std::uint64_t label = history_.label_of(position(), branch, amount);
    if (by_amount()) return labels_.settle(position(), labels_.is_lost(position(), item), label);
    labels_.record(position(), label);
    return label;
  }

  /// Makes the choices up to `target` without reading, and returns the position reached.
  std::uint64_t draw(std::uint64_t output, std::uint64_t target) {
    for (; output < target; ++output) {
      throw_if_stopped(scope_.stop);
      const auto branch = find_branch(output, [&](std::size_t slot) { return has_more(slot); });
      if (!branch) break;
      history_.apply(state_, output, history_.label_of(output, *branch, 0));
    }
    return output;
  }

  /// Chooses branches for an output until `take(slot)` says that one gave an item. Nothing at the end.
  template <class Take>
  std::optional<std::size_t> find_branch(std::uint64_t output, Take take) {
    history_.begin(state_, output);
    const Branches& branches = history_.weighted_branches(state_, output);
    Random random(Random::key(key_, output));
    while (const auto branch = by_amount() ? furthest_behind(branches, output) : choose(branches, random)) {
      if (take(branches[*branch].slot)) return branch;
      if (mixing_.rule == WhenExhausted::stop) break;
      state_.has_ended(branches[*branch].slot) = 1;
    }
    return std::nullopt;
  }

  std::optional<std::size_t> choose(const Branches& branches, Random& random) {
    const bool at_random = mixing_.order == Mixing::Order::random;
    double left = 0;
    for (std::size_t i = 0; at_random && i < branches.size(); ++i)
      left += is_open(branches[i]) ? branches[i].weight : 0;
    left *= random.uniform();
    std::optional<std::size_t> chosen;
    for (std::size_t i = 0; i < branches.size(); ++i) {
      const std::size_t branch = (state_.turn + i) % branches.size();
      if (!is_open(branches[branch])) continue;
      chosen = branch;
      if (!at_random) break;
      left -= branches[branch].weight;
      if (left < 0) break;
    }
    return chosen;
  }

  /// A tie goes to a random branch, so that the streams do not all begin with the same source. The choice
  /// must not depend on when a branch was found to have ended, since the labels do not tell that.
  std::optional<std::size_t> furthest_behind(const Branches& branches, std::uint64_t output) {
    const auto share = [&](std::size_t branch) {
      return static_cast<double>(state_.amount_in_period(branches[branch].slot)) / branches[branch].weight;
    };
    std::optional<std::size_t> chosen;
    const std::size_t first = Random(Random::key(key_, output)).below(branches.size());
    for (std::size_t i = 0; i < branches.size(); ++i) {
      const std::size_t branch = (first + i) % branches.size();
      if (is_open(branches[branch]) && (!chosen || share(branch) < share(*chosen))) chosen = branch;
    }
    return chosen;
  }

  bool move_branches(Access access) {
    for (std::size_t slot = 0; slot < inputs_.size(); ++slot) {
      std::optional<Input>& input = inputs_[slot];
      // Only a change of the run asks about a branch that has ended, so a resume can do without its shards.
      if (state_.has_ended(slot) != 0 && access != Access::locate && !scope_.changes) continue;
      if (!input || input->seek(state_.taken(slot), access) == state_.taken(slot)) continue;
      if (lengths_[slot] == input->position()) fail_on_second_reading();
      lengths_[slot] = input->position();
      return false;
    }
    return true;
  }

  const Node& node_;
  Scope scope_;
  const Mixing& mixing_;
  std::uint64_t key_;
  bool has_fixed_order_;
  StageLog log_;
  StageLog labels_;
  MixHistory history_;
  MixCheckpoint state_;
  std::vector<std::optional<Input>> inputs_;  // By slot. A source that has been removed has none.
  std::vector<std::uint64_t> lengths_;        // Of the sources whose end is known.
};

}  // namespace

std::unique_ptr<Cursor> open_mixture(const Node& node, const Scope& scope, const Mixing& mixing) {
  return std::make_unique<MixCursor>(node, scope, mixing);
}

}  // namespace wds::detail
