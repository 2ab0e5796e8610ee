#pragma once

#include <deque>
#include <functional>

#include "io/http/http_transfer.hpp"
#include "wds/io/byte_source.hpp"

namespace wds {

/// Fetches the ranges of one object that a reader has announced. It joins those that lie close, and keeps
/// several requests in flight.
class RangeQueue {
 public:
  /// Opens the object once more, on the same client, with a request for that range.
  using Open = std::function<std::unique_ptr<ByteSource>(ByteRange)>;

  RangeQueue(HttpClient& client, const std::vector<ByteRange>& ranges, Open open);
  RangeQueue(const RangeQueue&) = delete;
  RangeQueue& operator=(const RangeQueue&) = delete;
  ~RangeQueue();

  /// Makes as many requests as the client's window allows. Never waits.
  void ask_ahead();

  /// Reads some bytes at `offset`, and gives up the ranges before it. Zero if no range that is left holds it.
  std::size_t read(std::uint64_t offset, std::span<std::byte> out);

 private:
  void ask_for_next();
  void pass_first();

  HttpClient& client_;
  std::vector<ByteRange> ranges_;
  Open open_;
  bool is_stream_ = false;  // Even large gaps are read.
  std::uint64_t read_until_ = 0;
  std::size_t unsent_ = 0;  // At most this many requests wait for the client to advance.
  std::size_t first_ = 0;   // The range that is being read.
  std::deque<std::unique_ptr<ByteSource>> asked_;  // For that range and the next ones.
};

}  // namespace wds
