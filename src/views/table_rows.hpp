#pragma once

#include "io/opener.hpp"
#include "wds/core/error.hpp"
#include "wds/views/table.hpp"

namespace wds {

/// A table lacks a column, which an earlier one may have.
class MissingColumn : public UsageError {
 public:
  using UsageError::UsageError;
};

/// Gets a row's cells, with the key's first, and the name of the file that it is from.
using UseRow = std::function<void(std::span<const Value> cells, const std::string& file)>;

/// Reads those columns of a table, or for a table beside the shards of the one beside `shard_url`. Returns
/// the name of what it has read.
std::string read_rows(const Table& table, const std::vector<std::string>& columns,
                      const std::string& shard_url, Opener& opener, const UseRow& use);

/// A cell as messages show it.
std::string shown_cell(const Value& cell);

/// A text, bytes or a whole number as a text by which cells are compared. Nothing for other cells.
std::optional<std::string> text_of_cell(const Value& cell);

}  // namespace wds
