#pragma once

#include "pipeline/resume/state.hpp"

namespace wds::detail {

/// The outline of a pipeline whose sources have those shards.
Outline outline_of(const Program& program, const ShardLists& lists, unsigned world_size);

/// How a job differs from the one that saved a state.
struct Differences {
  std::string obstacle;                ///< A difference that `continue_from` cannot accept, if there is one.
  std::vector<std::string> sentences;  ///< One for each of the others.
  std::vector<const Node*> stages;     ///< Those whose settings differ.
  std::map<std::string, std::vector<std::uint64_t>> added_shards;  ///< By source, as `ShardChange::runs`.
};

/// `saved` must include the sources that earlier changes have removed.
Differences differences_from(const Outline& saved, const JobIdentity& job, const Program& program,
                             const ShardLists& lists);

/// The saved job's outline, with the sources that earlier changes have removed.
Outline outline_with_retired(const std::vector<State>& states);

/// Says which stages two descriptions of pipelines differ in.
std::string difference_between(const std::string& saved, const std::string& own);

}  // namespace wds::detail
