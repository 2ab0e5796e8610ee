#pragma once

#include "format/tar/sample_parser.hpp"
#include "pipeline/runtime/stage_log.hpp"

namespace wds::detail {

/// Counts the unnumbered samples that a reading stage has met at one of its inputs, and throws for symbolic
/// links unless errors are skipped or it only warns of them. These samples take no position, so their losses
/// have a log of their own.
void report_unnumbered(const Node& node, const Scope& scope, bool warns_of_links, std::uint64_t input,
                       const std::vector<UnnumberedSample>& samples);

}  // namespace wds::detail
