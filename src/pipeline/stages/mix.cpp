#include <algorithm>
#include <cmath>

#include "core/cancel.hpp"
#include "core/text.hpp"
#include "pipeline/runtime/mix_schedule.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

class MixCursor final : public Cursor {
 public:
  MixCursor(const Node& node, const Scope& scope)
      : mixing_(node.spec.mixing),
        // Where the first branch to run out ends the whole, all ranks choose alike and so end together.
        key_(mixing_.rule == WhenExhausted::stop && !node.facts.endless()
                 ? Random::key(scope.seed, scope.epoch, node.salt)
                 : scope.key),
        // Named sources may be added or removed while the mixture runs.
        has_fixed_order_(mixing_.order == Mixing::Order::one_after_another &&
                         std::ranges::all_of(
                             node.inputs, [&](const Node* own) { return own->spec.path == node.spec.path; })),
        stop_(scope.stop),
        log_(node, scope),
        labels_(StageLog::of_progress(node, scope)),
        schedule_(node, scope),
        state_(schedule_.start()),
        inputs_(schedule_.slots()),
        lengths_(schedule_.slots(), std::numeric_limits<std::uint64_t>::max()) {
    for (std::size_t i = 0; i < node.inputs.size(); ++i)
      inputs_[schedule_.current_branches()[i].slot].emplace(*node.inputs[i], scope);
    if (inputs_.size() == node.inputs.size()) return;
    MixCheckpoint latest = schedule_.latest(scope);
    for (std::size_t slot = 0; slot < inputs_.size(); ++slot) {
      if (!inputs_[slot]) lengths_[slot] = latest.taken(slot);
    }
  }

  std::optional<Item> next(Access access) override {
    if (position() % MixSchedule::outputs_between_checkpoints == 0)
      log_.record_checkpoint(position(), state_);
    std::optional<Item> item;
    const std::optional<std::size_t> branch = find_branch(position(), [&](std::size_t slot) {
      // A later buffer may still hold an item of a source that has been removed.
      if (!inputs_[slot] && has_more(slot)) item = {.status = Item::Status::gap};
      if (inputs_[slot]) item = inputs_[slot]->next(access);
      return item.has_value();
    });
    if (branch && item) schedule_.apply(state_, position(), record(*branch, *item));
    if (!branch) labels_.record(position(), 0);
    return item;
  }

  // Each branch is taken to be long enough. If one proves shorter, the choices are worked out again.
  std::uint64_t seek(std::uint64_t target, Access access) override {
    auto start = schedule_.checkpoint_before(log_, target, access);
    if (start.first <= position()) start = {position(), state_};
    std::uint64_t reached = 0;
    do {
      std::tie(reached, state_) = start;
      reached =
          by_amount() ? schedule_.replay(state_, labels_.saved(), reached, target) : draw(reached, target);
    } while (!move_branches(access));
    log_.record_checkpoint(reached, state_);
    labels_.record(reached, 0, 0);
    return discard(reached, target, access);
  }

  Length length() override {
    if (!schedule_.uses_current_branches()) return {};
    Length sum{0, true, 0};
    std::vector<std::uint64_t> counts;
    std::vector<Length> by_slot(inputs_.size());
    for (const auto& [slot, weight] : schedule_.current_branches()) {
      const Length own = weight == 0 ? Length{0, true, 0} : inputs_[slot].value().length();
      sum = sum.plus(own);
      counts.push_back(own.count.value_or(0));
      by_slot[slot] = own;
    }
    if (!has_fixed_order_ && !sum.padding.empty()) sum.padding = follow_padding(by_slot, sum);
    if (!sum.count || mixing_.rule != WhenExhausted::stop) return sum;
    if (!mixing_.weights.empty() || &schedule_.branches_at(0) != &schedule_.current_branches()) return {};
    const auto shortest = std::min_element(counts.begin(), counts.end());
    return {*shortest * counts.size() + (shortest - counts.begin()), sum.exact};
  }

 private:
  using Branches = std::vector<MixSchedule::Branch>;

  bool by_amount() const { return mixing_.order == Mixing::Order::by_amount; }
  bool has_more(std::size_t slot) { return state_.taken(slot) < lengths_[slot]; }
  bool is_open(const MixSchedule::Branch& branch) {
    return state_.has_ended(branch.slot) == 0 && branch.weight > 0;
  }

