#include <algorithm>

#include "core/text.hpp"
#include "pipeline/runtime/resources.hpp"

namespace wds::detail {
namespace {

/// Output t takes the item in a slot that depends only on t, and input `capacity + t` takes its place.
/// So what the buffer holds at any time follows from the generator, without reading anything.
class ShuffleCursor final : public UnaryCursor {
 public:
  ShuffleCursor(const Node& own, const Scope& where, std::size_t capacity)
      : UnaryCursor(own, where), capacity_(std::min<std::uint64_t>(capacity, never / 2)) {}

  std::optional<Item> next(Access access) override {
    access = std::min(access, Access::in_order);  // The buffer takes neighbouring items.
    if (std::exchange(is_unfetched_, false) && !fetch_missing()) fail_on_second_reading();
    while (!draining_ && input.position() < capacity_) {
      if (std::optional<Held> held = pull(access)) buffer_.push_back(std::move(*held));
      if (buffer_.size() == items_to_measure) foresee_memory();
    }
    std::optional<Held> replacement = pull(access);
    if (buffer_.empty()) return std::nullopt;
    Held& slot = buffer_[slot_at(position(), buffer_.size())];
    Item item = std::move(slot.item);
    if (replacement) {
      slot = std::move(*replacement);
    } else {
      remove(slot);
    }
    return item;
  }

  std::uint64_t seek(std::uint64_t target, Access access) override {
    if (!total_) total_ = input.length().known();
    // Looking for the end also keeps a capacity far beyond the input from being allocated.
    constexpr std::size_t harmless = std::size_t{1} << 20U;
    is_unfetched_ = access == Access::locate;
    if (is_unfetched_ || (!total_ && input.position() == 0 && capacity_ > std::max(target, harmless)))
      look_for_end(target);
    rebuild(position(), target);
    if (!is_unfetched_ && !fetch_missing()) {
      // The input ended early, which changes what the buffer held. Now that its length is known, start over.
      total_ = input.position();
      buffer_.clear();
      rebuild(0, target);
      fetch_missing();
    }
    // The logs of the earlier stages must show that the buffer has met their end, or a change could move it.
    if (draining_) input.seek(capacity_ + target, Access::sparse);
    return std::min(target, total_.value_or(target));
  }

  bool note_leftovers(const Selection& outputs, Leftovers& leftovers) override {
    const std::uint64_t untouched = outputs.ranges().back().begin;
    if (untouched > 0) look_for_end(untouched);
    std::vector<std::uint64_t> held;
    std::uint64_t at = 0;
    for (const auto& [begin, end] : outputs.ranges()) {
      for (std::uint64_t output = begin; output < std::min(end, untouched); at = output++) {
        rebuild(at, output);
        if (!buffer_.empty()) held.push_back(buffer_[slot_at(output, buffer_.size())].number);
      }
    }
    if (untouched > 0) rebuild(at, untouched);
    for (const Held& slot : buffer_) held.push_back(slot.number);
    input.note_leftovers(held_and_from(std::move(held), input.position()), leftovers);
    return true;
  }

  Length length() override {
    Length length = input.length();
    if (!length.exact) length.padding.clear();
    for (PaddingPlace& place : length.padding)
      place.position = output_of(place.position, length.count.value_or(0));
    std::ranges::sort(length.padding, {}, &PaddingPlace::position);
    return length;
  }

 private:
  struct Held {
    std::uint64_t number = 0;  // Its position in the input.
    Item item{};
    bool fetched = false;
  };

  static constexpr std::size_t items_to_measure = 4;

  void foresee_memory() {
    if (scope.is_probe() || draining_ || node.facts.unit == Unit::shard) return;
    double bytes = 0;
    for (const Held& held : buffer_) bytes += static_cast<double>(memory_of(held.item, node.facts.unit));
    const double full = bytes / items_to_measure * static_cast<double>(capacity_);
    // Finding the input's length takes time, and matters only for a buffer that is very large.
    constexpr double harmless = 1e8;
    const std::uint64_t items =
        full < harmless ? capacity_
                        : std::min<std::uint64_t>(capacity_, input.length().count.value_or(capacity_));
    scope.resources->expect_buffer(node, scope, bytes / items_to_measure * static_cast<double>(items));
  }

  std::size_t slot_at(std::uint64_t output, std::size_t size) const {
    return scope.random(output).below(size);
  }

