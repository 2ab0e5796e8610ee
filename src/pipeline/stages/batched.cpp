#include <algorithm>

#include "core/text.hpp"
#include "pipeline/runtime/map_context.hpp"
#include "pipeline/runtime/padding.hpp"
#include "pipeline/runtime/periods.hpp"
#include "wds/pipeline/adapters.hpp"

namespace wds::detail {
namespace {

/// Only groups the items. They are collated on the pool.
class BatchCursor final : public Stage {
 public:
  BatchCursor(const Node& own, const Scope& where)
      : Stage(own, where), filler_(*node.inputs[0], scope), periods_(node, scope), progress_(node, scope) {}

  std::optional<Item> next(Access access) override {
    const std::size_t size = size_in(periods_.at(position()));
    std::vector<Item> parts;
    parts.reserve(std::min<std::size_t>(size, 4096));
    while (parts.size() < size) {
      std::optional<Item> item = input.next(access);
      if (!item) break;
      parts.push_back(std::move(*item));
    }
    const std::size_t places = parts.size();
    if (node.spec.last == LastBatch::drop && places < size) parts.clear();
    if (node.spec.global) remove_ended_streams(parts);
    if (parts.empty()) {
      progress_.ended(position());
      return std::nullopt;
    }
    progress_.gave(position());
    Item batch = filler_.group(std::move(parts));
    // Only where all streams end together does a rank know how short the others' last batches are.
    if (node.spec.global)
      batch.row_weight = row_weight(in_lockstep(node.facts, scope.changes.get()) ? places : size);
    return batch;
  }

  std::uint64_t seek(std::uint64_t target, Access access) override {
    constexpr std::uint64_t most = std::numeric_limits<std::int64_t>::max();
    std::uint64_t items = 0;
    std::uint64_t start = 0;
    for (const Period& period : periods_.all()) {
      const std::uint64_t batches = std::min(target, period.end) - std::min(target, start);
      items += std::min(batches, (most - items) / size_in(period)) * size_in(period);
      start = period.end;
    }
    return progress_.sought(target, length_for(input.seek(items, access)).count.value_or(0));
  }

  Length length() override {
    const Length items = input.length();
    if (!items.count) return {};
    Length batches = length_for(*items.count);
    batches.exact = items.exact;
    if (node.spec.global) batches.rows.reset();
    return batches;
  }

 private:
  std::size_t size_in(const Period& period) const {
    const std::size_t size = own_batch_size(node, number_in(period.settings, node, scope.world_size),
                                            scope.rank, scope.world_size);
    if (size == 0) fail_on_damaged_changes();
    return size;
  }

  Length length_for(std::uint64_t items) const {
    std::uint64_t start = 0;
    std::uint64_t left = items;
    for (const Period& period : periods_.all()) {
      const std::size_t size = size_in(period);
      if (left / size < period.end - start) {
        const bool keeps_last = node.spec.last == LastBatch::keep && left % size != 0;
        return {start + left / size + (keeps_last ? 1 : 0), true, keeps_last ? items : items - left % size};
      }
      left -= (period.end - start) * size;
      start = period.end;
    }
    return {start, true, items};
  }

  unsigned own_streams() const {
    return StreamShare(node.facts.partition.streams, scope.rank, scope.world_size).count;
  }

  /// To drop the last batch is to drop each stream's short part of it.
  void remove_ended_streams(std::vector<Item>& parts) const {
    const std::size_t streams = own_streams();
    for (std::size_t i = parts.size(); node.spec.last == LastBatch::drop && i-- > streams;) {
      if (parts[i].status == Item::Status::absent) parts[i - streams].status = Item::Status::absent;
    }
    std::erase_if(parts, [](const Item& part) { return part.status == Item::Status::absent; });
  }

  double row_weight(std::size_t own_places) const {
    const std::size_t global_rows = own_places / own_streams() * node.facts.partition.streams;
    return static_cast<double>(scope.world_size) / static_cast<double>(global_rows);
  }

  GapFiller filler_;
  Periods periods_;
  ProgressLog progress_;
};

Step batches_of(BatchSize size, LastBatch last, StageSpec collate) {
  require_positive("batched", size.items);
  const std::string name =
      cat(size.global ? "global_" : "", last == LastBatch::keep ? "batched" : "batched_dropping_last");
  return [=, collate = std::move(collate)](StageList& stages) {
    stages.add({.kind = "batched",
                .description = name,
                .outline = name,
                .role = Role::batch,
                .preserves = {.count = Preserves::Count::ratio,
                              .order = true,
                              .reads_to_end = true,
                              .rereads = Preserves::Rereads::nothing},
                .output = Unit::other,
                .open = open_with<BatchCursor>(),
                .makes_batches = true,
                .number = size.items,
                .describes_number = true,
                .global = size.global,
                .last = last});
    stages.add(collate);
  };
}

}  // namespace

StageSpec collate_spec(Unit output, Gather gather, bool keeps_rows) {
  auto work = [output, gather = std::move(gather)](Item& item, MapContext& context) {
    gather(item.take<std::vector<Item>>(), item, context.options.batch_memory);
    set_weight(item, output);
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

Step batched_step(BatchSize size, Padding padding, LastBatch last) {
  return batches_of(size, last, collate_samples_spec(std::move(padding)));
}

Step group_step(BatchSize size, LastBatch last, Unit output, Gather gather, bool keeps_rows) {
  return batches_of(size, last, collate_spec(output, std::move(gather), keeps_rows));
}

}  // namespace wds::detail
