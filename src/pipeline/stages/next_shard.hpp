#pragma once

#include <functional>

#include "pipeline/stages/open_shard.hpp"
#include "pipeline/stages/shard_timer.hpp"

namespace wds::detail {

/// Gives a reader its shards, and asks a server for each shortly before its turn, which hides the wait for
/// its first byte. It decides no order.
class NextShard {
 public:
  using Pull = std::function<std::optional<OpenShard>()>;
  using ReaderOf = std::function<JoinedReader&(OpenShard&)>;

  NextShard(const Opener& opener, Pull pull, ReaderOf reader_of)
      : opener_(opener), pull_(std::move(pull)), reader_of_(std::move(reader_of)) {}

  std::optional<OpenShard> take();

  /// The number of the shard that has been pulled early, if any.
  std::optional<std::uint64_t> number() const {
    return upcoming_ ? std::optional(upcoming_->number) : std::nullopt;
  }

  /// Drops that shard, since the input is about to move.
  void forget();

  /// A reader that prefetches calls these around each sample of its present shard.
  void before_sample(OpenShard& open) {
    if (view_of(open.shard()) != nullptr) fetch_view_ahead(open);
  }
  void after_sample(OpenShard& open, std::uint64_t offset) {
    if (open.is_remote == true || (open.nears_end && !has_pulled_)) look_ahead(open, offset);
  }

  ShardTimer timer;

 private:
  void look_ahead(OpenShard& open, std::uint64_t offset);
  void fetch_view_ahead(OpenShard& open);
  void pull_early();

  const Opener& opener_;
  Pull pull_;
  ReaderOf reader_of_;
  bool has_pulled_ = false;
  bool fetches_view_ = false;
  std::optional<OpenShard> upcoming_;
  std::exception_ptr failure_;
  Clock::time_point last_advance_;
};

}  // namespace wds::detail