  /// Follows one of `total` inputs through the buffer.
  std::uint64_t output_of(std::uint64_t number, std::uint64_t total) const {
    const std::uint64_t full = std::min<std::uint64_t>(capacity_, total);
    std::uint64_t slot = number < full ? number : slot_at(number - full, full);
    for (std::uint64_t output = number < full ? 0 : number - full + 1;; ++output) {
      const std::uint64_t size = std::min(full, total - output);
      const std::uint64_t drawn = slot_at(output, size);
      if (drawn == slot) return output;
      if (output + full >= total && slot == size - 1) slot = drawn;
    }
  }

  void remove(Held& slot) {
    std::swap(slot, buffer_.back());
    buffer_.pop_back();
  }

  std::optional<Held> pull(Access access) {
    if (draining_) return std::nullopt;
    const std::uint64_t number = input.position();
    std::optional<Item> item = input.next(access);
    if (item) return Held{number, std::move(*item), true};
    total_ = number;
    draining_ = true;
    return std::nullopt;
  }

  /// Moves the input to where it stands before that output, which shows its length if it ends sooner.
  void look_for_end(std::uint64_t output) {
    if (input.seek(capacity_ + output, Access::locate) < capacity_ + output) total_ = input.position();
  }

  /// Works out which inputs the buffer holds before output `to`, from what it holds before output `from`.
  void rebuild(std::uint64_t from, std::uint64_t to) {
    if (total_ && to >= *total_) {
      buffer_.clear();
      draining_ = true;
      return;
    }
    if (from == 0) {
      buffer_.resize(std::min<std::uint64_t>(capacity_, total_.value_or(capacity_)));
      for (std::size_t i = 0; i < buffer_.size(); ++i) buffer_[i] = {i};
    }
    const std::uint64_t steady_end =
        total_ ? std::min(to, *total_ - std::min<std::uint64_t>(*total_, capacity_)) : to;

    // Going backwards, the first write to a slot is its last, and all slots are soon seen.
    std::vector<bool> seen(buffer_.size());
    std::size_t unseen = buffer_.size();
    for (std::uint64_t output = steady_end; output > from && unseen > 0;) {
      const std::size_t slot = slot_at(--output, capacity_);
      if (seen[slot]) continue;
      seen[slot] = true;
      --unseen;
      buffer_[slot] = {capacity_ + output};
    }
    for (std::uint64_t output = std::max(from, steady_end); output < to; ++output)
      remove(buffer_[slot_at(output, buffer_.size())]);
    draining_ = total_ && capacity_ + to > *total_;
  }

  /// False if the input proves too short.
  bool fetch_missing() {
    std::vector<Held*> missing;
    for (Held& held : buffer_) {
      if (!held.fetched) missing.push_back(&held);
    }
    std::sort(missing.begin(), missing.end(),
              [](const Held* a, const Held* b) { return a->number < b->number; });
    return std::all_of(missing.begin(), missing.end(), [&](Held* held) {
      input.seek(held->number, Access::sparse);
      std::optional<Item> item = input.next(Access::sparse);
      if (item) *held = {held->number, std::move(*item), true};
      if (!item && total_) fail_on_second_reading();
      return held->fetched;
    });
  }

  std::size_t capacity_;
  std::vector<Held> buffer_;
  std::optional<std::uint64_t> total_;  // The length of the input, once it is known.
  bool draining_ = false;
  bool is_unfetched_ = false;  // A seek has only located what the buffer holds.
};

class Shuffle final : public Stage {
 public:
  explicit Shuffle(std::size_t buffer)
      : Stage("shuffle", {.count = Preserves::Count::same,
                          .seeds = true,
                          .values = true,
                          .rows = true,
                          .reads_to_end = true}),
        buffer_(buffer) {}

  Identity identity(const Facts& /*own*/) const override { return {{"stage", kind}, {"buffer", buffer_}}; }
  void derive(const Facts& /*before*/, Facts& facts) const override { facts.shuffle(name(facts)); }
  void configure(Node& node) const override { node.timed_as = kind; }

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return std::make_unique<ShuffleCursor>(node, scope, buffer_);
  }

 private:
  std::size_t buffer_;
};

}  // namespace

Step shuffle_step(std::size_t buffer) {
  if (buffer <= 1) return [](StageList&) {};
  return step_of(Shuffle(buffer));
}

}  // namespace wds::detail
