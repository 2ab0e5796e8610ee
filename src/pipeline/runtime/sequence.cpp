#include "pipeline/runtime/sequence.hpp"

namespace wds::detail {

std::optional<Item> SequenceCursor::next(Access access) {
  for (; index_ < end_; end_input()) {
    if (std::optional<Item> item = current().next(access)) return item;
  }
  return std::nullopt;
}

std::uint64_t SequenceCursor::seek(std::uint64_t target, Access access) {
  if (const std::optional<Boundary> shortcut = log_.shortcut(target, index_)) {
    current_.reset();
    index_ = shortcut->input;
    start_ = shortcut->output;
    log_.jump_to(*shortcut);
  }
  for (; index_ < end_; end_input()) {
    if (current().seek(target - start_, access) == target - start_) return target;
  }
  return start_;
}

Length SequenceCursor::length() {
  const std::uint64_t worth_adding_up = scope_.is_probe() ? 10'000 : 16;  // A running epoch must start soon.
  if (end_ - first_ > worth_adding_up) return {};
  Length total{0, true, 0};
  for (std::uint64_t index = first_; index < end_ && total.count; ++index)
    total = total.plus(open(index, scope_.probe()).length());
  return total;
}

bool SequenceCursor::note_leftovers(const Selection& outputs, Leftovers& leftovers) {
  const std::uint64_t untouched = outputs.ranges().back().begin;
  seek(outputs.ranges().front().begin, Access::locate);
  const std::uint64_t first = index_;
  // A repeat inside the last input must learn that this stream has been through all of its passes.
  if (first == end_ && first > first_)
    open(first - 1, scope_)
        .note_leftovers({open(first - 1, scope_).seek(start_, Access::locate), never}, leftovers);
  for (; index_ < end_; end_input()) {
    const std::uint64_t items = current().seek(untouched - start_, Access::locate);
    if (start_ + items == untouched) break;
    Selection own = outputs.moved(start_, start_ + items, 0);
    own.add(items, never);
    open(index_, scope_).note_leftovers(own, leftovers);
  }
  const std::uint64_t end = std::min(end_, end_of_leftovers(first, index_, leftovers));
  Selection own = outputs.moved(start_, untouched, 0);
  own.add(untouched - std::min(untouched, start_), never);
  for (; index_ < end; ++index_)
    open(index_, scope_).note_leftovers(std::exchange(own, {0, never}), leftovers);
  return true;
}

Input& SequenceCursor::current() {
  if (current_) return *current_;
  log_.record(index_, 0, 0);  // Added shards must know that this input has begun.
  return current_.emplace(open(index_, scope_));
}

void SequenceCursor::end_input() {
  const std::uint64_t items = current().position();
  if (items == 0) on_empty(index_);
  current_.reset();
  log_.record(index_++, items);
  start_ += items;
}

}  // namespace wds::detail
