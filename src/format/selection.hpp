#pragma once

#include <cstdint>
#include <vector>

#include "wds/format/shard.hpp"

namespace wds::detail {

/// A set of numbers, such as some of a shard's samples, kept as ascending ranges.
class Selection {
 public:
  /// The numbers from `begin` up to, but without, `end`.
  struct Range {
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
  };

  Selection() = default;
  Selection(std::uint64_t begin, std::uint64_t end) { add(begin, end); }

  /// Adds a range, which must not begin before the last one does.
  void add(std::uint64_t begin, std::uint64_t end);

  const std::vector<Range>& ranges() const { return ranges_; }
  std::uint64_t size() const { return counts_.back(); }
  bool contains(std::uint64_t number) const;

  /// The n-th smallest of its numbers, counted from 0.
  std::uint64_t at(std::uint64_t n) const;

  /// `count` of its numbers, from the `first`-th on.
  Selection part(std::uint64_t first, std::uint64_t count) const;

  /// Its n-th number for each n in `places`, as far as it has that many.
  Selection picked(const Selection& places) const;

  /// Its numbers from `begin` up to `end`, renumbered so that `begin` becomes `to`.
  Selection moved(std::uint64_t begin, std::uint64_t end, std::uint64_t to) const;

 private:
  std::vector<Range> ranges_;
  std::vector<std::uint64_t> counts_{0};  // How many numbers lie before each range, and then in all.
};

/// The samples to read of a shard that skips some between its `begin` and its `end`.
struct SelectedSamples {
  Selection numbers;
  /// How many samples the stream's earlier pieces skip. A sample's random numbers follow from its place among
  /// both the selected and the skipped ones.
  std::uint64_t skipped_before = 0;
};

/// How many samples are to be read of a shard, if that is known.
std::optional<std::uint64_t> samples_in(const Shard& shard);

/// Which ones they are. The shard must have a count or an end.
Selection selection_of(const Shard& shard);

/// The piece of a shard that has only those samples, of which there must be at least one.
Shard piece_of(Shard shard, Selection samples, std::uint64_t skipped_before);

}  // namespace wds::detail
