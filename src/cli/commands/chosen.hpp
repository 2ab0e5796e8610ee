#pragma once

#include "cli/flags.hpp"

namespace wds::cli {

/// The samples that `--step` or `--key` names, each with its step. `samples` may decode the flags' own.
std::vector<std::pair<Sample, std::uint64_t>> chosen_samples(const PipelineFlags& flags,
                                                             const Pipeline<Sample>& samples);

}  // namespace wds::cli
