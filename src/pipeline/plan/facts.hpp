#pragma once

#include <memory>
#include <string>
#include <vector>

#include "format/catalog/catalog.hpp"
#include "format/folds.hpp"
#include "wds/pipeline/stage.hpp"

namespace wds::detail {

/// What a stage promises about its items. Whatever it does not declare is lost, so a stage that forgets
/// something costs a refusal or a slow resume, never wrong data.
struct Preserves {
  enum class Count {
    unknown,  ///< The number of outputs depends on the data.
    ratio,    ///< It follows from the number of inputs.
    same
  };
  /// Which of the inputs that it has already taken it must read again when it resumes.
  enum class Rereads { many, last_item, nothing };

  Count count = Count::unknown;
  bool order = false;   ///< Items do not overtake each other.
  bool seeds = false;   ///< An item keeps its random numbers and its padding mark.
  bool values = false;  ///< It neither looks at the items nor changes them.
  bool keys = false;    ///< A sample keeps its key, though its values may change.
  bool rows = false;    ///< A batch still holds the samples that were put into it, in their places.
  bool reads_to_end = false;
  Rereads rereads = Rereads::many;

  /// What a stage preserves that hands on items as they are and in their order.
  static Preserves handing_on(Count count) {
    return {.count = count,
            .order = true,
            .seeds = true,
            .values = true,
            .rows = true,
            .reads_to_end = true,
            .rereads = Rereads::nothing};
  }
};

/// The shards that a pipeline starts from. The stages that follow say what must be known of them.
struct Source {
  Shards shards;
  CatalogOptions options{};
  bool is_resampled = false;
  std::shared_ptr<Folds> folds{};           ///< If set, the even split takes only their samples.
  std::string name{};                       ///< Unique in its pipeline. The optimiser sets it.
  std::shared_ptr<const ShardList> list{};  ///< Set by the loader, before any stage is opened.
  bool draws = false;                       ///< Whether a YAML spec makes each pass take only some shards.
};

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
  Remainder remainder = Remainder::keep;  ///< Of the even split.
  unsigned streams = 0;                   ///< The total that `streams` gave, if any.
  bool global = false;                    ///< Whether the ranks take whole streams for a global batch.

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

/// How the items relate to the samples in the shards, or to those of `Facts::folds`.
enum class Origin {
  unknown,
  each_sample,  ///< There is one item for each sample.
  each_key      ///< It also has the key that the index knows.
};

/// What is known, before anything is read, about the items that leave a stage.
struct Facts {
  Unit unit = Unit::shard;
  bool batched = false;
  Rows rows = Rows::unknown;
  Origin origin = Origin::unknown;
  std::shared_ptr<Folds> folds;  ///< Those that later stages have filtered by.
  bool can_split_folds = false;  ///< The reader takes the pieces of an even split as they were cut.
  bool has_failures = false;     ///< This very stage may have marked single items as failed.
  std::vector<std::shared_ptr<Source>> sources;
  std::string name;  ///< As given to `named`.
  Partition partition;

  bool shuffled = false;
  std::string order_drawn_by;     ///< The last stage that has drawn the items' order at random.
  std::string values_drawn_by;    ///< The last one that is known to have drawn the items themselves.
  std::string cached_order_of;    ///< A stage whose order a cache replays, with no shuffle since.
  std::string lacks_rule;         ///< A mixture that was given no rule, with no `with_epoch` since.
  std::string warning_on_repeat;  ///< What goes wrong if these items are repeated to fill an epoch.

  Steps steps = Steps::unpromised;
  std::string steps_broken_by;
  bool uneven_steps_accepted = false;
  bool pads_gaps = false;               ///< A skipped item keeps its position, which is filled with padding.
  std::string fixed_world_size_reason;  ///< Why a global batch cannot resume at another world size.

  unsigned repeats = 0;                ///< How many repeats they have passed since the last `with_epoch`.
  unsigned epoch_lengths = 0;          ///< How many `with_epoch`s they have passed.
  std::uint64_t epoch_items_each = 0;  ///< How many items of that `with_epoch` make one of these, if known.
  bool epochs_continue = false;        ///< Some stage goes on where the epoch before it stopped.
  bool is_whole_pass = true;           ///< They are one pass through all the shards, so more can follow.
  bool needs_all_shards = false;       ///< Several runs over some shards each would give other items.
  bool seeks_by_arithmetic = true;     ///< With counts, any item can be reached without reading others.

  bool endless() const { return steps == Steps::endless; }
  /// Whether all ranks stand at the same position after any number of steps.
  bool in_lockstep() const { return steps == Steps::equal || endless(); }
  /// Whether each step holds the same samples at every world size.
  bool has_fixed_steps() const { return partition.global && fixed_world_size_reason.empty(); }

  /// Forgets what a stage of that name does not preserve.
  void keep_only(const Preserves& preserves, const std::string& stage);

  // What several stages have in common.

  /// Throws unless the items have an end.
  void require_end(const std::string& stage) const;
  /// The stage makes the number of items depend on the data.
  void lose_count(const std::string& stage);
  /// The stage puts the items into a random order.
  void shuffle(const std::string& stage);
  /// The stage makes new items of that unit.
  void become(Unit new_unit, bool one_for_one = false);
  /// The stage takes some items by their positions.
  void take_part();
  /// The stage ends after a fixed number of items.
  void end_after_a_count(const std::string& stage);
  /// The stage gives each stream an equal share of the samples.
  void split_evenly(Remainder remainder, const std::string& stage);
};

/// Throws the error for a cache that would replay what that stage has drawn.
[[noreturn]] void refuse_cached_draws(const std::string& stage);

}  // namespace wds::detail
