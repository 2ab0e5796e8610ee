#include "pipeline/runtime/cursor.hpp"

#include "core/cancel.hpp"
#include "core/text.hpp"
#include "pipeline/resume/state.hpp"
#include "pipeline/runtime/leftovers.hpp"
#include "pipeline/runtime/padding.hpp"
#include "pipeline/runtime/parts.hpp"
#include "pipeline/runtime/resources.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {

const Tally* Scope::tally_of(const Node& node) const {
  if (restart() == nullptr || part > 0) return nullptr;
  const auto found = restart()->tallies.find({node.name(), epoch});
  return found != restart()->tallies.end() ? &found->second : nullptr;
}

Length Length::plus(const Length& other) const {
  const auto sum = [](std::optional<std::uint64_t> a, std::optional<std::uint64_t> b) {
    return a && b ? std::optional(*a + *b) : std::nullopt;
  };
  Length both{sum(count, other.count), exact && other.exact, sum(rows, other.rows)};
  if (!count || !other.count) return both;
  both.padding = padding;
  for (const PaddingPlace& place : other.padding)
    both.padding.push_back({*count + place.position, place.is_surplus});
  return both;
}

std::uint64_t Cursor::discard(std::uint64_t from, std::uint64_t target, Access access) {
  position_ = from;
  while (position_ < target && next(std::min(access, Access::in_order))) ++position_;
  return position_;
}

std::uint64_t Cursor::replay(std::uint64_t from, std::uint64_t target, Access access,
                             const CheckpointLog& saved) {
  if (access == Access::locate || !saved.has_output(target)) return discard(from, target, access);
  unread_ = target - from;
  return target;
}

bool Cursor::note_by_seeking(const Selection& outputs, const std::vector<Input*>& inputs,
                             Leftovers& leftovers) {
  std::vector<Selection> behind(inputs.size());
  std::vector<std::uint64_t> firsts(inputs.size());
  const auto go_to = [&](std::uint64_t output) {
    if (output > position_) position_ = seek(output, Access::locate);
  };
  for (const auto& [begin, end] : outputs.ranges()) {
    go_to(begin);
    std::ranges::transform(inputs, firsts.begin(), &Input::position);
    if (end != never) go_to(end);
    for (std::size_t i = 0; i < inputs.size(); ++i)
      behind[i].add(firsts[i], end == never ? never : inputs[i]->position());
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i]->note_leftovers(behind[i], leftovers);
  return true;
}

Input::Input(const Node& node, Scope scope)
    : node_(&node), scope_(std::move(scope)), meter_(node.timed_as.empty() ? nullptr : &node.stats) {
  const Partition& partition = node.facts.partition;
  scope_.stream =
      (partition.by_rank() ? scope_.rank * scope_.workers : 0) + (partition.by_worker() ? scope_.worker : 0);
  scope_.key = Random::key(scope_.seed, scope_.epoch, scope_.stream, node.salt);
  if (scope_.restart() != nullptr && (partition.by_rank() || partition.by_worker()))
    scope_.key = Random::key(scope_.key, scope_.restart()->number);
  if (scope_.rank_is_stream && node.counts.by_rank) scope_.stream = scope_.rank;
  if (scope_.need && node.runs_functions) need_.emplace(node, scope_.need, scope_.changes != nullptr);
  scope_.need = need_ ? need_->own() : nullptr;
  open();
}

void Input::open() {
  cursor_.reset();
  // A batch of padding is made from samples of padding, so that it gets only one row.
  const bool from_spares = scope_.spares != nullptr && node_->facts.unit != Unit::other &&
                           (!node_->facts.batched || scope_.resources->options.pad_batches);
  if (scope_.changes && node_->ends_pass_of && scope_.opens_parts_of != node_)
    cursor_ = open_parts(*node_, scope_);
  if (!cursor_ && scope_.restart() != nullptr) cursor_ = open_leftover_shards(*node_, scope_);
  if (!cursor_)
    cursor_ = from_spares ? scope_.spares->open(*node_, scope_) : node_->stage->open(*node_, scope_);
  ended_ = false;
}

std::optional<Item> Input::next(Access access) {
  if (ended_) return std::nullopt;
  throw_if_stopped(scope_.stop);
  const Meter::Timing timing(meter_);
  if (need_) need_->update();
  if (const std::uint64_t target = position();
      cursor_->unread_ > 0 &&
      cursor_->discard(target - std::exchange(cursor_->unread_, 0), target, access) < target)
    fail_on_second_reading();
  std::optional<Item> item = cursor_->next(access);
  ended_ = !item;
  if (item) {
    ++cursor_->position_;
    meter_.count();
  } else {
    meter_.flush();
  }
  return item;
}

std::uint64_t Input::seek(std::uint64_t target, Access access) {
  throw_if_stopped(scope_.stop);
  if (target < position()) open();
  if (target > position() && !ended_) {
    const Meter::Timing timing(meter_);
    cursor_->position_ -= std::exchange(cursor_->unread_, 0);
    cursor_->position_ = cursor_->seek(target, access);
    ended_ = position() < target;
  }
  return position();
}

void Input::return_to(std::uint64_t target, Access access) {
  if (seek(target, access) != target) fail_on_second_reading();
}

Item Input::fetch(std::uint64_t number) {
  return_to(number, Access::sparse);
  std::optional<Item> item = next(Access::sparse);
  if (!item) fail_on_second_reading();
  return std::move(*item);
}

void Input::note_leftovers(const Selection& outputs, Leftovers& leftovers) {
  // Draws with replacement owe no sample, so the new streams just draw afresh.
  if (node_->facts.partition.method == Partition::Method::resampled && node_->facts.endless()) return;
  if (position() > 0 || ended_) open();
  if (cursor_->note_leftovers(outputs, leftovers)) return;
  refuse_state(cat("the world size or the number of workers has changed, but ",
                   node_->stage->name(node_->facts),
                   " cannot tell which samples are left; keep the old numbers",
                   leftovers.epochs_continue ? "" : " until this epoch has ended",
                   ", or start runs like this one with streams and batched(global_batch(n))"));
}

Length Input::length() {
  Length length = cursor_->length();
  if (node_->facts.rows == Rows::unknown) length.rows.reset();
  return length;
}

std::uint64_t items_per_worker(std::uint64_t items, const Node& node, const Scope& scope) {
  return node.facts.partition.by_worker() ? (items + scope.workers - 1 - scope.worker) / scope.workers
                                          : items;
}

Selection held_and_from(std::vector<std::uint64_t> held, std::uint64_t next) {
  std::ranges::sort(held);
  Selection inputs;
  for (const std::uint64_t number : held) inputs.add(number, number + 1);
  inputs.add(next, never);
  return inputs;
}

void fail_on_second_reading() {
  throw DataError(
      "the data gave other items on a second reading; make sure that it is not changing, and that functions "
      "take their random numbers from the loader, or start the epoch afresh");
}

}  // namespace wds::detail
