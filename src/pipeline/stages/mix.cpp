#include <algorithm>
#include <cmath>

#include "core/cancel.hpp"
#include "core/text.hpp"
#include "pipeline/runtime/stage_log.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

/// How far the mixing has come.
struct MixCheckpoint {
  std::uint64_t turn = 0;                 ///< The branch that a round robin tries first.
  std::vector<std::uint64_t> branches{};  ///< Two numbers for each, which the functions below name.

  std::uint64_t& taken(std::size_t branch) { return branches[2 * branch]; }
  std::uint64_t& has_ended(std::size_t branch) { return branches[2 * branch + 1]; }
  auto members() { return std::tie(turn, branches); }
};

class MixCursor final : public Cursor {
 public:
  MixCursor(const Node& node, const Scope& scope)
      : mixing_(node.spec.mixing),
        // Where the first branch to run out ends the whole, all ranks choose alike and so end together.
        key_(mixing_.rule == WhenExhausted::stop && !node.facts.endless()
                 ? Random::key(scope.seed, scope.epoch, node.salt)
                 : scope.key),
        stop_(scope.stop),
        log_(node, scope),
        state_{0, std::vector<std::uint64_t>(2 * node.inputs.size())},
        lengths_(node.inputs.size(), std::numeric_limits<std::uint64_t>::max()) {
    inputs_.reserve(node.inputs.size());
    for (const Node* branch : node.inputs) inputs_.emplace_back(*branch, scope);
  }

  std::optional<Item> next(Access access) override {
    if (position() % 64 == 0) log_.record_checkpoint(position(), state_);
    std::optional<Item> item;
    advance(position(), [&](std::size_t branch) {
      item = inputs_[branch].next(access);
      return item.has_value();
    });
    return item;
  }

  // Each branch is taken to be long enough. If one proves shorter, the choices are worked out again.
  std::uint64_t seek(std::uint64_t target, Access access) override {
    auto start = log_.checkpoint_before<MixCheckpoint>(target, access);
    if (!start || start->first <= position() || start->second.branches.size() != state_.branches.size())
      start = {position(), state_};
    const auto has_more = [&](std::size_t branch) { return state_.taken(branch) < lengths_[branch]; };
    std::uint64_t reached = 0;
    do {
      std::tie(reached, state_) = *start;
      for (; reached < target && advance(reached, has_more); ++reached) throw_if_stopped(stop_);
    } while (!move_branches(access));
    log_.record_checkpoint(reached, state_);
    return reached;
  }

  Length length() override {
    Length sum{0, true, 0};
    std::vector<std::uint64_t> counts;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const bool unused = mixing_.order == Mixing::Order::random && mixing_.weights[i] == 0;
      const Length own = unused ? Length{0, true, 0} : inputs_[i].length();
      sum = sum.plus(own);
      counts.push_back(own.count.value_or(0));
    }
    if (!sum.count || mixing_.rule != WhenExhausted::stop) return sum;
    if (mixing_.order == Mixing::Order::random) return {};
    const auto shortest = std::min_element(counts.begin(), counts.end());
    return {*shortest * counts.size() + (shortest - counts.begin()), sum.exact};
  }

 private:
  /// Chooses the branch for an output, and has `take(branch)` say whether it gave an item. False at the end.
  template <class Take>
  bool advance(std::uint64_t output, Take take) {
    Random random(Random::key(key_, output));
    while (const std::optional<std::size_t> branch = choose(random)) {
      if (take(*branch)) {
        ++state_.taken(*branch);
        if (mixing_.order == Mixing::Order::in_turn) state_.turn = *branch + 1;
        return true;
      }
      if (mixing_.rule == WhenExhausted::stop) break;
      state_.has_ended(*branch) = 1;
    }
    return false;
  }

  std::optional<std::size_t> choose(Random& random) {
    const bool at_random = mixing_.order == Mixing::Order::random;
    double left = 0;
    for (std::size_t i = 0; at_random && i < inputs_.size(); ++i)
      left += state_.has_ended(i) != 0 ? 0 : mixing_.weights[i];
    left *= random.uniform();
    std::optional<std::size_t> chosen;
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      const std::size_t branch = (state_.turn + i) % inputs_.size();
      if (state_.has_ended(branch) != 0 || (at_random && mixing_.weights[branch] == 0)) continue;
      chosen = branch;
      if (!at_random) break;
      left -= mixing_.weights[branch];
      if (left < 0) break;
    }
    return chosen;
  }

  bool move_branches(Access access) {
    for (std::size_t i = 0; i < inputs_.size(); ++i) {
      if (inputs_[i].seek(state_.taken(i), access) == state_.taken(i)) continue;
      if (lengths_[i] == inputs_[i].position()) fail_on_second_reading();
      lengths_[i] = inputs_[i].position();
      return false;
    }
    return true;
  }

  const Mixing& mixing_;
  std::uint64_t key_;
  std::stop_token stop_;
  StageLog log_;
  std::vector<Input> inputs_;
  MixCheckpoint state_;
  std::vector<std::uint64_t> lengths_;  // Of the branches whose end a seek has met.
};

void check_mixing(std::size_t branches, const Mixing& mixing) {
  if (branches == 0) throw UsageError("there is nothing to mix; give at least one pipeline");
  if (mixing.order != Mixing::Order::random) return;
  const auto& weights = mixing.weights;
  if (weights.size() != branches)
    throw UsageError(
        cat("mix() has ", branches, " branches and ", weights.size(), " weights; give one for each"));
  if (std::any_of(weights.begin(), weights.end(),
                  [](double weight) { return !std::isfinite(weight) || weight < 0; }) ||
      *std::max_element(weights.begin(), weights.end()) == 0) {
    throw UsageError(
        cat("mix() has the weights ", join(weights), "; give finite ones of 0 or more, not all 0"));
  }
}

std::string description_of(const Mixing& mixing) {
  constexpr std::array names{"mix", "round_robin", "concat"};
  constexpr std::array rules{"stop", "drop", "repeat"};
  return cat(names.at(static_cast<std::size_t>(mixing.order)), "(",
             rules.at(static_cast<std::size_t>(mixing.rule)), mixing.weights.empty() ? "" : ": ",
             join(mixing.weights), ")");
}

}  // namespace

Step mix_step(std::vector<PlanPtr> branches, Mixing mixing) {
  check_mixing(branches.size(), mixing);
  StageSpec spec{.kind = "mix",
                 .description = description_of(mixing),
                 .role = Role::mix,
                 .preserves = {.identity = true,
                               .values = true,
                               .rows = true,
                               .reads_to_end = mixing.rule != WhenExhausted::stop,
                               .rereads = Preserves::Rereads::nothing},
                 .open = open_with<MixCursor>(),
                 .branches = std::move(branches)};
  spec.mixing = std::move(mixing);
  return step_of(std::move(spec));
}

}  // namespace wds::detail
