#pragma once

#include <unordered_map>

#include "pipeline/runtime/cursor.hpp"

namespace wds::detail {

/// Collects what the streams of a saved run had not delivered. Each stage turns its undelivered outputs into
/// undelivered inputs, down to the readers. Such a selection always ends with a range up to `never`.
class Leftovers {
 public:
  /// The pieces that are left of one reader's pass, by the old stream and the part.
  using Pieces = std::map<std::pair<unsigned, std::uint64_t>, std::vector<Piece>>;

  /// For a reader of shards: notes the samples behind `outputs`. False if it cannot tell.
  bool note_samples(const Node& reader, const Scope& scope, const Selection& outputs);

  /// Notes what a stream of a stage needs after the restart. `Scope::tally_of` then has all streams' sum.
  void note_tally(const Node& node, const Scope& scope, const Tally& tally) {
    tallies[{node.name(), scope.epoch}][{scope.stream, scope.part}] = tally;
  }

  /// The furthest pass that any stream of a repeat is known to have reached, where this one has reached
  /// `pass`.
  std::uint64_t furthest_pass(const NodeInPass& repeat, std::uint64_t pass);

  bool epochs_continue = false;
  bool compares_keys = false;  ///< Whether readers look for the keys that they had noted.
  bool is_complete = true;  ///< False if earlier streams have noted too few passes, and must be asked again.
  std::map<NodeInPass, Pieces> pieces;
  std::map<NodeInPass, std::map<std::pair<unsigned, std::uint64_t>, Tally>> tallies;

 private:
  std::map<NodeInPass, std::uint64_t> furthest_;
  std::map<const Node*, std::unordered_map<std::string, std::uint64_t>>
      numbers_;  // Of shards, by their names.
};

/// The pieces that the scope's stream reads in place of its share of the pass, or null if it has none.
const std::vector<Piece>* leftovers_of(const Node& reader, const Scope& scope);

/// If `node` feeds a reader that has such pieces: a cursor that gives them. Otherwise null.
std::unique_ptr<Cursor> open_leftover_shards(const Node& node, const Scope& scope);

/// The shard with that number among those of all of a node's sources, as they were at the restart.
std::function<const Shard&(std::size_t)> shards_at_restart(const Node& node, Scope scope);

}  // namespace wds::detail
