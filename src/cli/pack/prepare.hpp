#pragma once

#include "cli/commands.hpp"
#include "cli/pack/sample_store.hpp"

namespace wds::cli {

/// Throws `UsageError` for wrong flags, so that this comes before any long work.
void check_flags(const PrepareFlags& flags);

/// The name that a field has after the preparation.
std::string prepared_name(const std::string& field, const PrepareFlags& flags);

/// Fills and seals `prepared` with the samples of `store`, with their JPEGs rewritten as the flags say.
void prepare_jpegs(const SampleStore& store, const PrepareFlags& flags, unsigned threads,
                   SampleStore& prepared);

}  // namespace wds::cli
