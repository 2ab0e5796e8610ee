// What `bucketed` does inside each stream, before a global batch.

#include <algorithm>
#include <numeric>

#include "pipeline/resume/continuation.hpp"
#include "pipeline/runtime/periods.hpp"
#include "pipeline/stages/batching.hpp"

namespace wds::detail {
namespace {

constexpr std::size_t sorted_steps = 64;

/// Sorts a window of samples by bucket, and cuts it into one group for each step. All streams shuffle their
/// groups alike, so a step gets samples from about the same bucket from each, though they share no data.
class SortCursor final : public UnaryCursor {
 public:
  SortCursor(const Node& own, const Scope& where, BucketOf bucket_of)
      : UnaryCursor(own, where),
        labels_(StageLog::of_labels(node, scope)),
        periods_(node, scope),
        progress_(node, scope),
        bucket_of_(std::move(bucket_of)) {}

  std::optional<Item> next(Access access) override {
    if (position() == input.position()) sort_window(access == Access::sparse ? Access::in_order : access);
    if (position() == input.position()) {
      progress_.ended(position());
      return std::nullopt;
    }
    progress_.gave(position());
    return std::move(sorted_[position() - first_]);
  }

  std::uint64_t seek(std::uint64_t target, Access access) override {
    const std::uint64_t first = window_at(target).first;
    if (first <= input.position()) return discard(position(), target, access);
    const std::uint64_t reached = input.seek(first, access);
    return progress_.sought(target, discard(reached, target, access));
  }

  Length length() override {
    Length length = input.length();
    length.padding.clear();
    return length;
  }

 private:
  struct Window {
    std::uint64_t first = 0;
    std::uint64_t group = 1;
    std::uint64_t size = 1;
  };

  /// After a change of the batch size, the old window is finished, and a few samples pass unsorted so that
  /// the new groups begin where the new batches do.
  Window window_at(std::uint64_t output) const {
    std::uint64_t period_start = 0;
    std::uint64_t unsorted_from = 0;
    for (const Period& period : periods_.all()) {
      const std::uint64_t group = std::max<std::uint64_t>(1, period.number("size") / scope.world_size);
      const std::uint64_t size = group * sorted_steps;
      const std::uint64_t first = unsorted_from + (group - (unsorted_from - period_start) % group) % group;
      if (output < first && output < period.end) return {output};
      unsorted_from = period.end <= first ? std::max(unsorted_from, period.end)
                                          : first + (period.end - first + size - 1) / size * size;
      if (output < unsorted_from) return {first + (output - first) / size * size, group, size};
      period_start = period.end;
    }
    return {output};
  }

  void sort_window(Access access) {
    const Window window = window_at(position());
    std::vector<std::pair<std::uint64_t, Item>> items;
    while (items.size() < window.size) {
      std::optional<Item> item = input.next(access);
      if (!item) break;
      const std::uint64_t number = input.position() - 1;
      const std::uint64_t own = item->status == Item::Status::gap ? 0 : bucket_of_(item->as<Sample>());
      const std::uint64_t label = labels_.saved().count_of(number).value_or(std::min(own, never));
      items.emplace_back(labels_.settle(number, labels_.is_lost(number, *item), label), std::move(*item));
    }
    std::ranges::stable_sort(items, {}, &std::pair<std::uint64_t, Item>::first);

    std::vector<std::size_t> groups(items.size() / window.group);
    std::iota(groups.begin(), groups.end(), 0);
    Random(Random::key(scope.seed, scope.epoch, node.salt, window.first)).shuffle(groups);
    groups.push_back(groups.size());  // A short group stays last.
    first_ = position();
    sorted_.clear();
    for (const std::size_t group : groups) {
      for (std::size_t i = group * window.group; i < std::min(items.size(), (group + 1) * window.group); ++i)
        sorted_.push_back(std::move(items[i].second));
    }
  }

  StageLog labels_;
  Periods periods_;
  ProgressLog progress_;
  BucketOf bucket_of_;
  std::vector<Item> sorted_;
  std::uint64_t first_ = 0;  // The position of the first of them.
};

class SortByBucket final : public Stage {
 public:
  SortByBucket(BucketOf bucket_of, std::size_t global_size, unsigned streams)
      : Stage("sort_by_bucket", {.count = Preserves::Count::same, .seeds = true, .reads_to_end = true}),
        bucket_of_(std::move(bucket_of)),
        global_size_(global_size),
        streams_(streams) {}

  Identity identity(const Facts& /*own*/) const override { return {{"stage", kind}, {"size", global_size_}}; }
  void configure(Node& node) const override { node.exact_labels = sorted_steps * (global_size_ / streams_); }

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return std::make_unique<SortCursor>(node, scope, bucket_of_);
  }

  std::set<std::string> changeable() const override { return {"size"}; }
  void accept_change(const Identity& saved, const Node& node, Continuation& run) const override {
    run.keep_old_outputs(node, saved);
  }

 private:
  BucketOf bucket_of_;
  std::size_t global_size_;
  unsigned streams_;
};

}  // namespace

StagePtr sort_by_bucket_stage(BucketOf bucket_of, std::size_t global_size, unsigned streams) {
  return std::make_shared<SortByBucket>(std::move(bucket_of), global_size, streams);
}

}  // namespace wds::detail
