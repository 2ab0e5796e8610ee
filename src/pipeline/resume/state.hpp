#pragma once

#include "pipeline/plan/program.hpp"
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
  Logs migrated_logs{};  ///< From a state of version 1. They serve only until the first item is delivered.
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
};

struct State {
  JobIdentity job;
  EpochProgress progress;
};

nlohmann::json state_to_json(const JobIdentity& job, const EpochProgress& progress);

/// Reads a state of any version, or an array of them. Logs that `program` has no stage for are left out.
std::vector<State> states_from_json(const nlohmann::json& saved, const Program& program);

/// Checks states against the job that is to resume from them, and returns where its rank goes on.
EpochProgress progress_from(std::vector<State> states, const JobIdentity& job, const Program& program);

}  // namespace wds::detail
