#pragma once

#include <map>

#include "pipeline/plan/stage_spec.hpp"

namespace wds::detail {

/// Who reads what.
struct Partition {
  enum class Ranks {
    same,        ///< All ranks see the same items, which nobody has asked for.
    replicated,  ///< They see the same items on purpose.
    split,
    partly_split  ///< A branch of a mixture has no split.
  };
  enum class Workers { same, split, merged };
  enum class Method { other, even, resampled };

  Ranks ranks = Ranks::same;
  Workers workers = Workers::same;
  Method method = Method::other;
  unsigned streams = 0;  ///< The total that `streams` gave, if any.
  bool global = false;   ///< Whether the ranks take whole streams for a global batch.

  bool by_rank() const { return ranks == Ranks::split; }
  bool by_worker() const { return workers != Workers::same; }
  bool merged() const { return workers == Workers::merged; }
};

/// How the numbers of items compare between ranks.
enum class Steps {
  unpromised,
  equal,
  nearly_equal,  ///< Streams differ by one item at most.
  broken,        ///< They were equal until some stage made them depend on the data.
  endless
};

/// What is known of the samples in batches. Each level implies those before it.
enum class Rows {
  unknown,
  in_place,     ///< A batch holds the samples that were put into it.
  equal_total,  ///< All ranks have as many.
  equal_sizes,  ///< The n-th batch has the same size on all ranks.
  full          ///< All batches have the same size.
};

/// What is known, before anything is read, about the items that leave a stage. Only the checker writes it.
struct Facts {
  Unit unit = Unit::shard;
  bool batched = false;
  Rows rows = Rows::unknown;
  std::vector<std::shared_ptr<Source>> sources;
  Partition partition;
  bool shuffled = false;
  bool repeated = false;
  std::string order_drawn_by;   ///< The last stage that has drawn the items' order at random.
  std::string values_drawn_by;  ///< The last one that is known to have drawn the items themselves.
  std::string cached_order_of;  ///< A stage whose order a cache replays, with no shuffle since.
  std::string lacks_rule;       ///< A mixture that was given no rule, with no `with_epoch` since.

  Steps steps = Steps::unpromised;
  std::string steps_broken_by;
  bool uneven_steps_accepted = false;
  bool pads_gaps = false;  ///< A skipped item keeps its position, which is filled with padding.

  std::string fixed_world_size_reason;   ///< Why a state cannot resume at another world size, or empty.
  std::uint64_t epoch_before_merge = 0;  ///< What a `with_epoch` divides among the workers.
  bool one_item_per_stream = false;      ///< Each round of a rank's items takes one from each of its streams.

  bool endless() const { return steps == Steps::endless; }
  /// Whether all ranks stand at the same position after any number of steps.
  bool in_lockstep() const { return steps == Steps::equal || endless(); }
};

struct CheckedStage {
  StageSpec spec;
  Facts facts;
  std::vector<std::vector<CheckedStage>> branches{};
};

struct CheckedPlan {
  std::vector<CheckedStage> stages;
  std::string description{};
  /// For the pipeline and each named source, by its path: its stages, without what `continue_from` may
  /// change.
  std::map<std::string, std::string> outlines{};
  std::vector<std::string> warnings{};
};

/// Derives the facts after each stage, and refuses a pipeline that would hang, lose data or duplicate it.
CheckedPlan check(const PlanPtr& plan, unsigned world_size);

/// What to write instead of a pipeline that cannot resume at another world size.
std::string advice_on_fixed_world_size(const Facts& facts);

/// The facts after `stage`, given those before it. It refuses a stage that cannot follow them.
Facts facts_after(const StageSpec& stage, Facts facts, unsigned world_size);

/// Throws the error for a cache that would replay what that stage has drawn.
[[noreturn]] void refuse_cached_draws(const std::string& stage);

/// The facts after mixing branches that end in `inputs`.
Facts facts_of_mixture(const std::vector<Facts>& inputs, const Mixing& mixing);

}  // namespace wds::detail
