#include "pipeline/runtime/leftovers.hpp"

#include "format/view/view_part.hpp"
#include "pipeline/resume/shard_identity.hpp"
#include "pipeline/runtime/even_split.hpp"
#include "pipeline/runtime/parts.hpp"
#include "pipeline/runtime/periods.hpp"

namespace wds::detail {
namespace {

/// Two views of one file number its samples in different ways.
std::string shard_and_view(const Shard& shard) {
  const ViewPart* view = view_of(shard);
  return view != nullptr ? cat(shard.url, " ", view->weights.data->name, " ", view->weights.offset)
                         : shard.url;
}

}  // namespace

bool Leftovers::note_samples(const Node& reader, const Scope& scope, const Selection& outputs) {
  if (reader.facts.endless() || reader.facts.epoch_lengths > 0) return false;
  auto& numbers = numbers_[&reader];
  if (std::uint64_t number = 0; numbers.empty()) {
    for (const auto& source : reader.facts.sources) {
      for (const Shard& shard : *source->list) numbers.emplace(shard_and_view(shard), number++);
    }
  }
  const StageLog log(reader, scope);
  const std::uint64_t first = outputs.ranges().front().begin;
  auto [number, at] = log.saved().boundary_before(first);
  Input shards(*reader.inputs[0], scope);
  shards.return_to(number, Access::locate);
  std::vector<Piece> left;
  for (; const std::optional<Item> item = shards.next(Access::in_order); ++number) {
    const Shard& shard = item->as<Shard>();
    if (!samples_in(shard) || !numbers.contains(shard_and_view(shard))) return false;
    // The saved run may have had no counts, and then a damaged shard took fewer positions.
    const Loss* loss = log.saved().loss_at(number);
    const Selection all = selection_of(shard);
    const std::uint64_t size =
        loss != nullptr ? loss->positions : log.saved().count_of(number).value_or(all.size());
    Piece piece{numbers.at(shard_and_view(shard)), all.picked(outputs.moved(at, at + size, 0))};
    const bool is_unchecked = all.size() == 0 && at >= first && loss == nullptr && !log.has_passed(number);
    if (!shard.padding && (piece.samples.size() > 0 || is_unchecked)) left.push_back(std::move(piece));
    at += size;
  }
  pieces[{reader.name(), scope.epoch}][{scope.stream, scope.part}] = std::move(left);
  return true;
}

std::uint64_t Leftovers::furthest_pass(const NodeInPass& repeat, std::uint64_t pass) {
  std::uint64_t& known = furthest_.try_emplace(repeat, pass).first->second;
  if (pass > known) is_complete = false;
  return known = std::max(known, pass);
}

const std::vector<Piece>* leftovers_of(const Node& reader, const Scope& scope) {
  if (scope.restart() == nullptr || scope.part > 0) return nullptr;
  const auto found = scope.restart()->pieces.find({reader.name(), scope.epoch});
  if (found == scope.restart()->pieces.end()) return nullptr;
  const auto own = found->second.find(reader.facts.partition.by_worker() ? scope.worker : 0);
  if (own == found->second.end()) fail_on_damaged_changes();
  return &own->second;
}

std::unique_ptr<Cursor> open_leftover_shards(const Node& node, const Scope& scope) {
  const Node* reader = node.demand.reader;
  const std::vector<Piece>* pieces =
      reader != nullptr && reader->inputs[0] == &node ? leftovers_of(*reader, scope) : nullptr;
  if (pieces == nullptr) return nullptr;
  return open_pieces(*pieces, [shard_at = shards_at_restart(node, scope)](std::size_t number) {
    return Item{.value = std::make_shared<Shard>(shard_at(number))};
  });
}

std::function<const Shard&(std::size_t)> shards_at_restart(const Node& node, Scope scope) {
  scope.known_changes = 0;
  ShardLists lists;
  for (const auto& source : node.facts.sources) lists.push_back(shards_in(*source, scope));
  return [lists = std::move(lists)](std::size_t number) -> const Shard& {
    for (const auto& list : lists) {
      if (number < list->size()) return (*list)[number];
      number -= list->size();
    }
    fail_on_damaged_changes();
  };
}

}  // namespace wds::detail
