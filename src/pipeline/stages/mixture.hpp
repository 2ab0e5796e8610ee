#pragma once

#include "pipeline/runtime/cursor.hpp"
#include "wds/pipeline/mix.hpp"

/// The parts of a mixture, whose stage is in mix.cpp.
namespace wds::detail {

/// The facts after mixing branches that end in `inputs`.
Facts facts_of_mixture(const std::vector<Facts>& inputs, const Mixing& mixing);

std::unique_ptr<Cursor> open_mixture(const Node& node, const Scope& scope, const Mixing& mixing);

/// As `Stage::report`.
void report_branches(const Node& mix, const Mixing& mixing, const Scope& scope,
                     std::vector<SourceReport>& reports);

}  // namespace wds::detail
