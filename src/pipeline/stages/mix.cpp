#include <algorithm>
#include <cmath>

#include "core/cancel.hpp"
#include "core/text.hpp"
#include "pipeline/branches.hpp"
#include "pipeline/program.hpp"
#include "pipeline/run.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

/// How far the mixing has come. It is its own landmark: {position, turn}, and then {taken, gone} for each
/// branch.
class Deal {
 public:
  explicit Deal(Landmark mark) : mark_(std::move(mark)) {}
  static std::size_t size_for(std::size_t branches) { return 2 + 2 * branches; }

  const Landmark& mark() const { return mark_; }
  std::uint64_t position() const { return mark_[0]; }
  std::uint64_t taken(std::size_t branch) const { return mark_[2 + 2 * branch]; }

  /// Chooses a branch, and has `take(branch)` say whether it gave an item. False at the end of the whole.
  template <class Take>
  bool advance(const Mixing& mixing, std::size_t branches, std::uint64_t key, Take take) {
    Random random(Random::key(key, position()));
    while (const auto branch = choose(mixing, branches, random)) {
      if (take(*branch)) {
        ++mark_[0];
        ++mark_[2 + 2 * *branch];
        if (mixing.order == Mixing::Order::in_turn) mark_[1] = *branch + 1;
        return true;
      }
      if (mixing.rule == WhenExhausted::stop) break;
      mark_[3 + 2 * *branch] = 1;
    }
    return false;
  }

 private:
  bool gone(std::size_t branch) const { return mark_[3 + 2 * branch] != 0; }

  std::optional<std::size_t> choose(const Mixing& mixing, std::size_t branches, Random& random) const {
    const bool at_random = mixing.order == Mixing::Order::random;
    double left = 0;
    for (std::size_t i = 0; at_random && i < branches; ++i) left += gone(i) ? 0 : mixing.weights[i];
    left *= random.uniform();
    std::optional<std::size_t> chosen;
    for (std::size_t i = 0; i < branches; ++i) {
      const std::size_t branch = (mark_[1] + i) % branches;
      if (gone(branch) || (at_random && mixing.weights[branch] == 0)) continue;
      chosen = branch;
      if (!at_random || (left -= mixing.weights[branch]) < 0) break;
    }
    return chosen;
  }

  Landmark mark_;
};

class MixStage final : public Cursor {
 public:
  MixStage(const Node& node, const Scope& scope, const Branches& branches, Mixing mixing)
      : mixing_(std::move(mixing)),
        // Where the first branch to run out ends the whole, all ranks choose alike and so end together.
        key_(mixing_.rule == WhenExhausted::stop && !node.flow.endless
                 ? Random::key(scope.seed, scope.epoch, node.salt)
                 : scope.key),
        stop_(scope.stop),
        track_(scope.run->track(node, scope)),
        deal_(Landmark(Deal::size_for(branches.size()))),
        totals_(branches.size(), std::numeric_limits<std::uint64_t>::max()) {
    branches_.reserve(branches.size());
    for (const auto& branch : branches) branches_.emplace_back(*branch, scope_before(node, scope));
  }

  std::optional<Item> next() override {
    if (position() % mark_every == 0) track_->add(deal_.mark());
    std::optional<Item> item;
    deal_.advance(mixing_, branches_.size(), key_, [&](std::size_t branch) {
      item = branches_[branch].next();
      return item.has_value();
    });
    return item;
  }

  // Each branch is taken to be long enough. If one proves shorter, the deal is worked out again.
  std::uint64_t seek(std::uint64_t target) override {
    const auto mark = track_->at_or_before(target, Deal::size_for(branches_.size()));
    const Deal start = mark && (*mark)[0] > position() ? Deal(*mark) : deal_;
    do {
      deal_ = dealt_until(start, target);
    } while (!move_branches());
    return deal_.position();
  }

  Length length() override {
    Length sum{0, true, 0};
    std::vector<std::uint64_t> counts;
    for (std::size_t i = 0; i < branches_.size(); ++i) {
      const bool unused = mixing_.order == Mixing::Order::random && mixing_.weights[i] == 0;
      const Length own = unused ? Length{0, true, 0} : branches_[i].length();
      sum = sum.plus(own);
      counts.push_back(own.count.value_or(0));
    }
    if (!sum.count || mixing_.rule != WhenExhausted::stop) return sum;
    if (mixing_.order == Mixing::Order::random) return {};
    const auto shortest = std::min_element(counts.begin(), counts.end());
    return {*shortest * counts.size() + (shortest - counts.begin()), sum.exact};
  }

 private:
  static constexpr std::uint64_t mark_every = 64;

  Deal dealt_until(Deal deal, std::uint64_t target) const {
    const auto has_more = [&](std::size_t branch) { return deal.taken(branch) < totals_[branch]; };
    while (deal.position() < target && deal.advance(mixing_, branches_.size(), key_, has_more))
      throw_if_stopped(stop_);
    return deal;
  }

  bool move_branches() {
    for (std::size_t i = 0; i < branches_.size(); ++i) {
      if (branches_[i].seek(deal_.taken(i)) == deal_.taken(i)) continue;
      if (std::exchange(totals_[i], branches_[i].position()) == branches_[i].position())
        throw DataError("a branch is shorter than when the loader's state was saved; restore the data");
      return false;
    }
    return true;
  }

  Mixing mixing_;
  std::uint64_t key_;
  std::stop_token stop_;
  std::shared_ptr<Track> track_;
  std::vector<Stream> branches_;
  Deal deal_;
  std::vector<std::uint64_t> totals_;  // where a seek has found them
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
  return [plans = std::move(branches), mixing = std::move(mixing)](Program& program) {
    const Step endless = [&](Program& own) {
      if (mixing.rule == WhenExhausted::repeat && !own.flow.endless) add_endless_passes(own);
    };
    Branches nodes;
    for (const PlanPtr& plan : plans) nodes.push_back(program.branch(extend(plan, endless)));
    program.flow = mixed_flow(nodes, mixing);
    program.describe(description_of(mixing));
    program.add<MixStage>("mix", nodes, mixing).keeps_items = true;
  };
}

}  // namespace wds::detail
