#pragma once

#include "pipeline/runtime/periods.hpp"
#include "wds/pipeline/mix.hpp"

namespace wds::detail {

/// How far a mixture has come. Each source that it has ever had keeps a slot here.
struct MixCheckpoint {
  std::uint64_t turn = 0;                ///< The branch that a round robin tries first.
  std::vector<std::uint64_t> numbers{};  ///< For each slot, those that the functions below name.
  std::size_t per_slot = 2;              ///< Four where amounts are counted.

  std::uint64_t& taken(std::size_t slot) { return numbers[per_slot * slot]; }
  std::uint64_t& has_ended(std::size_t slot) { return numbers[per_slot * slot + 1]; }
  std::uint64_t& amount(std::size_t slot) { return numbers[per_slot * slot + 2]; }
  std::uint64_t& amount_in_period(std::size_t slot) { return numbers[per_slot * slot + 3]; }
  auto members() { return std::tie(turn, numbers); }
};

/// A mixture's sources and weights at each of its outputs, and the meaning of its logs. One log holds
/// checkpoints. The progress log has a label for each output, which tells its branch and its amount.
class MixHistory {
 public:
  static constexpr std::uint64_t outputs_between_checkpoints = 32;

  MixHistory(const Node& node, const Scope& scope, Mixing::Order order);

  struct Branch {
    std::size_t slot = 0;
    double weight = 1;
  };
  using Branches = std::vector<Branch>;

  /// The branches at an output, with the weights of the first phase of their schedule.
  const Branches& branches_at(std::uint64_t output) const { return phases_[period_at(output)][0].branches; }
  const Branches& current_branches() const { return phases_.back()[0].branches; }

  /// The same, with the weights that hold after `state`.
  const Branches& weighted_branches(MixCheckpoint& state, std::uint64_t output) const;

  /// What a schedule counts in this stream before an output: the items, or their amount.
  std::uint64_t count_at(MixCheckpoint& state, std::uint64_t output) const;

  std::size_t slots() const { return slots_; }

  /// Whether all that the mixture gives in this pass comes from the branches that it has now, and all of
  /// them.
  bool uses_current_branches() const;

  MixCheckpoint start() const { return completed({}); }

  /// The saved checkpoint nearest before an output, with its position.
  std::pair<std::uint64_t, MixCheckpoint> checkpoint_before(const StageLog& log, std::uint64_t output) const;

  /// Must be called before the branch for an output is chosen.
  void begin(MixCheckpoint& state, std::uint64_t output) const;

  std::uint64_t label_of(std::uint64_t output, std::size_t branch, std::uint64_t amount) const {
    return 1 + branch + branches_at(output).size() * amount;
  }

  /// Counts an output by its label.
  void apply(MixCheckpoint& state, std::uint64_t output, std::uint64_t label) const;

  /// Goes on from `from` towards `to` as far as the labels are known, and returns the position reached.
  std::uint64_t replay(MixCheckpoint& state, const CheckpointLog& labels, std::uint64_t from,
                       std::uint64_t to) const;

  /// Where the mixture stands after the last output in `scope.saved`.
  MixCheckpoint latest(const Scope& scope) const;

 private:
  std::size_t period_at(std::uint64_t output) const { return &periods_.at(output) - periods_.all().data(); }
  MixCheckpoint completed(MixCheckpoint saved) const;

  struct Phase {
    std::uint64_t from = 0;  ///< By this stream's own count.
    Branches branches;
  };

  const Node& node_;
  Mixing::Order order_;
  Periods periods_;
  std::vector<std::vector<Phase>> phases_;  // For each period.
  std::size_t slots_ = 0;
};

}  // namespace wds::detail
