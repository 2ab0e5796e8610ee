#include "pipeline/stages/next_shard.hpp"

namespace wds::detail {

std::optional<OpenShard> NextShard::take() {
  if (failure_) std::rethrow_exception(failure_);
  return std::exchange(has_pulled_, false) ? std::exchange(upcoming_, std::nullopt) : pull_();
}

void NextShard::forget() {
  upcoming_.reset();
  has_pulled_ = false;
}

void NextShard::pull_early() {
  has_pulled_ = true;
  fetches_view_ = false;
  try {
    upcoming_ = pull_();
  } catch (const std::exception&) {
    failure_ = std::current_exception();
  }
  if (!upcoming_ || (upcoming_->index != 0 && view_of(upcoming_->shard()) == nullptr)) return;
  upcoming_->was_asked_early = true;
  reader_of_(*upcoming_).prepare();
}

void NextShard::look_ahead(OpenShard& open, std::uint64_t offset) {
  if (!has_pulled_) {
    if (open.nears_end ||
        timer.is_due(open.index, open.end, offset, open.reader->first().stored_size().value_or(0)))
      pull_early();
    return;
  }
  // A connection is set up only while it is attended to, which the rest of this shard may not need.
  if (!upcoming_ || !upcoming_->reader || Clock::now() - last_advance_ < std::chrono::milliseconds(2)) return;
  upcoming_->reader->prepare();
  last_advance_ = Clock::now();
}

// A view's shard needs two round trips before its first sample: one for its offsets and its part of the view,
// and one for the ranges. The first overlaps all of the shard before it, and the second that shard's end.
void NextShard::fetch_view_ahead(OpenShard& open) {
  constexpr std::uint64_t last_samples = 256;
  if (!(open.is_remote ? *open.is_remote : opener_.is_on_server(open.shard().url))) return;
  if (!has_pulled_) {
    reader_of_(open).prepare();
    pull_early();
  }
  reader_of_(open).fetch_ahead(open.sample_in_file());
  if (!open.is_remote || !upcoming_ || !upcoming_->reader || fetches_view_) return;
  if (open.index + last_samples < open.end && !timer.is_due(open.index, open.end, 0, 0)) return;
  fetches_view_ = true;
  try {
    upcoming_->reader->fetch_ahead(upcoming_->shard().begin);
  } catch (const std::exception&) {  // It is reported when that shard's turn comes.
    upcoming_->reader.reset();
  }
}

}  // namespace wds::detail
