#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "format/catalog/catalog.hpp"
#include "wds/pipeline/mix.hpp"
#include "wds/pipeline/steps.hpp"

namespace wds::detail {

class Cursor;
class FoldMembers;
struct MapContext;
struct Node;
struct Scope;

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
  bool order = false;     ///< Items do not overtake each other.
  bool identity = false;  ///< An item keeps its random numbers and its padding mark.
  bool values = false;    ///< It neither looks at the items nor changes them.
  bool rows = false;      ///< A batch still holds the samples that were put into it, in their places.
  bool reads_to_end = false;
  Rereads rereads = Rereads::many;
  bool keys = false;  ///< A sample keeps its key, though its values may change.

  static Preserves everything() { return {Count::same, true, true, true, true, true, Rereads::nothing}; }

  /// What a stage preserves that takes some items, or takes them again, by their positions alone.
  static Preserves all_but_count() { return {Count::ratio, true, true, true, true, true, Rereads::nothing}; }

  /// What a function of one item preserves.
  static Preserves all_but_values() {
    return {Count::same, true, true, false, false, true, Rereads::nothing};
  }

  /// What a function of a sample's fields preserves.
  static Preserves all_but_fields() {
    Preserves preserves = all_but_values();
    preserves.keys = true;
    return preserves;
  }
};

/// The stages that change who reads what, or what is promised, each have a rule in the checker.
enum class Role {
  transform,  ///< Every other stage. Its `Preserves` says all.
  source,
  split_by_node,
  split_by_worker,
  split_evenly,
  resample,
  replicated,
  uneven_steps,
  name,
  read,
  merge,
  repeat,
  with_epoch,
  slice,
  cache,
  batch,
  unbatch,
  multiply,  ///< Each input gives `number` outputs.
  mix
};

/// The shards that a pipeline starts from. The checker decides what must be known of them.
struct Source {
  Shards shards;
  CatalogOptions options{};
  std::shared_ptr<const ShardList> list{};  ///< Set by the loader, before any stage is opened.
  bool draws = false;                       ///< Whether a YAML spec makes each pass take only some shards.
  std::string name{};                       ///< Unique in its pipeline. The checker sets it.
};

/// The samples that `held_out` or `not_held_out` keeps, where the hashes in an index tell which they are.
struct Fold {
  double share = 0;
  bool held = true;

  bool keeps(std::uint64_t key_hash) const { return Random(key_hash).chance(share) == held; }
};

/// Work on one item at a time. The optimiser joins neighbouring maps into one task.
struct Map {
  std::function<void(Item&, MapContext&)> work{};
  bool light = false;                        ///< It is not worth a trip to the pool on its own.
  bool waits = false;                        ///< It may wait for I/O, so it must not hold up the pool.
  std::vector<std::string> wanted_fields{};  ///< If any are named, it hands on no others.
};

/// One stage of a pipeline, as its file declares it. With no `open` and no `map` it only states a fact.
struct StageSpec {
  using Open = std::function<std::unique_ptr<Cursor>(const Node&, const Scope&)>;
  enum class Needs { any_input, finite_input, endless_input };

  std::string kind{};         ///< Names it in messages and states, and seeds its random numbers.
  std::string description{};  ///< With its settings. States and ranks are compared by these texts.
  std::string outline{};      ///< If `continue_from` may change its settings, the description without them.
  std::string path{};         ///< The named sources that it lies in, as in "web/". The checker sets it.
  Role role = Role::transform;
  Preserves preserves{};
  std::optional<Unit> output{};  ///< By default, the type of its input.
  Open open{};
  std::optional<Map> map{};

