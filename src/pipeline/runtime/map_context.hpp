#pragma once

#include "pipeline/plan/stage_spec.hpp"
#include "pipeline/runtime/batch_memory.hpp"
#include "wds/pipeline/loader_options.hpp"

namespace wds::detail {

/// What a map may use for one item.
struct MapContext {
  Random random;
  const LoaderOptions& options;
  const std::stop_token& stop;
  Unit input;
  BatchMemory& memory;
  std::uint64_t position;
  std::size_t& columns;   ///< How many arrays this item has taken from `memory`.
  bool draws_are_cached;  ///< As in `Node`.
};

/// What a rejected item holds in place of its value.
struct Rejection {
  const std::string* stage = nullptr;
  std::optional<Sample> sample{};  ///< With its fields' names, but not their values.

  std::string describe() const;
};

/// A stage that runs a function on each item. Its errors say which sample it was given, and its result keeps
/// that sample's identity and padding.
StageSpec function_spec(const std::string& name, std::optional<Unit> output,
                        std::function<void(Item&, MapContext&)> function);

/// The map that turns what `GapFiller::group` made into a batch.
StageSpec collate_spec(Unit output, Gather gather, bool keeps_rows);

/// The same for samples, which become a `Batch`.
StageSpec collate_samples_spec(Padding padding);

}  // namespace wds::detail
