#pragma once

#include <atomic>
#include <deque>

#include "pipeline/plan/check.hpp"
#include "pipeline/resume/logs.hpp"
#include "wds/pipeline/rank.hpp"

namespace wds::detail {

/// What all instances of a stage have done.
struct StageStats {
  std::atomic<std::uint64_t> items = 0;
  std::atomic<std::int64_t> nanoseconds = 0;
};

/// The same for a stage's queues.
struct QueueStats {
  std::atomic<std::uint64_t> looks = 0;
  std::atomic<std::uint64_t> percent_ready = 0;  ///< Summed over the looks.
  std::atomic<std::int64_t> starved_nanoseconds = 0;
  std::atomic<std::int64_t> blocked_nanoseconds = 0;
};

/// One of the maps that a node runs as one task.
struct FusedMap {
  StageSpec spec;
  Unit input = Unit::other;
  std::uint64_t salt = 0;
  std::unique_ptr<StageStats> stats = std::make_unique<StageStats>();
};

/// How batches are taken apart again.
enum class Parting {
  none,       ///< They reach the trainer.
  with_mask,  ///< Each part is marked as its row was, so padding can stay in them.
  unmarked    ///< By a function that may not know which rows are padding.
};

/// One stage of an optimised pipeline, from which any number of cursors are opened.
struct Node {
  StageSpec spec;
  Facts facts;  ///< Of its output.
  std::vector<Node*> inputs;
  std::uint64_t salt = 0;  ///< Tells its random numbers from those of the other stages.
  std::vector<FusedMap> maps;
  LogSpec counts;    ///< The log of how many outputs each input gave.
  LogSpec labels;    ///< The log of what it measured of each input.
  LogSpec progress;  ///< The log of how far it has come, if `continue_from` may change it.
  LogSpec parts;     ///< The log of the parts of a pass, if it ends one.
  std::shared_ptr<FoldMembers> members;  ///< For a filter that rejects only what lies outside some folds.
  /// If its input is one pass: the name of the repeat that follows, or an empty name for the last node.
  std::optional<std::string> ends_pass_of;
  bool number_is_shared_out = false;  ///< Its number is a total over all ranks, divided by the world size.

  // What the optimiser has learnt from the stages that follow.
  std::vector<std::string> wanted_fields;  ///< If any are named, the others need not be read.
  std::size_t batch_size = 0;              ///< Of the batches that its items go into in this order, or 0.
  bool reread_later = false;               ///< A resume fetches items that it gave some time before.
  bool read_to_end = true;                 ///< No later stage stops while it still has items.
  Parting parting = Parting::none;         ///< For a stage that makes batches.
  bool draws_are_cached = false;           ///< A later cache would replay its random numbers, and may not.
  bool runs_functions = false;             ///< It or an earlier stage may call a function of the user's.
  bool is_only_mapped = true;              ///< The later stages only hand on its items, one by one.

  mutable StageStats stats;
  mutable QueueStats queue_stats;

  const Facts& input_facts() const { return inputs.empty() ? facts : inputs[0]->facts; }
  const std::string& name() const { return counts.name; }
};

/// A checked pipeline, ready to be opened.
struct Program {
  std::deque<Node> nodes{};  ///< Each comes after its inputs.
  std::string description{};
  std::map<std::string, std::string> outlines{};  ///< As in `CheckedPlan`.
  /// For the logs of sources that have been removed. A state keeps those, in case the sources come back.
  mutable std::map<std::string, LogSpec> retired_logs{};
  bool epochs_continue = false;  ///< Some stage goes on where the epoch before it stopped.

  std::size_t batch_queues = 0;  ///< How many queues of each kind a rank runs.
  std::size_t other_queues = 0;

  const Node& last() const { return nodes.back(); }
  const Facts& facts() const { return last().facts; }
};

/// The number that a repeat gives to one of its passes. No two epochs share one.
inline std::uint64_t number_of_pass(const Node& repeat, std::uint64_t epoch, std::uint64_t index) {
  return (repeat.spec.number ? epoch * *repeat.spec.number : epoch << 32U) + index;
}

/// How many items a rank puts into each batch, where `batch` has the size `size`.
std::size_t own_batch_size(const Node& batch, std::uint64_t size, unsigned rank, unsigned world_size);

/// Fuses maps, adds the filters and the last queue, and tells each stage what the later ones need of it.
Program optimise(CheckedPlan plan, const RankInfo& rank);

}  // namespace wds::detail
