#include <algorithm>
#include <map>

#include "core/text.hpp"
#include "pipeline/runtime/padding.hpp"
#include "pipeline/runtime/periods.hpp"
#include "pipeline/runtime/stage_log.hpp"
#include "pipeline/stages/batching.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

struct BucketCheckpoint {
  std::uint64_t next_input = 0;
  /// The input number and the bucket of each held sample.
  std::vector<std::uint64_t> held{};

  auto members() { return std::tie(next_input, held); }
};

/// Gives a bucket's samples whenever it is full, and at the end what is left in each.
class BucketCursor final : public UnaryCursor {
 public:
  BucketCursor(const Node& own, const Scope& where, BucketOf bucket_of, LastBatch last)
      : UnaryCursor(own, where),
        last_(last),
        checkpoints_(node, scope),
        labels_(StageLog::of_labels(node, scope)),
        filler_(*node.inputs[0], scope),
        bucket_of_(std::move(bucket_of)),
        periods_(node, scope),
        progress_(node, scope) {}

  std::optional<Item> next(Access access) override {
    const std::size_t size = periods_.at(position()).number("size");
    for (const auto& [label, items] : buckets_) {
      if (items.size() >= size) return give(label, size);  // The size has been lowered.
    }
    while (std::optional<Item> item = input.next(access)) {
      const std::uint64_t number = input.position() - 1;
      const bool is_gap = labels_.is_lost(number, *item);
      const std::uint64_t label = labels_.settle(number, is_gap, label_of(*item));
      if (label != left_out && hold(number, label, std::move(*item), is_gap) == size)
        return give(label, size);
    }
    if (!buckets_.empty() && last_ == LastBatch::keep) return give(buckets_.begin()->first, size);
    progress_.ended(position());
    return std::nullopt;
  }

  std::uint64_t seek(std::uint64_t target, Access access) override {
    const auto found = checkpoints_.checkpoint_before<BucketCheckpoint>(target);
    if (!found || found->first <= position()) return discard(position(), target, access);
    const auto& [output, checkpoint] = *found;
    fetch_buckets(checkpoint);
    input.return_to(checkpoint.next_input, access);
    record_checkpoint(output);
    progress_.sought(output, output);
    return discard(output, target, access);
  }

  // A checkpoint tells what the buckets held, but not what went into a batch that a later shuffle holds.
  bool note_leftovers(const Selection& outputs, Leftovers& leftovers) override {
    const std::uint64_t first = outputs.ranges().front().begin;
    const auto [output, checkpoint] =
        checkpoints_.checkpoint_before<BucketCheckpoint>(first).value_or(std::pair(0, BucketCheckpoint()));
    if (outputs.ranges().size() > 1 || output != first) return false;
    std::vector<std::uint64_t> held;
    for (std::size_t i = 0; i < checkpoint.held.size(); i += 2) held.push_back(checkpoint.held[i]);
    input.note_leftovers(held_and_from(std::move(held), checkpoint.next_input), leftovers);
    return true;
  }

 private:
  static constexpr std::uint64_t left_out = UINT64_MAX;

  /// The item's bucket. A gap is padded first, or else left out.
  std::uint64_t label_of(Item& item) {
    if (item.status == Item::Status::gap && node.facts.pads_gaps) filler_.fill(item);
    if (item.status == Item::Status::gap) return left_out;
    return std::min<std::uint64_t>(bucket_of_(item.as<Sample>()), left_out - 1);
  }

  /// Returns how many items the bucket now holds.
  std::size_t hold(std::uint64_t number, std::uint64_t label, Item item, bool was_gap) {
    constexpr std::size_t most = 4096;
    if (buckets_.size() > most)
      throw UsageError(
          cat("bucketed() holds over ", most, " buckets at once; give a function with fewer results"));
    if (was_gap && label_of(item) != label) item.status = Item::Status::gap;  // A neighbour will fit better.
    buckets_[label].emplace(number, std::move(item));
    return buckets_[label].size();
  }

  Item give(std::uint64_t label, std::size_t most) {
    std::vector<Item> parts;
    auto& items = buckets_[label];
    while (!items.empty() && parts.size() < most)
      parts.push_back(std::move(items.extract(items.begin()).mapped()));
    if (items.empty()) buckets_.erase(label);
    progress_.gave(position());
    record_checkpoint(position() + 1);
    return filler_.group(std::move(parts), node);
  }

  void record_checkpoint(std::uint64_t output) {
    BucketCheckpoint checkpoint{input.position()};
    for (const auto& [label, items] : buckets_) {
      for (const auto& [number, item] : items) checkpoint.held.insert(checkpoint.held.end(), {number, label});
    }
    checkpoints_.record_checkpoint(output, std::move(checkpoint));
  }

  void fetch_buckets(const BucketCheckpoint& checkpoint) {
    std::map<std::uint64_t, std::uint64_t> labels;
    for (std::size_t i = 1; i < checkpoint.held.size(); i += 2)
      labels[checkpoint.held[i - 1]] = checkpoint.held[i];
    auto before = std::exchange(buckets_, {});
    for (const auto& [number, label] : labels) {
      Item item = before[label].contains(number) ? std::move(before[label][number]) : input.fetch(number);
      const bool is_gap = item.status == Item::Status::gap || item.real_samples == 0;
      hold(number, label, std::move(item), is_gap);
    }
  }

  LastBatch last_;
  StageLog checkpoints_;
  StageLog labels_;
  GapFiller filler_;
  BucketOf bucket_of_;
  Periods periods_;
  ProgressLog progress_;
  std::map<std::uint64_t, std::map<std::uint64_t, Item>>
      buckets_;  // Each one's items, by their input numbers.
};

class Bucketed final : public BatchingStage {
 public:
  Bucketed(BucketOf bucket_of, std::size_t size, LastBatch last)
      : BatchingStage("bucketed", {.reads_to_end = true}),
        bucket_of_(std::move(bucket_of)),
        size_(size),
        last_(last) {}

  Identity identity(const Facts& /*own*/) const override {
    return {{"stage", kind}, {"size", size_}, {"global", false}, {"drops_last", last_ == LastBatch::drop}};
  }
  std::set<std::string> changeable() const override { return {"size"}; }

  void derive(const Facts& before, Facts& facts) const override {
    BatchingStage::derive(before, facts);
    if (last_ == LastBatch::drop) return;
    facts.warning_on_repeat =
        "bucketed() empties its buckets at the end of each pass, which puts short batches in the middle of "
        "an epoch; put repeat() before it, or use a global batch size";
  }

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return std::make_unique<BucketCursor>(node, scope, bucket_of_, last_);
  }

 private:
  BucketOf bucket_of_;
  std::size_t size_;
  LastBatch last_;
};

}  // namespace

Step bucketed_step(BucketOf bucket_of, BatchSize size, Padding padding, LastBatch last) {
  require_positive("bucketed", size.items);
  if (const auto* shapes = bucket_of.target<ShapeBucket>();
      shapes != nullptr && size.global && std::ranges::count(padding.fields, shapes->field) == 0) {
    throw UsageError(cat(
        "a global batch may hold two buckets, so by_shape() would put two shapes of ", quote(shapes->field),
        " into one batch; give a batch size for each rank, or pass a Padding for that field"));
  }
  if (size.global) return sorted_batches_step(std::move(bucket_of), size, std::move(padding), last);
  return [bucketed = Bucketed(std::move(bucket_of), size.items, last),
          padding = std::move(padding)](StageList& list) {
    list.add(bucketed);
    list.add(collate_samples(padding));
  };
}

}  // namespace wds::detail
