#include <algorithm>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "pipeline/plan/chain.hpp"
#include "pipeline/resume/continuation.hpp"
#include "pipeline/runtime/padding.hpp"
#include "pipeline/runtime/periods.hpp"
#include "pipeline/stages/batch_cuts.hpp"
#include "pipeline/stages/batching.hpp"
#include "wds/pipeline/adapters.hpp"

namespace wds::detail {
namespace {

/// How many items a rank puts into each batch of a global size.
std::size_t own_part(std::uint64_t size, unsigned streams, unsigned rank, unsigned world_size) {
  return size / streams * Share(streams, rank, world_size).count;
}

/// Only groups the items. They are collated on the pool.
class BatchCursor final : public UnaryCursor {
 public:
  BatchCursor(const Node& own, const Scope& where, bool is_global, LastBatch last)
      : UnaryCursor(own, where),
        is_global_(is_global),
        last_(last),
        filler_(*node.inputs[0], scope),
        periods_(node, scope),
        progress_(node, scope),
        shifts_(StageLog::of_labels(node, scope)),
        unmoved_(shifts_.saved().passed() == 0 ? StageLog::of_progress(node, scope).saved().passed() : 0) {
    // With `streams`, a step must hold the same samples at every world size, so no row may move.
    if (scope.rows_move && node.facts.pads_gaps && node.demand.parting() == Parting::none &&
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
    if (last_ == LastBatch::drop && places < size && !may_shift) parts.clear();
    if (is_global_) remove_ended_streams(parts);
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
    if (is_global_)
      batch.row_weight = row_weight(in_lockstep(node.facts, scope.changes.get()) ? places : size);
    return batch;
  }

  std::uint64_t seek(std::uint64_t target, Access access) override {
    const std::uint64_t batches = length_for(items_.count.value_or(0)).count.value_or(0);
    const bool may_shift = items_.exact && target < batches;
    // The last batch may have taken a row from the remainder that is dropped.
    const std::uint64_t first = items_.exact && target <= batches
                                    ? std::max(cut_before(target), input.position())
                                    : regular_cut(target);
    const std::uint64_t reached = input.seek(first, access);
    if (may_shift) shifts_.record(target - 1, no_shift + first - regular_cut(target));
    return progress_.sought(target,
                            may_shift && reached == first ? target : length_for(reached).count.value_or(0));
  }

  bool note_leftovers(const Selection& outputs, Leftovers& leftovers) override {
    return !is_global_ && note_by_seeking(outputs, {&input}, leftovers);
  }

  Length length() override {
    const Length items = input.length();
    if (!items.count) return {};
    Length batches = length_for(*items.count);
    batches.exact = items.exact;
    if (is_global_) batches.rows.reset();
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
    if (items_.padding.empty() || batch == batches || batch <= unmoved_) return regular_cut(batch);
    std::uint64_t start = 0;
    for (const Period& period : periods_.all()) start = period.end < batch ? period.end : start;
    const std::uint64_t end = std::min(regular_cut(batches), items_.count.value_or(0));
    const BatchCuts cuts(regular_cut(start), end, batches - start, size_in(periods_.at(start)),
                         items_.padding);
    return std::max(cuts.before(batch - start), regular_cut(unmoved_));
  }

  /// A batch whose samples have all been skipped takes the next real one. Only the log can tell a resume of
  /// that, so it is not done where a later stage picks batches by their numbers.
  void borrow_after_losses(std::vector<Item>& parts, Access access) {
    const auto is_gap = [](const Item& part) { return part.status == Item::Status::gap; };
    if (std::ranges::any_of(parts, is_real) || std::ranges::none_of(parts, is_gap) ||
        node.demand.rereads_many() || !node.demand.read_to_end || size_in(periods_.at(position())) == 1 ||
        shifts_.has_passed(position()))
      return;
    while (std::optional<Item> item = input.next(access)) {
      if (!is_real(*item)) continue;
      parts = {std::move(*item)};
      return;
    }
  }

  std::size_t size_in(const Period& period) const {
    const std::uint64_t number = period.number("size");
    const std::size_t size =
        is_global_ ? own_part(number, node.facts.partition.streams, scope.rank, scope.world_size) : number;
    if (size == 0) fail_on_damaged_changes();
    return size;
  }

  Length length_for(std::uint64_t items) const {
    std::uint64_t start = 0;
    std::uint64_t left = items;
    for (const Period& period : periods_.all()) {
      const std::size_t size = size_in(period);
      if (left / size < period.end - start) {
        const bool keeps_last = last_ == LastBatch::keep && left % size != 0;
        return {start + left / size + (keeps_last ? 1 : 0), true, keeps_last ? items : items - left % size};
      }
      left -= (period.end - start) * size;
      start = period.end;
    }
    return {start, true, items};
  }

  std::size_t own_streams() const {
    return Share(node.facts.partition.streams, scope.rank, scope.world_size).count;
  }

  /// To drop the last batch is to drop each stream's short part of it.
  void remove_ended_streams(std::vector<Item>& parts) const {
    const std::size_t streams = own_streams();
    for (std::size_t i = parts.size(); last_ == LastBatch::drop && i-- > streams;) {
      if (parts[i].status == Item::Status::absent) parts[i - streams].status = Item::Status::absent;
    }
    std::erase_if(parts, [](const Item& part) { return part.status == Item::Status::absent; });
  }

  double row_weight(std::size_t own_places) const {
    const std::size_t global_rows = own_places / own_streams() * node.facts.partition.streams;
    return static_cast<double>(scope.world_size) / static_cast<double>(global_rows);
  }

  bool is_global_;
  LastBatch last_;
  GapFiller filler_;
  Periods periods_;
  ProgressLog progress_;
  StageLog shifts_;
  std::uint64_t unmoved_;  // The batches of a saved run that had no counts, and so moved no cut.
  Length items_;           // Of the input, where rows may move.
};

class Batched final : public BatchingStage {
 public:
  Batched(BatchSize size, LastBatch last, BucketOf sort_by)
      : BatchingStage("batched", {.count = Preserves::Count::ratio,
                                  .order = true,
                                  .reads_to_end = true,
                                  .rereads = Preserves::Rereads::nothing}),
        size_(size),
        last_(last),
        sort_by_(std::move(sort_by)) {}

