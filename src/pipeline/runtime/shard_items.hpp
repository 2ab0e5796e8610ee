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

/// One stream's part of `total` samples: `real` of them from `first`, and then `padding` more as repeats.
/// The run wraps around at `total`.
struct EvenShare {
  std::uint64_t first = 0;
  std::uint64_t real = 0;
  std::uint64_t padding = 0;
  bool is_surplus = false;  ///< Without this padding, the rank is still as long as the longest.
};

inline EvenShare even_share(std::uint64_t total, Remainder remainder, const Context& context) {
  const std::uint64_t streams = std::uint64_t{context.world_size} * context.workers;
  const std::uint64_t stream = std::uint64_t{context.rank} * context.workers + context.worker;
  const std::uint64_t least = total / streams;
  if (remainder == Remainder::drop) return {stream * least, least, 0};
  // The longer shares are spread out, so that any two ranks differ by one sample at most.
  const auto boundary = [&](std::uint64_t n) { return n * least + n * (total % streams) / streams; };
  const std::uint64_t real = boundary(stream + 1) - boundary(stream);
  if (remainder != Remainder::pad || real > least || total % streams == 0) return {boundary(stream), real, 0};
  // A short rank needs the padding of one worker, for which it takes the last that has any.
  const std::uint64_t next_rank = stream - context.worker + context.workers;
  const std::uint64_t real_on_rank = boundary(next_rank) - boundary(next_rank - context.workers);
  const bool is_last = boundary(next_rank) - boundary(stream + 1) == (next_rank - stream - 1) * (least + 1);
  return {boundary(stream), real, 1, !is_last || real_on_rank * context.world_size >= total};
}

inline const char* name_of(Remainder remainder) {
  return remainder == Remainder::pad ? "pad" : remainder == Remainder::drop ? "drop" : "keep";
}

}  // namespace wds::detail
