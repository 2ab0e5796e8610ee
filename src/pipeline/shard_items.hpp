#pragma once

#include <memory>
#include <vector>

#include "pipeline/stream.hpp"

namespace wds::detail {

/// All the shards that come to `node`.
std::vector<Item> collect_shards(const Node& node, const Scope& scope);

/// Throws a `UsageError` if a stage that needs all of its shards would wait for them without end.
void require_finite_shards(const Flow& flow, const std::string& stage);

/// Gives out a list that is already made.
class ListCursor final : public Cursor {
 public:
  explicit ListCursor(std::shared_ptr<const std::vector<Item>> items) : items_(std::move(items)) {}

  std::optional<Item> next() override {
    if (position() == items_->size()) return std::nullopt;
    return (*items_)[position()];
  }
  std::uint64_t seek(std::uint64_t target) override {
    return std::min<std::uint64_t>(target, items_->size());
  }
  Length length() override { return Length::exactly(items_->size()); }

 private:
  std::shared_ptr<const std::vector<Item>> items_;
};

}  // namespace wds::detail
