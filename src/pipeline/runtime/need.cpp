#include "pipeline/runtime/need.hpp"

namespace wds::detail {

void NeedTracker::update() {
  if (std::exchange(later_asked_, later_->asked) != later_->asked) taken_ = 0;
  own_->items = items_needed();
  ++own_->asked;
  ++taken_;
}

std::uint64_t NeedTracker::items_needed() const {
  constexpr std::uint64_t plenty = std::uint64_t{1} << 30U;
  const Node* later = later_->node;
  // The parts of a pass are opened as further cursors of one node.
  if (later == nullptr || later == own_->node) return later_->items;
  const Preserves& preserves = later->stage->preserves;
  if (preserves.count == Preserves::Count::same || (preserves.seeds && preserves.order)) return later_->items;
  const std::uint64_t outputs = std::min(later_->items, plenty);
  if (const std::uint64_t size = std::min<std::uint64_t>(own_->node->demand.batch_size, plenty);
      size > 0 && !is_changed_)
    return outputs * size - std::min(taken_, size - 1);
  // What a stage holds in its window says nothing of how many inputs each output takes.
  if (own_->asked < later->window && later_->asked <= 1 && outputs > 0) return later->window - own_->asked;
  const std::uint64_t used = own_->asked - std::min<std::uint64_t>(own_->asked, later->window);
  // Here it depends on the data. Half of what the past suggests, less a margin, is needed all but surely.
  constexpr double margin = 4;
  const double expected = static_cast<double>(outputs - 1) * static_cast<double>(used) /
                          static_cast<double>(std::max<std::uint64_t>(1, later_->asked));
  return 1 + static_cast<std::uint64_t>(std::clamp<double>(expected / 2 - margin, 0, plenty));
}

}  // namespace wds::detail
