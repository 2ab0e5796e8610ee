#pragma once

#include <map>
#include <string>
#include <vector>

#include "format/selection.hpp"

namespace wds::detail {

/// Some samples of one shard in a list.
struct Piece {
  std::uint64_t shard = 0;
  Selection samples{};
  bool padding = false;     ///< They are repeats that even out the streams.
  bool is_surplus = false;  ///< As in `Item`.
};

/// The name of a node, and the number of a pass.
using NodeInPass = std::pair<std::string, std::uint64_t>;

/// A number that each of a stage's streams had reached, summed up over all of them.
struct Tally {
  std::uint64_t least = 0;
  std::uint64_t most = 0;
  std::uint64_t total = 0;
};

/// How a run goes on after its samples were divided anew, among other ranks or workers. All stages start
/// again at position 0. In the passes that were under way, each stream reads its share of what was left.
struct Restart {
  std::uint64_t number = 0;  ///< Counts the restarts from 1, so that each has its own random numbers.
  std::uint64_t epoch = 0;
  std::uint64_t steps = 0;  ///< How many steps of that epoch came before.
  /// For each reader and pass, the pieces of each of this rank's workers.
  std::map<NodeInPass, std::map<unsigned, std::vector<Piece>>> pieces{};
  std::map<NodeInPass, Tally> tallies{};  ///< What stages have noted for themselves.
};

}  // namespace wds::detail
