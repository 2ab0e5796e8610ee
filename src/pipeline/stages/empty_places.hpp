#pragma once

#include "pipeline/runtime/stage_log.hpp"

namespace wds::detail {

/// A place at which a stage of the user's was about to take an input, and has said that it held nothing.
struct EmptyPlace {
  std::uint64_t output = 0;  ///< Zero stands for the start of the pass.
  std::uint64_t next_input = 0;
  std::uint64_t taken =
      0;  ///< The items that the stage itself had taken and given, which leaves out padding.
  std::uint64_t given = 0;

  bool operator==(const EmptyPlace&) const = default;
};

/// The last two such places. A stage that is opened at the first and does not come to the second has held
/// something after all.
struct EmptyPlaces {
  EmptyPlace before{};
  EmptyPlace last{};

  auto members() {
    return std::tie(before.output, before.next_input, before.taken, before.given, last.output,
                    last.next_input, last.taken, last.given);
  }

  /// Keeps only the first place of each output.
  void add(const EmptyPlace& place, StageLog& log) {
    if (place.output <= last.output) return;
    before = std::exchange(last, place);
    log.record_checkpoint(place.output, *this);
  }
};

}  // namespace wds::detail