  /// Finds the branches' padding among the outputs, by making all choices. That is worth its time only for a
  /// small mixture, as for validation. None of it counts as surplus, since a change of the run may move it.
  std::vector<PaddingPlace> follow_padding(const std::vector<Length>& branches, const Length& all) {
    constexpr std::uint64_t most_items = 200'000;
    const std::uint64_t total = all.known().value_or(0);
    if (by_amount() || mixing_.rule != WhenExhausted::drop || total > most_items) return {};
    const MixCheckpoint running = std::exchange(state_, schedule_.start());
    std::vector<PaddingPlace> places;
    for (std::uint64_t output = 0; output < total; ++output) {
      const auto branch = find_branch(output, [&](std::size_t slot) {
        const std::uint64_t number = state_.taken(slot);
        if (std::ranges::binary_search(branches[slot].padding, number, {}, &PaddingPlace::position))
          places.push_back({output});
        return number < branches[slot].count.value_or(0);
      });
      if (branch) schedule_.apply(state_, output, schedule_.label_of(output, *branch, 0));
    }
    state_ = running;
    return places;
  }

  /// Logs and returns an output's label. An item that has been lost since a save keeps its amount.
  std::uint64_t record(std::size_t branch, const Item& item) {
    constexpr std::uint64_t largest = std::uint64_t{1} << 40U;
    const bool counts = by_amount() && item.status == Item::Status::present && item.real_samples > 0;
    const std::uint64_t amount = counts ? std::min(mixing_.amount_of(item), largest) : 0;
    const std::uint64_t label = schedule_.label_of(position(), branch, amount);
    if (by_amount()) return labels_.settle(position(), labels_.is_lost(position(), item), label);
    labels_.record(position(), label);
    return label;
  }

  /// Makes the choices up to `target` without reading, and returns the position reached.
  std::uint64_t draw(std::uint64_t output, std::uint64_t target) {
    for (; output < target; ++output) {
      throw_if_stopped(stop_);
      const auto branch = find_branch(output, [&](std::size_t slot) { return has_more(slot); });
      if (!branch) break;
      schedule_.apply(state_, output, schedule_.label_of(output, *branch, 0));
    }
    return output;
  }

  /// Chooses branches for an output until `take(slot)` says that one gave an item. Nothing at the end.
  template <class Take>
  std::optional<std::size_t> find_branch(std::uint64_t output, Take take) {
    schedule_.begin(state_, output);
    const Branches& branches = schedule_.branches_at(output);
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
      if (!input || input->seek(state_.taken(slot), access) == state_.taken(slot)) continue;
      if (lengths_[slot] == input->position()) fail_on_second_reading();
      lengths_[slot] = input->position();
      return false;
    }
    return true;
  }

  const Mixing& mixing_;
  std::uint64_t key_;
  bool has_fixed_order_;
  std::stop_token stop_;
  StageLog log_;
  StageLog labels_;
  MixSchedule schedule_;
  MixCheckpoint state_;
  std::vector<std::optional<Input>> inputs_;  // By slot. A source that has been removed has none.
  std::vector<std::uint64_t> lengths_;        // Of the sources whose end is known.
};

void check_mixing(std::size_t branches, const Mixing& mixing) {
  if (branches == 0) throw UsageError("there is nothing to mix; give at least one pipeline");
  if (mixing.order != Mixing::Order::random && mixing.order != Mixing::Order::by_amount) return;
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

std::string description_of(const Mixing& mixing, const std::string& weights) {
  constexpr std::array names{"mix", "round_robin", "concat", "mix_by_amount"};
  constexpr std::array rules{"stop", "drop", "repeat"};
  return cat(names.at(static_cast<std::size_t>(mixing.order)), "(",
             rules.at(static_cast<std::size_t>(mixing.rule)), weights.empty() ? "" : ": ", weights, ")");
}

}  // namespace

std::uint64_t amount_in(const Sample& sample, const std::string& field) {
  const Value* value = sample.fields.find(field);
  const std::optional<Value::Kind> kind = value != nullptr ? std::optional(value->kind()) : std::nullopt;
  if (kind == Value::Kind::bytes) return value->bytes().size();
  if (kind == Value::Kind::text) return value->text().size();
  if (kind == Value::Kind::list) return value->list().size();
  if (kind == Value::Kind::array) return length_of(sample, field);
  throw UsageError(cat(sample.place(), ": mix_by_amount needs an array, a list or a text in ", quote(field),
                       ", and the sample has the fields ", printable(join(sample.fields.names())),
                       "; make that field in each source, before the mixture"));
}

Step mix_step(std::vector<PlanPtr> branches, Mixing mixing) {
  check_mixing(branches.size(), mixing);
  StageSpec spec{.kind = "mix",
                 .description = description_of(mixing, join(mixing.weights)),
                 .outline = description_of(mixing, ""),
                 .role = Role::mix,
                 .preserves = {.identity = true,
                               .values = !mixing.amount_of,
                               .rows = true,
                               .reads_to_end = mixing.rule != WhenExhausted::stop,
                               .rereads = Preserves::Rereads::nothing},
                 .open = open_with<MixCursor>(),
                 .exact_labels = MixSchedule::outputs_between_checkpoints,
                 .branches = std::move(branches)};
  spec.mixing = std::move(mixing);
  return step_of(std::move(spec));
}

}  // namespace wds::detail
