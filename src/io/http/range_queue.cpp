#include "io/http/range_queue.hpp"

#include "io/byte_ranges.hpp"

namespace wds {
namespace {

double bytes_in(const std::vector<ByteRange>& ranges) {
  std::uint64_t bytes = 0;
  for (const auto [begin, end] : ranges) bytes += end - begin;
  return static_cast<double>(bytes);
}

}  // namespace

RangeQueue::RangeQueue(HttpClient& client, const std::vector<ByteRange>& ranges, Open open)
    : client_(client),
      ranges_(join_ranges(ranges, client.planner().largest_joined_gap(client.window().most()))),
      open_(std::move(open)) {
  const double whole = bytes_in(join_ranges(ranges, UINT64_MAX));
  is_stream_ = client.planner().prefers_stream(bytes_in(ranges_) / std::max(1.0, whole));
  if (is_stream_) ranges_ = join_ranges(ranges, RangePlanner::largest_read_gap);
  // By default libcurl closes idle connections whenever few transfers are running, as between two shards.
  constexpr long spare = 8;
  curl_multi_setopt(client.handle(), CURLMOPT_MAXCONNECTS, static_cast<long>(client.window().most()) + spare);
}

RangeQueue::~RangeQueue() {
  while (!asked_.empty()) pass_first();
}

void RangeQueue::ask_for_next() {
  const auto [begin, end] = ranges_[first_ + asked_.size()];
  asked_.push_back(open_({begin, end}));
  ++unsent_;
  client_.window().add(end - begin);
}

void RangeQueue::ask_ahead() {
  while (first_ + asked_.size() < ranges_.size() && client_.window().has_room()) ask_for_next();
  // Advancing polls every connection, so requests are sent in groups.
  if (8 * unsent_ <= asked_.size()) return;
  unsent_ = 0;
  client_.advance({});
}

void RangeQueue::pass_first() {
  const auto [begin, end] = ranges_[first_++];
  if (asked_.empty()) return;
  asked_.pop_front();
  client_.window().remove(end - begin);
}

std::size_t RangeQueue::read(std::uint64_t offset, std::span<std::byte> out) {
  const std::size_t found = find_range(ranges_, first_, offset);
  while (first_ < found) pass_first();
  if (first_ == ranges_.size()) return 0;
  if (asked_.empty()) ask_for_next();  // Other queues may have filled the window.
  ask_ahead();
  const std::uint64_t end = ranges_[first_].end;
  ByteSource& source = *asked_.front();
  source.seek(offset, end);
  const auto start = std::chrono::steady_clock::now();
  const std::size_t got = source.read(out.first(std::min<std::uint64_t>(out.size(), end - offset)));
  // The wait for a stream's first byte says nothing of its rate.
  if (const std::uint64_t before = std::exchange(read_until_, offset + got);
      is_stream_ && before > ranges_[first_].begin && before <= offset)
    client_.planner().note_stream(read_until_ - before, std::chrono::steady_clock::now() - start);
  if (offset + got == end) {
    source.seek(end, end);  // This lets the transfer end, so that its connection is kept.
    pass_first();
  }
  return got;
}

}  // namespace wds
