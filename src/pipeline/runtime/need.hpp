#pragma once

#include <memory>

#include "pipeline/plan/program.hpp"

namespace wds::detail {

/// How many more items a stage must give in this epoch. A `with_epoch` sets it, and each stage before it
/// derives its own. Queues read no further ahead than this, so no function runs on the next epoch's items.
struct ItemsNeeded {
  const Node* node = nullptr;  ///< The stage. Null stands for one that hands on each of its inputs.
  std::uint64_t items = 1;     ///< With the one that it is being asked for.
  std::uint64_t asked = 0;     ///< How often it has been asked.
};

/// Derives a stage's need from that of the stage after it, on the thread that runs both.
class NeedTracker {
 public:
  /// In a run that has been changed, a batch may have another size than its stage has now.
  NeedTracker(const Node& node, std::shared_ptr<const ItemsNeeded> later, bool is_changed)
      : later_(std::move(later)),
        own_(std::make_shared<ItemsNeeded>(ItemsNeeded{&node})),
        is_changed_(is_changed) {}

  std::shared_ptr<const ItemsNeeded> own() const { return own_; }

  /// Called before the stage is asked for an item.
  void update();

 private:
  std::uint64_t items_needed() const;

  std::shared_ptr<const ItemsNeeded> later_;
  std::shared_ptr<ItemsNeeded> own_;
  bool is_changed_;
  std::uint64_t later_asked_ = 0;
  std::uint64_t taken_ = 0;  // For the output that the later stage is making.
};

}  // namespace wds::detail
