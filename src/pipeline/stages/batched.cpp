#include <algorithm>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "pipeline/runtime/batch_cuts.hpp"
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
      : Stage(own, where),
        filler_(*node.inputs[0], scope),
        periods_(node, scope),
        progress_(node, scope),
        shifts_(StageLog::of_labels(node, scope)) {
    // With `streams`, a step must hold the same samples at every world size, so no row may move.
    if (scope.rows_move && node.facts.pads_gaps && node.parting == Parting::none &&
        node.facts.partition.streams == 0)
      items_ = input.length();
  }

  std::optional<Item> next(Access access) override {
    const bool may_shift = items_.exact && position() < length_for(items_.count.value_or(0)).count;
    const std::size_t size = may_shift
                                 ? std::max(cut_before(position() + 1), input.position()) - input.position()
                                 : size_in(periods_.at(position()));
    std::vector<Item> parts;
    parts.reserve(std::min<std::size_t>(size, 4096));
    while (parts.size() < size) {
      std::optional<Item> item = input.next(access);
      if (!item) break;
      parts.push_back(std::move(*item));
    }
    const std::size_t places = parts.size();
    if (node.spec.last == LastBatch::drop && places < size && !may_shift) parts.clear();
    if (node.spec.global) remove_ended_streams(parts);
    if (may_shift && parts.empty())
      parts.push_back({.status = Item::Status::gap});  // Earlier batches have taken its rows.
    if (may_shift) borrow_after_losses(parts, access);
    if (parts.empty()) {
      progress_.ended(position());
      return std::nullopt;
    }
    progress_.gave(position());
    if (may_shift) {
      const std::uint64_t regular = std::min(regular_cut(position() + 1), items_.count.value_or(0));
      shifts_.record(position(), no_shift + input.position() - regular);
    }
    Item batch = filler_.group(std::move(parts), node);
    // Only where all streams end together does a rank know how short the others' last batches are.
    if (node.spec.global)
      batch.row_weight = row_weight(in_lockstep(node.facts, scope.changes.get()) ? places : size);
    return batch;
  }

  std::uint64_t seek(std::uint64_t target, Access access) override {
    const bool may_shift = items_.exact && target < length_for(items_.count.value_or(0)).count;
    const std::uint64_t first =
        may_shift ? std::max(cut_before(target), input.position()) : regular_cut(target);
    const std::uint64_t reached = input.seek(first, access);
    return progress_.sought(target,
                            may_shift && reached == first ? target : length_for(reached).count.value_or(0));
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
  /// A batch's label is this plus the number of items by which its end has been moved.
  static constexpr std::uint64_t no_shift = std::uint64_t{1} << 32U;

  /// The first item of a batch, if no row moves.
  std::uint64_t regular_cut(std::uint64_t batch) const {
    constexpr std::uint64_t most = std::numeric_limits<std::int64_t>::max();
    std::uint64_t items = 0;
    std::uint64_t start = 0;
    for (const Period& period : periods_.all()) {
      const std::uint64_t batches = std::min(batch, period.end) - std::min(batch, start);
      items += std::min(batches, (most - items) / size_in(period)) * size_in(period);
      start = period.end;
    }
    return items;
  }

  /// The cuts of the saved run stand, since a change of the run may have changed what they were derived from.
  std::uint64_t cut_before(std::uint64_t batch) const {
    if (batch == 0) return 0;
    if (const auto label = shifts_.saved().count_of(batch - 1)) return regular_cut(batch) + *label - no_shift;
    const std::uint64_t batches = length_for(items_.count.value_or(0)).count.value_or(0);
    if (items_.padding.empty() || batch == batches) return regular_cut(batch);
    std::uint64_t start = 0;
    for (const Period& period : periods_.all()) start = period.end < batch ? period.end : start;
    const std::uint64_t end = std::min(regular_cut(batches), items_.count.value_or(0));
    const BatchCuts cuts(regular_cut(start), end, batches - start, size_in(periods_.at(start)),
                         items_.padding);
    return cuts.before(batch - start);
  }

  /// A batch whose samples have all been skipped takes the next real one. Only the log can tell a resume of
  /// that, so it is not done where a later stage picks batches by their numbers.
  void borrow_after_losses(std::vector<Item>& parts, Access access) {
    const auto is_gap = [](const Item& part) { return part.status == Item::Status::gap; };
    if (std::ranges::any_of(parts, is_real) || std::ranges::none_of(parts, is_gap) || node.reread_later ||
        !node.read_to_end || size_in(periods_.at(position())) == 1 || shifts_.has_passed(position()))
      return;
    while (std::optional<Item> item = input.next(access)) {
      if (!is_real(*item)) continue;
      parts = {std::move(*item)};
      return;
    }
  }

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
  StageLog shifts_;
  Length items_;  // Of the input, where rows may move.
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
                 .map = Map{std::move(work)},
                 .collates = true};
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
  if (keeps_rows) return batches_of(size, last, collate_spec(output, std::move(gather), true));
  auto collate = [gather = std::move(gather)](const std::vector<Item>& parts, Item& whole,
                                              const Allocator& allocate) {
    try {
      gather(parts, whole, allocate);
    } catch (const std::exception&) {
      rethrow_at(cat("in the collate function, on a batch of ", parts.size()));
    }
  };
  StageSpec spec = collate_spec(output, std::move(collate), false);
  spec.can_fail = true;
  return batches_of(size, last, std::move(spec));
}

}  // namespace wds::detail
