#pragma once

#include <functional>

#include "cli/commands.hpp"

namespace wds::cli {

/// The sizes of the samples that are to be written, as they will be in a tar.
struct Inventory {
  std::uint64_t samples = 0;
  std::uint64_t bytes = 0;
  std::uint64_t largest = 0;

  void add(std::uint64_t sample_bytes) {
    ++samples;
    bytes += sample_bytes;
    largest = std::max(largest, sample_bytes);
  }
};

/// Before any long work, refuses a wrong pattern, a pattern that names one of the `inputs`, or a first shard
/// that exists. Then it makes the folder.
void prepare_output(const OutputFlags& flags, const std::vector<std::string>& inputs);

/// Writes all samples, shuffled if asked, to as few shards of even size as the flags allow, and lists the
/// shards.
void write_even_shards(const Inventory& inventory, const std::function<Sample(std::uint64_t)>& sample_at,
                       const OutputFlags& flags);

}  // namespace wds::cli
