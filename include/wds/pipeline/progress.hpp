#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "wds/pipeline/loader.hpp"

namespace wds {

/// A progress bar on standard error, with the rate and the time left. Where that is no terminal, it prints
/// a line now and then instead.
class Progress {
 public:
  /// Counts from `done` to `total`, if that is known.
  Progress(const std::string& label, std::optional<std::uint64_t> total, std::uint64_t done = 0,
           bool shown = true);

  /// For one epoch of a loader, counting from where a resumed one goes on. It shows on rank 0 only.
  Progress(const LoaderBase& loader, std::uint64_t epoch);

  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  /// Prints the final count.
  ~Progress();

  /// Counts steps. `note`, such as the loss, is shown after the figures.
  void advance(std::uint64_t steps = 1, const std::string& note = {});

 private:
  using Clock = std::chrono::steady_clock;
  void print(bool final);

  std::string label_;
  std::optional<std::uint64_t> total_;
  std::uint64_t first_;
  std::uint64_t done_;
  bool shown_;
  bool terminal_;
  std::string note_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point printed_ = start_;
};

}  // namespace wds
