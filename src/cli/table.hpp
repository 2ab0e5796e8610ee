#pragma once

#include <functional>
#include <nlohmann/json.hpp>

#include "cli/commands.hpp"

namespace wds::cli {

/// A row's values by column. Those of a CSV or TSV file are all texts.
using Row = nlohmann::ordered_json;

/// Reads a CSV, TSV or JSON Lines file, and calls `use(line, row)` for each row that is not empty. `line` is
/// where the row starts. Returns whether the values have types, as those of JSON Lines do.
bool read_table(const ManifestFlags& flags, const std::function<void(std::uint64_t line, Row row)>& use);

/// Throws a `DataError` about that line of the table.
[[noreturn]] void fail_in_table(const ManifestFlags& flags, std::uint64_t line, const std::string& cause);

/// A column's name as it is compared: in lower case, with "_" for spaces and hyphens.
std::string comparable_column(std::string_view name);

}  // namespace wds::cli
