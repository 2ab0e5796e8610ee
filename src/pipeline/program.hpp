#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "format/catalog.hpp"
#include "pipeline/flow.hpp"
#include "pipeline/stream.hpp"
#include "wds/pipeline/loader_options.hpp"
#include "wds/pipeline/steps.hpp"

namespace wds::detail {

/// The shards of one source. Later stages raise what must be known of them; the loader then resolves them
/// once.
struct Catalog {
  Shards shards;
  CatalogOptions options{};
  std::shared_ptr<const ShardList> list{};
  bool draws = false;  ///< Each pass takes only some of the list.
};

/// Turns a plan into nodes for one world size, checking each stage against what comes before it.
class Program {
 public:
  Program(const LoaderOptions& options, unsigned world_size) : options_(options), world_size_(world_size) {}

  /// Runs a plan's steps and checks the whole.
  void compile(const PlanPtr& plan);

  /// Runs the steps of a plan that is one input of the next node, and returns its last node.
  std::shared_ptr<const Node> branch(const PlanPtr& plan);

  /// The facts at the end so far. A step changes them, and then adds its node.
  Flow flow;

  /// Adds a node after the last one. `kind` names the stage, and numbers its random stream.
  Node& add(const std::string& kind, Node::Open open);

  template <class Stage, class... Arguments>
  Node& add(const std::string& kind, Arguments... arguments) {
    return add(kind, Node::Open([=](const Node& node, const Scope& scope) -> std::unique_ptr<Cursor> {
                 return std::make_unique<Stage>(node, scope, arguments...);
               }));
  }

  /// Starts a source with these shards.
  std::shared_ptr<Catalog> add_catalog(Catalog catalog);

  /// Removes the last node, and puts the facts back to those before it.
  void pop();

  /// Says that the last node may mark items as dropped; they are removed before the next one that is no map.
  void may_drop(Dropping dropping) { dropping_ = std::max(dropping_, dropping); }

  /// The same for items that fail, which leave holes instead where slots are kept.
  void may_fail();

  /// Adds the stage that removes dropped items, if one is due.
  void settle();

  /// Adds the stage that fills holes, if there may be any.
  void fill_holes();

  /// Adds to the text by which states and ranks are compared. A number for each rank is given apart, since
  /// under `streams` it is the total that must match.
  void describe(std::string text, std::optional<std::uint64_t> per_rank = {});
  std::string description() const;

  /// How many stages of this kind came before, which tells their random streams apart.
  std::uint64_t ordinal(const std::string& kind) { return ordinals_[kind]++; }

  const std::shared_ptr<Node>& last() const { return last_; }
  const std::vector<std::shared_ptr<Node>>& nodes() const { return nodes_; }
  unsigned world_size() const { return world_size_; }
  bool skips() const { return options_.on_error == OnError::skip || options_.error_handler; }

  std::vector<std::shared_ptr<Catalog>> catalogs;
  bool epochs_continue = false;  ///< Some stage goes on where the epoch before it stopped.

 private:
  void run_steps(const PlanPtr& plan);

  const LoaderOptions& options_;
  unsigned world_size_;
  std::shared_ptr<Node> last_;
  std::vector<std::shared_ptr<Node>> nodes_;
  Dropping dropping_ = Dropping::no;
  std::map<std::string, std::uint64_t> ordinals_;
  std::vector<std::pair<std::string, std::optional<std::uint64_t>>> described_;
};

/// Throws a `UsageError` unless `number` is positive.
void require_positive(const char* stage, std::uint64_t number);

// Stages that the program adds on its own.
void add_drop(Program& program, Dropping dropping);
void add_fill(Program& program);
void add_endless_passes(Program& program);
void add_prefetch(Program& program);

}  // namespace wds::detail
