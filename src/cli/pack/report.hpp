#pragma once

#include <set>

#include "cli/pack/sample_store.hpp"

namespace wds::cli {

/// The fields that only some samples have.
std::set<std::string> optional_fields(const SampleStore::Totals& totals);

/// Prints the fields that were written and, if the shards have a `spec`, the lines that read them.
void print_fields_and_usage(const SampleStore::Totals& totals, const std::vector<std::string>& json_members,
                            const std::string& spec);

}  // namespace wds::cli
