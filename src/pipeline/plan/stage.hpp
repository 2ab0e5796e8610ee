#pragma once

#include <nlohmann/json.hpp>
#include <set>
#include <span>

#include "pipeline/plan/facts.hpp"
#include "wds/pipeline/loader_options.hpp"
#include "wds/pipeline/steps.hpp"

namespace wds::detail {

class Chain;
class Continuation;
class Cursor;
class Stage;
struct Demand;
struct Map;
struct Node;
struct Scope;

using StagePtr = std::shared_ptr<const Stage>;

/// What tells a stage from others in a state: an object with its name under "stage", and with its settings.
using Identity = nlohmann::json;

/// An identity as messages show it, such as "shuffle(100)". Nothing is compared by this text.
std::string describe(const Identity& identity);

/// One stage of a pipeline, with its settings and all of its rules. The checker, the optimiser and the
/// resumer only ask these questions, and know no stage by name. A plain stage answers `identity` and `open`.
class Stage : public std::enable_shared_from_this<Stage> {
 public:
  Stage(std::string own_kind, const Preserves& own_preserves)
      : kind(std::move(own_kind)), preserves(own_preserves) {}
  virtual ~Stage() = default;

  std::string kind;  ///< Seeds its random numbers and names its logs, so it must never change.
  Preserves preserves;

  /// Every setting that decides which items come, or null if states need not know of the stage.
  virtual Identity identity(const Facts& /*own*/) const { return {{"stage", kind}}; }

  /// Opens it for one stream and pass.
  virtual std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const = 0;

  // Planning.

  /// Adds itself to a chain, after the earlier stages. It may move or add stages on the way.
  virtual void add_to(Chain& chain, std::span<const StagePtr> earlier) const;

  /// Completes the facts after it, which already lack what it does not preserve. Throws if it cannot follow
  /// `before`.
  virtual void derive(const Facts& /*before*/, Facts& /*facts*/) const {}

  /// Tells its new node how it is run and logged.
  virtual void configure(Node& /*node*/) const {}

  /// Completes what it needs of its input.
  virtual void demand(const Node& /*node*/, Demand& /*demand*/) const {}

  /// Its work, if that takes one item at a time. Then it is fused with its neighbours, and never opened.
  virtual const Map* map() const { return nullptr; }

  /// Whether it only states a fact, and is never opened.
  virtual bool is_remark() const { return false; }

  // Changing a run.

  /// The settings in its identity that `continue_from` may change.
  virtual std::set<std::string> changeable() const { return {}; }

  /// Says how those differ from the saved ones, and throws if the run cannot go on like that.
  virtual void accept_change(const Identity& /*saved*/, const Node& /*node*/, Continuation& /*run*/) const {}

  /// For a stage that has set `Demand::takes_new_shards`: the pass that added shards join, or nothing if it
  /// takes them at once.
  virtual std::optional<std::uint64_t> accept_shards(const Node& /*node*/, Continuation& /*run*/) const {
    return std::nullopt;
  }

  /// Adds what its branches have given, by the logs in `scope.saved`.
  virtual void report(const Node& /*node*/, const Scope& /*scope*/,
                      std::vector<SourceReport>& /*reports*/) const {}

  /// Its name in messages.
  std::string name(const Facts& facts) const;
};

/// What a `Step` adds its stages to.
struct StageList {
  unsigned world_size = 1;
  std::vector<StagePtr> stages{};

  template <std::derived_from<Stage> Own>
  void add(Own stage) {
    stages.push_back(std::make_shared<const Own>(std::move(stage)));
  }
};

/// The step that adds just this stage.
template <std::derived_from<Stage> Own>
Step step_of(Own stage) {
  return
      [own = std::make_shared<const Own>(std::move(stage))](StageList& list) { list.stages.push_back(own); };
}

/// An optional setting, as an identity holds it.
template <class T>
nlohmann::json or_null(const std::optional<T>& setting) {
  return setting ? nlohmann::json(*setting) : nlohmann::json();
}

/// Throws a `UsageError` unless `number` is positive.
void require_positive(const char* stage, std::uint64_t number);

}  // namespace wds::detail