  Needs needs = Needs::any_input;
  bool shuffles = false;
  bool draws = false;  ///< Its items depend on random numbers that it does not take from a map's context.
  bool keeps_draws = false;  ///< For a cache: it may replay what random stages have drawn.
  bool reads_mask = false;   ///< It takes batches apart, and marks each part as its row was marked.
  bool makes_batches = false;
  bool collates = false;         ///< It is the map that follows such a stage.
  bool runs_functions = false;   ///< It may call a function of the user's.
  bool can_fail = false;         ///< It may mark single items as failed.
  bool can_reject = false;       ///< It may mark items as rejected.
  bool prefetches = false;       ///< It has a queue with a thread.
  std::string timed_as{};        ///< Its name in the statistics, if it has work worth timing.
  std::string log_kind{};        ///< The name of its log, where that is not `kind`.
  std::size_t exact_labels = 0;  ///< How many of the newest inputs a resume needs the labels of.

  // The settings that the checker's rules read.
  std::optional<std::uint64_t> number{};  ///< Its batch size, workers, passes, epoch length or last item.
  bool describes_number = false;          ///< Whether `number` is appended to the description.
  bool grows_with_streams = false;        ///< Under `streams`, `number` is a total divided by the world size.
  bool global = false;                    ///< It is a global batch, or the merge or the sorting before one.
  unsigned streams = 0;                   ///< For a merge, the total over all ranks, if that was given.
  std::optional<Fold> fold{};
  std::shared_ptr<FoldMembers> members{};  ///< For an even split: the only samples that it is to count.
  Remainder remainder = Remainder::pad;
  LastBatch last = LastBatch::keep;
  ReadOptions read{};
  std::shared_ptr<Source> source{};
  std::vector<PlanPtr> branches{};
  Mixing mixing{Mixing::Order::random, WhenExhausted::stop};
};

/// Whether a stage hands on each sample once, under its old key.
inline bool keeps_samples(const StageSpec& spec) {
  const Preserves& preserves = spec.preserves;
  return spec.role == Role::merge ||
         (preserves.count == Preserves::Count::same && (preserves.values || preserves.keys));
}

/// What a `Step` adds its stages to.
class StageList {
 public:
  explicit StageList(unsigned ranks) : world_size(ranks) {}
  void add(StageSpec spec) { specs.push_back(std::move(spec)); }

  const unsigned world_size;
  std::vector<StageSpec> specs;
};

/// The step that adds just this stage.
inline Step step_of(StageSpec spec) {
  return [spec = std::move(spec)](StageList& stages) { stages.add(spec); };
}

/// Opens a cursor of that type, whose constructor takes the node, the scope and `arguments`.
template <class StageCursor, class... Arguments>
StageSpec::Open open_with(Arguments... arguments) {
  return [... arguments = std::move(arguments)](const Node& node,
                                                const Scope& scope) -> std::unique_ptr<Cursor> {
    return std::make_unique<StageCursor>(node, scope, arguments...);
  };
}

/// Throws a `UsageError` unless `number` is positive.
void require_positive(const char* stage, std::uint64_t number);

/// The streams of one rank. The first ranks take one more than the others.
struct StreamShare {
  StreamShare(unsigned streams, unsigned rank, unsigned world_size)
      : first(rank * (streams / world_size) + std::min(rank, streams % world_size)),
        count(streams / world_size + (rank < streams % world_size ? 1 : 0)) {}

  bool contains(unsigned stream) const { return stream >= first && stream - first < count; }

  unsigned first;
  unsigned count;
};

// The checker and the optimiser add these stages on their own.
StageSpec repeat_spec(std::optional<std::uint64_t> times);
StageSpec rounds_spec(unsigned streams);
StageSpec fold_spec(std::shared_ptr<FoldMembers> members, const std::string& description);
StageSpec maps_spec();
StageSpec filter_spec(bool rejects);
StageSpec prefetch_spec();
StageSpec without_surplus_spec();

/// What `bucketed` does in each stream before a global batch: it sorts the samples of so many steps.
inline constexpr std::size_t sorted_steps = 64;
StageSpec sort_by_bucket_spec(BucketOf bucket_of, std::size_t global_size);

}  // namespace wds::detail
