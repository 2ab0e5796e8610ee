#pragma once

#include "pipeline/resume/state.hpp"

namespace wds::detail {

/// How a job differs from the one that saved some states. Each stage that differs says what follows from
/// that.
class Continuation {
 public:
  /// Throws for a difference that `continue_from` cannot accept.
  Continuation(const std::vector<State>& saved_states, const JobIdentity& job, const Program& own_program,
               const ShardLists& lists);

  /// Turns one of the states into a state of the job itself.
  void apply(State& state) const;

  /// Lets a stage keep the settings `before` for the outputs that it has given.
  void keep_old_outputs(const Node& node, const Identity& before);

  /// Where each stream of a state has come to in a stage that keeps a progress log.
  static std::map<unsigned, Point> points_of(const Node& node, const State& state);

  /// Whether a stage's settings or a source's shards differ.
  bool has_change() const { return !change.stages.empty() || !change.sources.empty(); }

  /// Whether all ranks had seen the end of the epoch.
  bool epoch_had_ended() const;

  const std::vector<State>& states;
  const Program& program;

  // What the stages say.
  std::vector<std::string> sentences;   ///< One for each difference.
  Change change;                        ///< Without the points, which differ between the states.
  bool lengthens_epoch = false;         ///< An epoch that had ended has more items now.
  bool leaves_streams_unequal = false;  ///< As in `Changes`.
  bool divides_anew = false;            ///< The run must restart, since its streams are other ones.

 private:
  void compare_stages(const Identities& saved);
  void compare_shards(const Source& source, const ShardIdentity& saved, const ShardList& shards);
  void add_shards(const Source& source, const std::vector<std::uint64_t>& runs);
  void fix_world_size_for_added_shards();

  const JobIdentity& job_;
  std::vector<const Node*> changed_;
  Outline retired_;
};

/// The outline of a pipeline whose sources have those shards.
Outline outline_of(const Program& program, const ShardLists& lists);

/// Says how two pipelines differ, or nothing if they do not. A setting that the saved one lacks is newer than
/// the state, and does not count.
std::string difference_between(const Identities& saved, const Identities& own);

}  // namespace wds::detail
