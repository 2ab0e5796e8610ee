#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "pipeline/plan/program.hpp"
#include "pipeline/resume/restart.hpp"
#include "pipeline/resume/shard_identity.hpp"

/// What `continue_from` has changed in a run.
///
/// A changed stage keeps its old settings for the outputs that it had already given. So no position moves,
/// and the later stages resume as usual, with all that their buffers held.
namespace wds::detail {

/// A position that is never reached. JSON tools keep a number of this size exact.
inline constexpr std::uint64_t never = (std::uint64_t{1} << 53U) - 1;

/// The stages of a pipeline and the shards of its sources, as `continue_from` compares them.
struct Outline {
  Identities pipeline{};
  std::map<std::string, ShardIdentity> sources{};
};

/// The first output of a stage in one stream that has the new settings.
struct Point {
  std::uint64_t pass = 0;
  std::uint64_t part = 0;
  std::uint64_t position = 0;  ///< It is `never` if later stages had seen the end of that pass.

  bool operator<(const Point& other) const {
    return std::tie(pass, part, position) < std::tie(other.pass, other.part, other.position);
  }
};

struct StageChange {  // NOLINT(bugprone-exception-escape): JSON moves without throwing.
  Identity before{};
  std::map<unsigned, Point> points{};  ///< By stream. One that had given nothing has none.
};

/// Shards that were added to a source. They are read as a further part of its current pass.
struct ShardChange {
  std::vector<std::uint64_t> runs;  ///< The new list has so many old shards, then so many added, and so on.
  std::string pass_of{};            ///< As `Node::ends_pass_of`.
  std::uint64_t pass = never;       ///< The pass that they are added to, if any had begun.
};

struct Change {
  std::uint64_t epoch = 0;
  std::map<std::string, StageChange> stages{};
  std::map<std::string, ShardChange> sources{};
  std::string fixed_world_size_reason{};  ///< Why the run can no longer resume at another world size.
};

struct Changes {
  std::vector<Change> list{};  ///< The oldest comes first.
  Outline retired{};           ///< The sources that have been removed.
  /// A finite mixture has lost a source, of which each stream had given another amount.
  bool streams_are_unequal = false;
  std::optional<Restart> restart{};  ///< The latest. The list holds only the changes since.
};

/// Whether all ranks stand at the same position after any number of steps, in spite of `changes`, which may
/// be null.
bool in_lockstep(const Facts& facts, const Changes* changes);

// docs/formats.md describes their JSON.
void to_json(nlohmann::json& saved, const Outline& outline);
void from_json(const nlohmann::json& saved, Outline& outline);
void to_json(nlohmann::json& saved, const Changes& changes);
void from_json(const nlohmann::json& saved, Changes& changes);

}  // namespace wds::detail
