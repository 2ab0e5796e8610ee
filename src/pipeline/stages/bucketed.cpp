#include <map>

#include "core/text.hpp"
#include "pipeline/groups.hpp"
#include "pipeline/run.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

/// Gives a bucket's samples whenever it is full, and at the end what is left in each.
/// A landmark is {output number, input number}, and then the input number at which each open bucket began.
class BucketStage final : public Cursor {
 public:
  BucketStage(const Node& node, const Scope& scope, BucketOf bucket_of, std::size_t size, LastBatch last)
      : upstream_(Stream::before(node, scope)),
        track_(scope.run->track(node, scope)),
        bucket_of_(std::move(bucket_of)),
        size_(size),
        last_(last) {}

  std::optional<Item> next() override {
    if (!draining_) leave_landmark();
    while (std::optional<Item> item = upstream_.next()) {
      const auto bucket = bucket_for(*item);
      bucket->second.items.push_back(std::move(*item));
      if (bucket->second.items.size() == size_)
        return group_of(std::move(buckets_.extract(bucket).mapped().items));
    }
    draining_ = true;
    if (buckets_.empty() || last_ == LastBatch::drop) return std::nullopt;
    return group_of(std::move(buckets_.extract(buckets_.begin()).mapped().items));
  }

  std::uint64_t seek(std::uint64_t target) override {
    const auto mark = track_->at_or_before(target, 2);
    if (!mark || (*mark)[0] <= position()) return discard(position(), target);
    const auto starts = std::span(*mark).subspan(1);
    if (*std::min_element(starts.begin(), starts.end()) <= upstream_.position())
      return discard(position(), target);
    refill(starts[0], starts.subspan(1));
    return discard((*mark)[0], target);
  }

 private:
  struct Bucket {
    std::uint64_t began = 0;
    std::vector<Item> items{};
  };
  using Buckets = std::map<std::size_t, Bucket>;

  /// The bucket of the item that was just read.
  Buckets::iterator bucket_for(const Item& item) {
    constexpr std::size_t most = 4096;
    if (buckets_.size() > most)
      throw UsageError(
          cat("bucketed() holds over ", most, " buckets at once; give a function with fewer results"));
    return buckets_.try_emplace(bucket_of_(item.as<Sample>()), Bucket{upstream_.position() - 1}).first;
  }

  void leave_landmark() {
    Landmark mark{position(), upstream_.position()};
    for (const auto& [number, bucket] : buckets_) mark.push_back(bucket.began);
    track_->add(std::move(mark));
  }

  /// Rereads from the oldest held sample up to input `end`. A bucket holds all that came since it began.
  void refill(std::uint64_t end, std::span<const std::uint64_t> beginnings) {
    buckets_.clear();
    upstream_.seek(beginnings.empty() ? end : *std::min_element(beginnings.begin(), beginnings.end()));
    while (upstream_.position() < end) {
      const bool begins =
          std::find(beginnings.begin(), beginnings.end(), upstream_.position()) != beginnings.end();
      std::optional<Item> item = upstream_.next();
      if (!item)
        throw DataError("the data gave fewer items on a second reading; make sure that it is not changing");
      if (begins || buckets_.contains(bucket_of_(item->as<Sample>())))
        bucket_for(*item)->second.items.push_back(std::move(*item));
    }
  }

  Stream upstream_;
  std::shared_ptr<Track> track_;
  BucketOf bucket_of_;
  std::size_t size_;
  LastBatch last_;
  Buckets buckets_;
  bool draining_ = false;
};

}  // namespace

Step bucketed_step(BucketOf bucket_of, std::size_t size, Padding padding, LastBatch last) {
  require_positive("bucketed", size);
  return [=, bucket_of = std::move(bucket_of), padding = std::move(padding)](Program& program) {
    program.settle();
    program.fill_holes();
    Flow& flow = program.flow;
    flow.lose_count("bucketed");
    flow.unit = Unit::other;
    flow.grouped = true;
    flow.equal_groups = flow.per_stream = false;
    program.describe(cat(last == LastBatch::keep ? "bucketed(" : "bucketed_dropping_last(", size, ")"));
    program.add<BucketStage>("bucketed", bucket_of, size, last);
    add_collate(program, Unit::batch, gather_samples(padding));
  };
}

}  // namespace wds::detail
