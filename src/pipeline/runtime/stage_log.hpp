#pragma once

#include <tuple>

#include "pipeline/runtime/cursor.hpp"

namespace wds::detail {

/// One cursor's access to its log: it reads what the saved run found, and records what this run finds.
///
/// A checkpoint type lists its members in `members()`, with `std::tie`. They are 64-bit numbers, and the last
/// may be a vector of them.
class StageLog {
 public:
  /// The log of how many outputs each input gave.
  StageLog(const Node& node, const Scope& scope) : StageLog(node, node.counts, scope, 0) {}

  /// The log of a number that the stage measures for each input, such as its bucket.
  static StageLog of_labels(const Node& node, const Scope& scope) { return {node, node.labels, scope, {}}; }

  /// The log that `ProgressLog` describes.
  static StageLog of_progress(const Node& node, const Scope& scope) {
    return {node, node.progress, scope, {}};
  }

  /// The log of how many items each part of a pass had.
  static StageLog of_parts(const Node& node, const Scope& scope) { return {node, node.parts, scope, 0}; }

  const CheckpointLog& saved() const { return saved_; }
  bool has_passed(std::uint64_t input) const { return input < saved_.passed(); }

  /// Records that `inputs` inputs from `first` gave `each` outputs each.
  void record(std::uint64_t first, std::uint64_t each, std::uint64_t inputs = 1);

  /// Records a loss, which the loader then counts and warns of, unless it has done so before.
  void record_loss(std::uint64_t input, const Loss& loss, Failure failure = {});

  /// Whether an item is a gap, or padding that may stand for something that the saved run found there.
  bool is_lost(std::uint64_t input, const Item& item) const {
    return item.status == Item::Status::gap || (item.real_samples == 0 && saved_.count_of(input));
  }

  /// Records and returns an input's count or label. `measured` is what the item gives now. For an item that
  /// has been lost since the saved run passed it, the saved number stands, so that no other item moves.
  std::uint64_t settle(std::uint64_t input, bool is_gap, std::uint64_t measured);

  /// For a stage that cannot do without an input's content: records that samples are missing from it.
  /// Returns false if the saved run had passed it while they were still there.
  bool was_incomplete_before(std::uint64_t input, const Item& item);

  /// The saved boundary nearest before `output`, if it lies beyond input number `current`.
  std::optional<Boundary> shortcut(std::uint64_t output, std::uint64_t current) const;

  /// Goes on recording from a boundary.
  void jump_to(Boundary boundary);

  /// Moves `input` and the log to the shortcut, if there is one, and returns it.
  std::optional<Boundary> take_shortcut(Input& input, std::uint64_t output, Access access);

  template <class Typed>
  void record_checkpoint(std::uint64_t position, Typed typed) {
    Checkpoint checkpoint{position};
    std::apply([&](const auto&... members) { (append(checkpoint.numbers, members), ...); }, typed.members());
    add_rare({.checkpoint = std::move(checkpoint)});
  }

  /// The saved checkpoint nearest before `position`, with its own position.
  template <class Typed>
  std::optional<std::pair<std::uint64_t, Typed>> checkpoint_before(std::uint64_t position) const {
    const Checkpoint* found = saved_.checkpoint_before(position);
    if (found == nullptr) return std::nullopt;
    Typed typed;
    std::span<const std::uint64_t> rest = found->numbers;
    std::apply([&](auto&... members) { (take(rest, members), ...); }, typed.members());
    return std::pair(found->position, std::move(typed));
  }

  /// Throws the error for a resume that would have to guess where the other samples belong.
  [[noreturn]] void refuse_to_guess() const;

 private:
  using Numbers = std::vector<std::uint64_t>;
  StageLog(const Node& node, const LogSpec& spec, const Scope& scope, std::optional<std::uint64_t> outputs);

  void add_rare(JournalEntry::Rare rare);
  static void append(Numbers& all, std::uint64_t number) { all.push_back(number); }
  static void append(Numbers& all, const Numbers& more) { all.insert(all.end(), more.begin(), more.end()); }
  static void take(std::span<const std::uint64_t>& rest, std::uint64_t& number);
  static void take(std::span<const std::uint64_t>& rest, Numbers& all) {
    all.assign(rest.begin(), rest.end());
  }

  const Node& node_;
  LogId id_;
  Journal* journal_;
  std::shared_ptr<const Logs> all_saved_;
  const CheckpointLog& saved_;
  std::optional<std::uint64_t> outputs_;  // The outputs so far. Labels are not added up.
};

}  // namespace wds::detail
