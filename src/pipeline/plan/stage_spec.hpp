#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "format/catalog.hpp"
#include "wds/pipeline/mix.hpp"
#include "wds/pipeline/steps.hpp"

namespace wds::detail {

class Cursor;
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

  static Preserves everything() { return {Count::same, true, true, true, true, true, Rereads::nothing}; }

  /// What a stage preserves that takes some items, or takes them again, by their positions alone.
  static Preserves all_but_count() { return {Count::ratio, true, true, true, true, true, Rereads::nothing}; }

  /// What a function of one item preserves.
  static Preserves all_but_values() {
    return {Count::same, true, true, false, false, true, Rereads::nothing};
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
  read,
  merge,
  repeat,
  with_epoch,
  slice,
  cache,
  batch,
  unbatch,
  mix
};

/// The shards that a pipeline starts from. The checker decides what must be known of them.
struct Source {
  Shards shards;
  CatalogOptions options{};
  std::shared_ptr<const ShardList> list{};  ///< Set by the loader, before any stage is opened.
  bool draws = false;                       ///< Whether a YAML spec makes each pass take only some shards.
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
  Role role = Role::transform;
  Preserves preserves{};
  std::optional<Unit> output{};  ///< By default, the type of its input.
  Open open{};
  std::optional<Map> map{};

  Needs needs = Needs::any_input;
  bool shuffles = false;
  bool makes_batches = false;
  bool can_fail = false;         ///< It may mark single items as failed.
  bool can_reject = false;       ///< It may mark items as rejected.
  bool prefetches = false;       ///< It has a queue with a thread.
  std::string timed_as{};        ///< Its name in the statistics, if it has work worth timing.
  std::string log_kind{};        ///< The name of its log, where that is not `kind`.
  std::size_t exact_labels = 0;  ///< How many of the newest inputs a resume needs the labels of.

  // The settings that the checker's rules read.
  std::optional<std::uint64_t> number{};  ///< Its batch size, workers, passes, epoch length or last item.
  bool describes_number = false;          ///< Whether `number` is appended to the description.
  bool over_all_ranks = false;            ///< Whether `number` counts streams rather than workers.
  Remainder remainder = Remainder::pad;
  LastBatch last = LastBatch::keep;
  ReadOptions read{};
  std::shared_ptr<Source> source{};
  std::vector<PlanPtr> branches{};
  Mixing mixing{Mixing::Order::random, WhenExhausted::stop};
};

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

// The checker and the optimiser add these stages on their own.
StageSpec repeat_spec(std::optional<std::uint64_t> times);
StageSpec maps_spec();
StageSpec filter_spec(bool rejects);
StageSpec prefetch_spec();

}  // namespace wds::detail