  Identity identity(const Facts& /*own*/) const override {
    return {{"stage", kind},
            {"size", size_.items},
            {"global", size_.global},
            {"drops_last", last_ == LastBatch::drop}};
  }
  std::set<std::string> changeable() const override { return {"size"}; }

  void add_to(Chain& chain, std::span<const StagePtr> earlier) const override {
    size_.global ? run_inside_streams(chain, earlier, size_.items, sort_by_) : chain.build(earlier);
    chain.append(shared_from_this());
  }

  void derive(const Facts& before, Facts& facts) const override {
    BatchingStage::derive(before, facts);
    if (size_.global) {  // The ranks' batches differ in size, so nothing is known of their rows.
      facts.fixed_world_size_reason = before.fixed_world_size_reason;
      return;
    }
    facts.epoch_items_each = before.epoch_items_each * size_.items;
    if (facts.steps == Steps::equal) facts.rows = Rows::equal_sizes;
    if (last_ == LastBatch::drop || facts.endless()) facts.rows = Rows::full;
  }

  void demand(const Node& node, Demand& demand) const override {
    BatchingStage::demand(node, demand);
    demand.batch_size = size_.global ? own_part(size_.items, node.facts.partition.streams, demand.rank.rank,
                                                demand.rank.world_size)
                                     : size_.items;
  }

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return std::make_unique<BatchCursor>(node, scope, size_.global, last_);
  }

 private:
  BatchSize size_;
  LastBatch last_;
  BucketOf sort_by_;
};

Step batches_of(BatchSize size, LastBatch last, MapStage collate, BucketOf sort_by = {}) {
  require_positive("batched", size.items);
  return [batched = Batched(size, last, std::move(sort_by)), collate = std::move(collate)](StageList& list) {
    list.add(batched);
    list.add(collate);
  };
}

MapStage collate_with(Unit output, Gather gather, bool keeps_rows) {
  auto work = [output, gather = std::move(gather)](Item& item, MapContext& context) {
    gather(item.take<std::vector<Item>>(), item, context.options.batch_memory);
    set_weight(item, output);
  };
  // Only a function of the user's can fail, or lose track of the rows.
  MapStage stage("collate", {.work = std::move(work), .can_fail = !keeps_rows, .collates = true}, output);
  stage.preserves.rows = keeps_rows;
  stage.settings = nullptr;
  return stage;
}

}  // namespace

void BatchingStage::accept_change(const Identity& saved, const Node& node, Continuation& run) const {
  run.keep_old_outputs(node, saved);
  run.sentences.push_back(cat("the batch size has changed from ", saved.at("size").dump(), " to ",
                              node.identity.at("size").dump()));
}

MapStage collate_samples(Padding padding) {
  auto gather = [padding = std::move(padding)](const std::vector<Item>& parts, Item& whole,
                                               const Allocator& allocate) {
    whole.put(collate(take_all<Sample>(parts), padding, allocate));
  };
  return collate_with(Unit::batch, std::move(gather), true);
}

Step batched_step(BatchSize size, Padding padding, LastBatch last) {
  return batches_of(size, last, collate_samples(std::move(padding)));
}

Step sorted_batches_step(BucketOf bucket_of, BatchSize size, Padding padding, LastBatch last) {
  return batches_of(size, last, collate_samples(std::move(padding)), std::move(bucket_of));
}

Step group_step(BatchSize size, LastBatch last, Unit output, Gather gather, bool keeps_rows) {
  if (keeps_rows) return batches_of(size, last, collate_with(output, std::move(gather), true));
  auto collate = [gather = std::move(gather)](const std::vector<Item>& parts, Item& whole,
                                              const Allocator& allocate) {
    try {
      gather(parts, whole, allocate);
    } catch (const std::exception&) {
      rethrow_at(cat("in the collate function, on a batch of ", parts.size()));
    }
  };
  return batches_of(size, last, collate_with(output, std::move(collate), false));
}

}  // namespace wds::detail
