#pragma once

#include <algorithm>
#include <atomic>
#include <deque>
#include <map>

#include "pipeline/plan/log_spec.hpp"
#include "pipeline/plan/stage.hpp"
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
  StagePtr stage;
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

/// What the later stages need of a node. It is worked out backwards, as `Facts` are forwards.
struct Demand {
  RankInfo rank{};
  std::vector<std::string> wanted_fields{};  ///< If any are named, the others need not be read.
  std::size_t batch_size = 0;                ///< Of the batches that its items go into in this order, or 0.
  std::vector<Parting> partings{};  ///< Of the later stages that take batches apart. The nearest is the last.
  Preserves::Rereads rereads = Preserves::Rereads::nothing;
  bool rereads_old_passes = false;
  bool read_to_end = true;                 ///< No later stage stops while it still has items.
  bool only_mapped = true;                 ///< The later stages only hand on its items, one by one.
  bool once_per_epoch = true;              ///< Each epoch opens it once, and no mixture stands behind it.
  bool is_repeated = false;                ///< A later stage opens it for each pass.
  bool draws_are_cached = false;           ///< A later cache would replay its random numbers, and may not.
  unsigned workers = 1;                    ///< How many copies of it the rank runs.
  unsigned all_streams = 1;                ///< How many the whole job runs.
  bool inside_streams = false;             ///< It comes before the merge of a global batch.
  const Node* reader = nullptr;            ///< The next stage that reads shards.
  const Node* takes_new_shards = nullptr;  ///< The stage that decides when added shards are read, if any.

  /// Whether a resume fetches items that the node gave some time before.
  bool rereads_many() const { return rereads == Preserves::Rereads::many; }
  Parting parting() const { return partings.empty() ? Parting::none : partings.back(); }
};

/// One stage of an optimised pipeline, from which any number of cursors are opened.
struct Node {  // NOLINT(bugprone-exception-escape): JSON moves without throwing.
  StagePtr stage;
  std::string path;  ///< The named sources that it lies in, as in "web/".
  Identity identity;
  Facts facts;  ///< Of its output.
  Demand demand;
  std::vector<Node*> inputs;
  std::uint64_t salt = 0;  ///< Tells its random numbers from those of the other stages.
  std::vector<FusedMap> maps;
  bool fills_device = false;  ///< Its items take a device's memory.

  // What `Stage::configure` may set.
  std::string log_kind;          ///< The name of its logs, by default its kind.
  std::size_t exact_labels = 0;  ///< How many of the newest inputs a resume needs the labels of.
  std::size_t window = 0;        ///< How many inputs it takes before it gives anything, and may hold.
  std::string timed_as;          ///< Its name in the statistics, if it has work worth timing.
  bool prefetches = false;       ///< It has a queue with a thread.
  bool runs_functions = false;   ///< It or an earlier stage may call a function of the user's.

  LogSpec counts;    ///< The log of how many outputs each input gave.
  LogSpec labels;    ///< The log of what it measured of each input.
  LogSpec progress;  ///< The log of how far it has come, if `continue_from` may change it.
  LogSpec parts;     ///< The log of the parts of a pass, if it ends one.
  /// If its output is one pass: the name of the repeat that follows, or an empty name for the last node.
  std::optional<std::string> ends_pass_of;

  mutable StageStats stats;
  mutable QueueStats queue_stats;

  const Facts& input_facts() const { return inputs.empty() ? facts : inputs[0]->facts; }
  const std::string& name() const { return counts.name; }
  bool is_repeat() const { return facts.repeats > input_facts().repeats && inputs.size() == 1; }
};

/// The identities of the stages of a pipeline, and of each named source in it, by their paths.
using Identities = std::map<std::string, std::vector<Identity>>;

/// A checked pipeline, ready to be opened.
struct Program {
  std::deque<Node> nodes{};  ///< Each comes after its inputs.
  Identities identities{};
  /// The node of each of those identities, or null for a map or a remark.
  std::map<std::string, std::vector<const Node*>> nodes_of_identities{};
  /// For the logs of sources that have been removed. A state keeps those, in case the sources come back.
  mutable std::map<std::string, LogSpec> retired_logs{};

  const Node& last() const { return nodes.back(); }
  const Facts& facts() const { return last().facts; }
};

/// Whether, with counts, any item can be reached without reading those before it.
inline bool seeks_by_arithmetic(const Program& program, bool skips_errors) {
  return program.facts().seeks_by_arithmetic && std::ranges::all_of(program.nodes, [&](const Node& node) {
           return !skips_errors || node.facts.unit == Unit::shard || node.facts.pads_gaps;
         });
}

/// One of `parts` runs of `total` things, such as a rank's streams. The first runs have one more than the
/// rest.
struct Share {
  Share(std::uint64_t total, std::uint64_t part, std::uint64_t parts)
      : first(part * (total / parts) + std::min(part, total % parts)),
        count(total / parts + (part < total % parts ? 1 : 0)) {}

  bool contains(std::uint64_t number) const { return number >= first && number - first < count; }

  std::uint64_t first;
  std::uint64_t count;
};

}  // namespace wds::detail
