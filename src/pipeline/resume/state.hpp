#pragma once

#include <set>

#include "pipeline/plan/program.hpp"
#include "pipeline/resume/changes.hpp"
#include "pipeline/resume/shard_identity.hpp"
#include "wds/pipeline/loader_options.hpp"

namespace wds::detail {

/// Where a trainer stands.
struct Position {
  std::uint64_t epoch = 0;
  std::uint64_t items = 0;  ///< How many it has been handed.
  std::uint64_t gaps = 0;   ///< How many gaps lay between them.
  bool finished = false;
};

/// A round of one item from each stream, in the middle of which the world size has changed. A rank gives the
/// items of `streams` first in that round, and as padding, since they have been delivered before.
struct PartialRound {
  std::uint64_t number = 0;
  std::set<unsigned> streams{};
};

/// All that a rank must know to go on with an epoch.
struct EpochProgress {
  Position position{};
  SkipCounts skipped{};
  Logs logs{};
  Logs migrated_logs{};  ///< From a state of version 1. They serve only until the first item is delivered.
  /// False until the logs show how far every stage has come, which a resume may have to find out by reading.
  bool logs_are_complete = true;
  std::shared_ptr<const Changes> changes{};
  PartialRound partial_round{};
  /// Whether an empty batch takes a row from its neighbour, and single samples lose their surplus padding. It
  /// decides what a position counts, so a resumed run goes on as it was saved.
  bool rows_move = false;
};

/// What a state must have in common with the loader that resumes from it.
struct JobIdentity {
  std::string seed;
  ShardIdentity shards;
  std::string pipeline;
  std::string fixed_world_size_reason;
  bool skips = false;
  std::uint64_t rank = 0;
  std::uint64_t world_size = 1;
  Outline outline{};
};

struct State {
  JobIdentity job;
  EpochProgress progress;
};

nlohmann::json state_to_json(const JobIdentity& job, const EpochProgress& progress);

/// Reads a state of any version, or an array of them. Logs that `program` has no stage for are left out.
std::vector<State> states_from_json(const nlohmann::json& saved, const Program& program);

/// Throws the `UsageError` for a state that does not fit.
[[noreturn]] void refuse_state(const std::string& cause);

/// Refuses another world size where the order depends on it. This check comes first, since the batch size and
/// the split often differ along with the world size.
void require_movable(const JobIdentity& saved, const JobIdentity& own, const Facts& facts);

/// Whether a stage's logs are the same on all ranks at any world size, so that one state tells them.
bool is_alike_on_all_ranks(const Node& node, const JobIdentity& saved, const Program& program);

/// Keeps one state for each rank, where several processes have loaded as that rank.
void remove_replicas(std::vector<State>& states);

/// Checks states against the job that is to resume from them, and returns where its rank goes on.
EpochProgress progress_from(std::vector<State> states, const JobIdentity& job, const Program& program,
                            const ShardLists& lists);

}  // namespace wds::detail
