#pragma once

#include "pipeline/plan/chain.hpp"
#include "pipeline/runtime/cursor.hpp"

namespace wds::detail {

/// How the processes of a rank can divide `whole`, which has that length. Nothing if they cannot.
///
/// A torch DataLoader asks for the length before it knows of any workers, so no way changes the number of
/// steps. docs/python.md lists the ways.
std::optional<Division> divide(const Program& whole, const Length& length, const LoaderOptions& options);

}  // namespace wds::detail
