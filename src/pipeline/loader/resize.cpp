#include "pipeline/loader/resize.hpp"

#include "core/cancel.hpp"
#include "core/text.hpp"
#include "pipeline/resume/restore.hpp"
#include "pipeline/runtime/even_split.hpp"
#include "pipeline/runtime/leftovers.hpp"
#include "pipeline/runtime/resources.hpp"

namespace wds::detail {
namespace {

/// Opens the saved run of each old rank as a probe, and asks it what it had left.
Leftovers find_leftovers(const std::vector<State>& states, const Program& old, Scope scope) {
  Resources resources(scope.resources->options, 1);
  scope.resources = &resources;
  const Share compared(states[0].job.world_size, scope.rank, scope.world_size);
  scope.world_size = states[0].job.world_size;
  Leftovers leftovers;
  leftovers.epochs_continue = old.facts().epochs_continue;
  do {
    leftovers.is_complete = true;
    for (scope.rank = 0; scope.rank < scope.world_size; ++scope.rank) {
      // The new ranks share that work, and each takes at least one of the old ones.
      leftovers.compares_keys =
          compared.contains(scope.rank) || scope.rank == compared.first % scope.world_size;
      EpochProgress progress = progress_of(scope.rank, scope.world_size, states, old);
      scope.changes = progress.changes;
      scope.rows_move = progress.rows_move;
      scope.saved = std::make_shared<const Logs>(std::move(progress.logs));
      Selection outputs;
      std::uint64_t next = progress.next_item();
      for (const std::uint64_t given : progress.repeated)
        outputs.add(std::exchange(next, std::max(next, given + 1)), given);
      outputs.add(next, never);
      Input(old.last(), scope).note_leftovers(outputs, leftovers);
    }
  } while (!leftovers.is_complete);
  return leftovers;
}

/// The pieces of each of this rank's workers. It uses `left` up.
std::map<unsigned, std::vector<Piece>> share_out(Leftovers::Pieces& left, const Node& reader,
                                                 std::uint64_t pass, const Scope& scope) {
  Folds* const folds = reader.facts.sources.at(0)->folds.get();
  const auto shard_at = shards_at_restart(reader, scope);
  std::vector<Piece> all;
  Layout layout;
  for (auto& [stream, pieces] : left) {
    for (Piece& piece : pieces) {
      // On one rank a fold is a filter, so what is left there still has the samples outside it.
      if (folds != nullptr && piece.samples.size() > 0) {
        const Shard shard = piece_of(shard_at(piece.shard), piece.samples, 0);
        std::optional<Selection> members = folds->members_in(shard, scope.resources->view_draw(pass),
                                                             scope.resources->options.io, scope.stop);
        if (!members) Folds::fail_without_hashes(shard);
        piece.samples = std::move(*members);
      }
      layout.add(piece.samples.size());
      all.push_back(std::move(piece));
    }
  }
  const Partition& partition = reader.facts.partition;
  Context stream{.rank = partition.by_rank() ? scope.rank : 0,
                 .world_size = partition.by_rank() ? scope.world_size : 1,
                 .workers = partition.by_worker() ? reader.demand.workers : 1};
  std::map<unsigned, std::vector<Piece>> shares;
  for (; stream.worker < stream.workers; ++stream.worker) {
    const auto samples_of = [&](std::size_t number) { return all[number].samples; };
    for (Piece& piece : shares[stream.worker] = even_pieces(layout, samples_of, partition.remainder, stream))
      piece.shard = all[piece.shard].shard;
  }
  return shares;
}

}  // namespace

EpochProgress restart_from(const std::vector<State>& states, const Program& old, const Program& program,
                           const Scope& scope) {
  const EpochProgress& first = states[0].progress;
  EpochProgress progress{.position = {.epoch = first.position.epoch, .finished = true},
                         .skipped = inherited_skips(scope.rank, scope.world_size, states),
                         .rows_move = !scope.resources->options.pad_batches};
  Position& position = progress.position;
  for (const State& state : states) {
    const Position& own = state.progress.position;
    if (own.epoch != position.epoch)
      refuse_state("the states were saved in different epochs; pass those of one checkpoint");
    position.items = std::max(position.items, own.items);
    position.finished = position.finished && own.finished;
  }
  if (states.size() < states[0].job.world_size && !in_lockstep(old.facts(), first.changes.get()))
    refuse_state("ranks run different numbers of steps here; pass the states of all the old ranks");
  if (position.finished && !program.facts().epochs_continue) return progress;

  Scope old_scope = scope;
  old_scope.epoch = position.epoch;
  Leftovers leftovers = find_leftovers(states, old, old_scope);
  Restart restart{.number = first.restart() != nullptr ? first.restart()->number + 1 : 1,
                  .epoch = position.epoch,
                  .steps = position.items};
  for (auto& [place, left] : leftovers.pieces)
    restart.pieces[place] =
        share_out(left, *std::ranges::find(program.nodes, place.first, &Node::name), place.second, scope);
  for (const auto& [place, streams] : leftovers.tallies) {
    Tally& sum = restart.tallies[place] = {.least = never};
    for (const auto& [stream, own] : streams)
      sum = {std::min(sum.least, own.least), std::max(sum.most, own.most), sum.total + own.total};
  }
  progress.changes = std::make_shared<const Changes>(Changes{.restart = std::move(restart)});
  return progress;
}

}  // namespace wds::detail
