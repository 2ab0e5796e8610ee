#pragma once

#include <functional>
#include <nlohmann/json.hpp>

#include "cli/commands.hpp"

namespace wds::cli {

/// A row's values by column. Those of a CSV or TSV file are all texts.
using Row = nlohmann::ordered_json;

enum class TableKind { json_lines, semicolons, other_delimiter };

/// Whether the words of a line, cut at anything that could be a delimiter, name the columns.
using IsHeader = std::function<bool(const std::vector<std::string>& words)>;

/// Reads a CSV, TSV or JSON Lines file, and calls `use(line, row)` for each row that is not empty. `line` is
/// where the row starts. Titles above a header, and comments in JSON Lines, are passed over.
TableKind read_table(const ManifestFlags& flags, const IsHeader& is_header,
                     const std::function<void(std::uint64_t line, Row row)>& use);

/// Throws a `DataError` about that line of the table.
[[noreturn]] void fail_in_table(const ManifestFlags& flags, std::uint64_t line, const std::string& cause);

/// A column's name as it is compared: in lower case, with "_" for spaces and hyphens.
std::string comparable_column(std::string_view name);

}  // namespace wds::cli
