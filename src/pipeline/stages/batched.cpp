#include <algorithm>

#include "pipeline/runtime/map_context.hpp"
#include "pipeline/runtime/padding.hpp"
#include "wds/pipeline/adapters.hpp"

namespace wds::detail {
namespace {

/// Only groups the items. They are collated on the pool.
class BatchCursor final : public Stage {
 public:
  BatchCursor(const Node& own, const Scope& where, std::size_t size)
      : Stage(own, where), filler_(*node.inputs[0], scope), size_(size) {}

  std::optional<Item> next(Access access) override {
    std::vector<Item> parts;
    parts.reserve(std::min<std::size_t>(size_, 4096));
    while (parts.size() < size_) {
      std::optional<Item> item = input.next(access);
      if (!item) break;
      parts.push_back(std::move(*item));
    }
    if (batches_in(parts.size()) == 0) return std::nullopt;
    return filler_.group(std::move(parts));
  }

  std::uint64_t seek(std::uint64_t target, Access access) override {
    const std::uint64_t most = std::numeric_limits<std::int64_t>::max() / size_;
    return batches_in(input.seek(std::min(target, most) * size_, access));
  }

  Length length() override {
    const Length items = input.length();
    if (!items.count) return {};
    const std::uint64_t batches = batches_in(*items.count);
    return {batches, items.exact, std::min(*items.count, batches * size_)};
  }

 private:
  std::uint64_t batches_in(std::uint64_t items) const {
    return items / size_ + (node.spec.last == LastBatch::keep && items % size_ != 0 ? 1 : 0);
  }

  GapFiller filler_;
  std::size_t size_;
};

Step batches_of(std::size_t size, LastBatch last, StageSpec collate) {
  require_positive("batched", size);
  return [=, collate = std::move(collate)](StageList& stages) {
    stages.add({.kind = "batched",
                .description = last == LastBatch::keep ? "batched" : "batched_dropping_last",
                .role = Role::batch,
                .preserves = {.count = Preserves::Count::ratio,
                              .order = true,
                              .reads_to_end = true,
                              .rereads = Preserves::Rereads::nothing},
                .output = Unit::other,
                .open = open_with<BatchCursor>(size),
                .makes_batches = true,
                .number = size,
                .describes_number = true,
                .last = last});
    stages.add(collate);
  };
}

}  // namespace

StageSpec collate_spec(Unit output, Gather gather, bool keeps_rows) {
  auto work = [gather = std::move(gather)](Item& item, MapContext& context) {
    gather(item.take<std::vector<Item>>(), item, context.options.batch_memory);
  };
  StageSpec spec{.kind = "collate",
                 .preserves = Preserves::all_but_values(),
                 .output = output,
                 .map = Map{std::move(work)}};
  spec.preserves.rows = keeps_rows;
  return spec;
}

StageSpec collate_samples_spec(Padding padding) {
  auto gather = [padding = std::move(padding)](const std::vector<Item>& parts, Item& whole,
                                               const Allocator& allocate) {
    whole.put(collate(take_all<Sample>(parts), padding, allocate));
  };
  return collate_spec(Unit::batch, std::move(gather), true);
}

Step batched_step(std::size_t size, Padding padding, LastBatch last) {
  return batches_of(size, last, collate_samples_spec(std::move(padding)));
}

Step group_step(std::size_t size, LastBatch last, Unit output, Gather gather, bool keeps_rows) {
  return batches_of(size, last, collate_spec(output, std::move(gather), keeps_rows));
}

}  // namespace wds::detail
