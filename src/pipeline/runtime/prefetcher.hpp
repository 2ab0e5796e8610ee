#pragma once

#include "pipeline/runtime/ordered_queue.hpp"
#include "pipeline/runtime/resources.hpp"

namespace wds::detail {

/// A node's input behind a queue, which starts at the first item that is asked for with `Access::prefetch`.
class Prefetcher final : public Cursor {
 public:
  /// `least_batches` raises the number of batches in flight. The node takes from `turns` such queues in turn.
  Prefetcher(const Node& node, const Scope& scope, unsigned turns = 1, OrderedQueue::Task task = {},
             Pool* pool = nullptr, std::size_t least_batches = 1)
      : journal_(scope.journal),
        need_(scope.need),
        need_behind_(need_ ? std::make_shared<ItemsNeeded>() : nullptr),
        turns_(turns),
        queue_({.source = [this](Access access) { return read(access); },
                .journal = scope.journal,
                .stop = scope.stop,
                .task = std::move(task),
                .pool = pool,
                .least_items = least_items(node, scope.resources->options.prefetch, pool, least_batches),
                .bytes = node.facts.batched || node.fills_device ? 0 : scope.resources->options.queue_bytes,
                .most_bytes = scope.resources->memory.for_queue(node.facts),
                .input = node.input_facts().unit,
                .output = node.facts.unit,
                .groups_items = !node.fills_device,
                .is_limited = need_ != nullptr,
                .stats = &node.queue_stats,
                .cpu_seconds = &scope.resources->serial_cpu_seconds}),
        input_(*node.inputs.at(0), behind_queue(scope)) {}
  ~Prefetcher() override { queue_.close(); }

  void start() {
    if (need_ && !started()) queue_.allow(need_->items / turns_);
    queue_.start();
  }
  bool started() const { return queue_.started(); }

  std::optional<Item> next(Access access) override {
    if (need_) queue_.allow((need_->items - 1) / turns_ + 1);
    if (access == Access::prefetch) start();
    return queue_.next(access);
  }

  std::uint64_t seek(std::uint64_t target, Access access) override {
    if (started()) return discard(queue_.position, target, access);
    queue_.position = input_.seek(target, access);
    hand_over_entries();
    return queue_.position;
  }

  /// Seeks before the start, on a thread other than the consumer's. `hand_over_entries` must follow.
  std::uint64_t seek_on_other_thread(std::uint64_t target, Access access) {
    auto on_backlog = std::exchange(queue_.source_journal().on_backlog, nullptr);
    queue_.position = input_.seek(target, access);
    queue_.source_journal().on_backlog = std::move(on_backlog);
    return queue_.position;
  }

  void hand_over_entries() {
    if (journal_ != nullptr) journal_->take_from(queue_.source_journal());
  }

  Length length() override {
    if (!length_ && !started()) length_ = input_.length();
    return length_.value_or(Length());
  }

  bool note_leftovers(const Selection& outputs, Leftovers& leftovers) override {
    input_.note_leftovers(outputs, leftovers);
    return true;
  }

  /// Only for use before the start.
  Input& input() { return input_; }

 private:
  static std::size_t least_items(const Node& node, std::size_t prefetch, const Pool* pool,
                                 std::size_t least_batches) {
    // Of the queues whose items take a device's memory, only the first is a long one.
    if (node.fills_device) return node.inputs.at(0)->fills_device ? 1 : std::max<std::size_t>(prefetch, 1);
    if (node.facts.batched) return std::max(prefetch, least_batches);
    return pool != nullptr ? std::size_t{4} * pool->size() : 2;
  }

  std::optional<Item> read(Access access) {
    if (need_behind_) *need_behind_ = {.items = queue_.allowed_from(input_.position())};
    return input_.next(access);
  }

  Scope behind_queue(Scope scope) {
    scope.need = need_behind_;
    scope.stop = queue_.source_stop();
    if (!scope.is_probe()) scope.journal = &queue_.source_journal();
    return scope;
  }

  Journal* journal_;
  std::shared_ptr<const ItemsNeeded> need_;
  std::shared_ptr<ItemsNeeded> need_behind_;  // For the queue's thread.
  unsigned turns_;
  OrderedQueue queue_;
  Input input_;
  std::optional<Length> length_;
};

}  // namespace wds::detail
