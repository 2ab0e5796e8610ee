#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <utility>

namespace wds {

/// Limits the requests that one client makes ahead of its reader. Each takes a connection, and memory for
/// its answer.
class RequestWindow {
 public:
  RequestWindow() = default;
  RequestWindow(const RequestWindow&) = delete;
  RequestWindow& operator=(const RequestWindow&) = delete;
  ~RequestWindow() { windows_in_use -= is_in_use_ ? 1 : 0; }

  /// The most requests that it will allow. All of a process's windows share 64 MB, and a quarter of the
  /// usual limit on open files.
  std::size_t most() {
    if (!std::exchange(is_in_use_, true)) ++windows_in_use;
    return std::clamp<std::size_t>(256 / windows_in_use, 2, 256);
  }

  /// The window grows with each answer, since a burst of connections can overflow a small server's backlog.
  bool has_room() {
    return requests_ < std::min(most(), first_size + finished_) && bytes_ < most() * bytes_for_each;
  }

  void add(std::uint64_t bytes) {
    ++requests_;
    bytes_ += std::min(bytes, most_held);
  }

  void remove(std::uint64_t bytes) {
    --requests_;
    ++finished_;
    bytes_ -= std::min(bytes, most_held);
  }

  /// A transfer pauses once it holds this much that its reader has not taken.
  static constexpr std::uint64_t most_held = std::uint64_t{2} << 20U;

 private:
  static constexpr std::size_t first_size = 32;
  static constexpr std::uint64_t bytes_for_each = std::uint64_t{256} << 10U;
  static inline std::atomic<std::size_t> windows_in_use = 0;

  bool is_in_use_ = false;
  std::size_t requests_ = 0;
  std::size_t finished_ = 0;
  std::uint64_t bytes_ = 0;
};

}  // namespace wds
