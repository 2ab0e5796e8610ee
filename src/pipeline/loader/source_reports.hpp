#pragma once

#include "pipeline/runtime/cursor.hpp"
#include "wds/pipeline/loader_options.hpp"

namespace wds::detail {

/// What each branch of each mixture has given, by the logs in `scope.saved`.
std::vector<SourceReport> report_sources(const Program& program, const Scope& scope);

}  // namespace wds::detail
