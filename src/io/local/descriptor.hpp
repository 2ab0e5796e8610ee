#pragma once

#include <unistd.h>

#include <chrono>
#include <optional>
#include <stop_token>
#include <utility>

namespace wds {

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) ::close(number_);
  }

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

  /// Waits until `poll` reports `events` or an end. False after `timeout`; `Cancelled` on a stop.
  bool await(short events, const std::stop_token& stop,
             std::optional<std::chrono::duration<double>> timeout = {}) const;

 private:
  int number_ = -1;
};

}  // namespace wds
