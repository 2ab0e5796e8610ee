#pragma once

#include <algorithm>

#include "wds/io/byte_source.hpp"

namespace wds {

/// The ranges, with each joined to the one before it if it follows within `gap` bytes.
inline std::vector<ByteRange> join_ranges(const std::vector<ByteRange>& ranges, std::uint64_t gap) {
  std::vector<ByteRange> joined;
  for (const ByteRange& range : ranges) {
    if (joined.empty() || range.begin < joined.back().end || range.begin - joined.back().end > gap)
      joined.push_back(range);
    joined.back().end = range.end;
  }
  return joined;
}

/// The first range from number `first` on that holds `offset`, or else the number of ranges.
inline std::size_t find_range(const std::vector<ByteRange>& ranges, std::size_t first, std::uint64_t offset) {
  while (first < ranges.size() && (offset < ranges[first].begin || offset >= ranges[first].end)) ++first;
  return first;
}

}  // namespace wds
