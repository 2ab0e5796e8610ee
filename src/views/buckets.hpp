#pragma once

#include <algorithm>
#include <vector>

#include "io/local/spool.hpp"

namespace wds {

/// Records that are sorted into numbered buckets on disk, so that one bucket at a time can be worked on.
class RecordBuckets {
 public:
  explicit RecordBuckets(std::size_t count)
      : buckets_(count), block_size_(std::clamp<std::size_t>(memory / count, 4 << 10U, 256 << 10U)) {}

  std::size_t count() const { return buckets_.size(); }

  /// The bytes in all buckets.
  std::uint64_t bytes() const { return bytes_; }

  void add(std::size_t number, const Record& record) {
    Bucket& bucket = buckets_[number];
    bucket.pending += record.bytes();
    bytes_ += record.bytes().size();
    if (bucket.pending.size() < block_size_) return;
    bucket.blocks.emplace_back(spool_.append(bucket.pending), bucket.pending.size());
    bucket.pending = std::string();
  }

  /// Empties a bucket, in the order in which it was filled. `take` must take one record from its argument.
  template <class Take>
  void drain(std::size_t number, Take take) {
    Bucket bucket = std::exchange(buckets_[number], {});
    const auto take_all = [&](Record records) {
      while (!records.is_used_up()) take(records);
    };
    for (const auto& [at, size] : bucket.blocks) take_all(Record(spool_.read(at, size)));
    take_all(Record(std::move(bucket.pending)));
  }

 private:
  static constexpr std::size_t memory = std::size_t{16} << 20U;

  struct Bucket {
    std::string pending;
    std::vector<std::pair<std::uint64_t, std::uint64_t>> blocks;
  };

  std::vector<Bucket> buckets_;
  std::size_t block_size_;
  std::uint64_t bytes_ = 0;
  Spool spool_;
};

}  // namespace wds
