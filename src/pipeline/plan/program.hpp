#pragma once

#include <atomic>
#include <deque>

#include "pipeline/plan/check.hpp"
#include "pipeline/resume/logs.hpp"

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

/// One stage of an optimised pipeline, from which any number of cursors are opened.
struct Node {
  StageSpec spec;
  Facts facts;  ///< Of its output.
  std::vector<Node*> inputs;
  std::uint64_t salt = 0;  ///< Tells its random numbers from those of the other stages.
  std::vector<FusedMap> maps;
  LogSpec counts;  ///< The log of how many outputs each input gave.
  LogSpec labels;  ///< The log of what it measured of each input.

  // What the optimiser has learnt from the stages that follow.
  std::vector<std::string> wanted_fields;  ///< If any are named, the others need not be read.
  std::size_t batch_size = 0;              ///< Of the batches that its items go into in this order, or 0.
  bool reread_later = false;               ///< A resume fetches items that it gave some time before.
  bool read_to_end = true;                 ///< No later stage stops while it still has items.

  mutable StageStats stats;
  mutable QueueStats queue_stats;

  const Facts& input_facts() const { return inputs.empty() ? facts : inputs[0]->facts; }
};

/// A checked pipeline, ready to be opened.
struct Program {
  std::deque<Node> nodes;  ///< Each comes after its inputs.
  std::string description;
  bool epochs_continue = false;  ///< Some stage goes on where the epoch before it stopped.

  const Node& last() const { return nodes.back(); }
  const Facts& facts() const { return last().facts; }
};

/// Fuses maps, adds the filters and the last queue, and tells each stage what the later ones need of it.
Program optimise(CheckedPlan plan);

}  // namespace wds::detail
