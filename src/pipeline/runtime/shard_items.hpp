#pragma once

#include "pipeline/runtime/cursor.hpp"

/// For the stages that need all of their shards at once.
namespace wds::detail {

/// All the shards that come to `node`.
inline std::vector<Item> collect_shards(const Node& node, const Scope& scope) {
  Input input(*node.inputs.at(0), scope);
  std::vector<Item> items;
  items.reserve(input.length().known().value_or(0));
  while (std::optional<Item> item = input.next(Access::prefetch)) items.push_back(std::move(*item));
  return items;
}

/// Gives out a list that is already made.
class ListCursor final : public Cursor {
 public:
  explicit ListCursor(std::shared_ptr<const std::vector<Item>> items) : items_(std::move(items)) {}

  std::optional<Item> next(Access /*access*/) override {
    if (position() == items_->size()) return std::nullopt;
    return (*items_)[position()];
  }
  std::uint64_t seek(std::uint64_t target, Access /*access*/) override {
    return std::min<std::uint64_t>(target, items_->size());
  }
  Length length() override { return Length::exactly(items_->size()); }

 private:
  std::shared_ptr<const std::vector<Item>> items_;
};

inline const char* name_of(Remainder remainder) {
  return remainder == Remainder::pad ? "pad" : remainder == Remainder::drop ? "drop" : "keep";
}

}  // namespace wds::detail
