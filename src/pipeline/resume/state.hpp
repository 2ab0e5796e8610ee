#pragma once

#include <set>

#include "pipeline/plan/program.hpp"
#include "pipeline/resume/changes.hpp"
#include "pipeline/resume/logs.hpp"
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

/// All that a rank must know to go on with an epoch.
struct EpochProgress {
  Position position{};
  SkipCounts skipped{};
  Logs logs{};
  /// False until the logs show how far every stage has come, which a resume may have to find out by reading.
  bool logs_are_complete = true;
  std::shared_ptr<const Changes> changes{};
  std::set<std::uint64_t>
      repeated{};  ///< Later positions whose items were given before, and come as padding.
  /// Whether an empty batch takes a row from its neighbour, and single samples lose their surplus padding. It
  /// decides what a position counts, so a resumed run goes on as it was saved.
  bool rows_move = false;
  /// The epoch of the latest change. It outlasts `changes`, so that `peek` knows which epochs ran otherwise.
  std::optional<std::uint64_t> changed_in{};

  const Restart* restart() const { return changes && changes->restart ? &*changes->restart : nullptr; }
  /// The steps of this epoch that came before the stages started from position 0.
  std::uint64_t steps_before_restart() const {
    return restart() != nullptr && restart()->epoch == position.epoch ? restart()->steps : 0;
  }
  /// The position in the last stage.
  std::uint64_t next_item() const { return position.items + position.gaps - steps_before_restart(); }
};

/// What a state must have in common with the loader that resumes from it.
struct JobIdentity {
  std::string seed;
  ShardIdentity shards;
  std::string fixed_world_size_reason;  ///< As in `Facts` or in a `Change`.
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

/// A state or an array of them, as an array of the newest version.
nlohmann::json newest_states(const nlohmann::json& saved);

/// Reads such an array, and keeps one state for each rank, where several processes have loaded as that rank.
/// Logs that `program` has no stage for are left out.
std::vector<State> states_from_json(const nlohmann::json& states, const Program& program);

/// Throws the `UsageError` for a state that does not fit.
[[noreturn]] void refuse_state(const std::string& cause);

}  // namespace wds::detail
