#include "io/http/range_queue.hpp"

#include "io/byte_ranges.hpp"

namespace wds {

RangeQueue::RangeQueue(HttpClient& client, const std::vector<ByteRange>& ranges, Open open)
    : client_(client),
      ranges_(join_ranges(ranges, client.planner().largest_joined_gap(client.window().most()))),
      open_(std::move(open)) {
  // By default libcurl closes idle connections whenever few transfers are running, as between two shards.
  constexpr long spare = 8;
  curl_multi_setopt(client.handle(), CURLMOPT_MAXCONNECTS, static_cast<long>(client.window().most()) + spare);
}

RangeQueue::~RangeQueue() {
  while (!asked_.empty()) pass_first();
}

void RangeQueue::ask_for_next() {
  const auto [begin, end] = ranges_[first_ + asked_.size()];
  std::unique_ptr<ByteSource> source = open_();
  source->seek(begin, end);
  source->prepare();
  asked_.push_back(std::move(source));
  client_.window().add(end - begin);
}

void RangeQueue::ask_ahead() {
  while (first_ + asked_.size() < ranges_.size() && client_.window().has_room()) ask_for_next();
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
  const std::size_t got = source.read(out.first(std::min<std::uint64_t>(out.size(), end - offset)));
  if (offset + got == end) {
    source.seek(end, end);  // This lets the transfer end, so that its connection is kept.
    pass_first();
  }
  return got;
}

}  // namespace wds
