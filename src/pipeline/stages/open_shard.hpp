#pragma once

#include <algorithm>

#include "format/joined_reader.hpp"
#include "format/selection.hpp"
#include "wds/pipeline/item.hpp"

namespace wds::detail {

/// A shard's samples take neighbouring positions: also bad ones, and lost ones that were counted or that the
/// saved run had passed. Indexes count from the shard's `begin`, and leave out the samples that are not
/// selected.
struct OpenShard {
  Item item;
  std::uint64_t number = 0;
  std::uint64_t index = 0;                   ///< Of the next sample.
  std::optional<std::uint64_t> end{};        ///< Where its positions end, if that is known.
  std::uint64_t known_end = 0;               ///< Its positions reach at least this far.
  std::optional<std::uint64_t> lost_from{};  ///< Samples from here on are not read.
  std::unique_ptr<JoinedReader> reader{};
  std::optional<ShardReader::Known> known{};  ///< The latest place in it that the saved run has noted.
  bool is_known_new = false;                  ///< The reader has not been told of that place yet.
  bool is_compared = false;                   ///< With what the saved run has noted.
  bool follows_piece = false;                 ///< Its reader comes from an earlier piece of the same file.
  bool logged = false;
  bool nears_end = false;
  bool was_asked_early = false;
  std::optional<bool> is_remote{};  ///< Known once a sample has been read.

  const Shard& shard() const { return item.as<Shard>(); }

  /// The number in the whole file of the next sample, which must exist.
  std::uint64_t sample_in_file() const {
    return shard().selected ? shard().selected->numbers.at(index - shard().begin) : index;
  }

  /// The next sample in the file that is not wanted, or 0 where reading ahead wastes little.
  std::uint64_t run_end() const {
    if (!shard().selected) return follows_piece ? shard().end.value_or(0) : 0;
    const auto& runs = shard().selected->numbers.ranges();
    return std::ranges::upper_bound(runs, sample_in_file(), {}, &Selection::Range::end)->end;
  }
};

}  // namespace wds::detail
