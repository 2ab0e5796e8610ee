#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <vector>

#include "pipeline/plan/log_spec.hpp"

namespace wds::detail {

/// A place in a stage's work: its first `input` inputs gave `output` outputs.
struct Boundary {
  std::uint64_t input = 0;
  std::uint64_t output = 0;
};

/// Says that `inputs` neighbouring inputs gave `each` outputs each. With no inputs it only marks a boundary.
struct Counts {
  std::uint64_t first_input = 0;
  std::optional<std::uint64_t> first_output{};  ///< Absent where the numbers are labels, such as buckets.
  std::uint64_t inputs = 1;
  std::uint64_t each = 1;
};

/// An input that was damaged or missing when the stage met it.
struct Loss {
  enum class Kind {
    sample,           ///< A bad sample.
    shard,            ///< The rest of a shard.
    sample_in_shard,  ///< One of the counted samples of such a shard.
    gap               ///< A loss that an earlier stage has reported already.
  };
  Kind kind = Kind::sample;
  std::uint64_t readable = 0;   ///< How many of its samples were still there.
  std::uint64_t positions = 0;  ///< How many positions it takes in the stage's output.

  bool operator==(const Loss&) const = default;
};

/// A stage's own record of where it stood before its output number `position`.
struct Checkpoint {
  std::uint64_t position = 0;
  std::vector<std::uint64_t> numbers{};  ///< The members of the stage's checkpoint type, in order.
};

/// What one stage has done in one stream and pass, as far as the delivered items depend on it.
///
/// The newest counts are exact, so a resume finds those items without reading their neighbours. Older counts
/// shrink to boundaries, which grow sparser with age, as checkpoints do. Losses are never forgotten.
class CheckpointLog {
 public:
  using History = LogHistory;

  /// A log of a pass that was finished without a loss, and of which nothing else is known any more.
  static CheckpointLog forgotten();

  /// Adds what is new in `counts`. Returns false if they contradict what is recorded.
  bool add(const Counts& counts, const History& history);

  /// Whether a loss is new, or worse than the one recorded for that input. Only such a one is added.
  bool is_news(std::uint64_t input, const Loss& loss) const;
  void add(std::uint64_t input, const Loss& loss);

  /// Ignored unless it is the furthest yet.
  void add(Checkpoint checkpoint, const History& history);

  /// How many inputs the stage has passed.
  std::uint64_t passed() const { return end_.input; }

  /// Whether the stage is known to have made that output. A forgotten log knows of none.
  bool has_output(std::uint64_t output) const { return output < end_.output && end_.output != INT64_MAX; }

  /// The outputs that an input gave, if that is still known.
  std::optional<std::uint64_t> count_of(std::uint64_t input) const;

  /// The last known boundary with at most `output` outputs before it.
  Boundary boundary_before(std::uint64_t output) const;

  const Loss* loss_at(std::uint64_t input) const;
  bool has_losses() const { return !losses_.empty(); }

  /// The last checkpoint at or before `position`, or null.
  const Checkpoint* checkpoint_before(std::uint64_t position) const;

  nlohmann::json to_json() const;
  static CheckpointLog from_json(const nlohmann::json& saved);

 private:
  /// Inputs from `start` up to the next run. Their counts are unknown where a seek jumped over them.
  struct Run {
    Boundary start;
    std::optional<std::uint64_t> each;
  };
  struct Losses {
    std::uint64_t end = 0;
    Loss loss;
  };

  const Run* run_of(std::uint64_t input) const;
  void extend(Boundary end, std::optional<std::uint64_t> each);

  std::vector<Boundary> old_;
  std::deque<Run> runs_;
  Boundary end_;
  std::map<std::uint64_t, Losses> losses_;  // By their first input.
  std::vector<Checkpoint> checkpoints_;
};

}  // namespace wds::detail
