#pragma once

#include "format/view/view_step.hpp"
#include "wds/views/table.hpp"

namespace wds {

/// A table, how it is attached, and the table that was attached before it.
struct detail::KeyedTable {
  Table table;
  TableOptions options;
  std::shared_ptr<const KeyedTable> earlier;
};

/// What a step keeps of a row.
struct RowSummary {
  std::string text{};
  /// Then `text` says what is wrong with the row, which is an error only if a member of the view has it.
  bool is_fault = false;
};

/// What a step asks of a table.
struct RowQuery {
  std::vector<std::string> columns{};
  std::function<RowSummary(std::span<const Value> cells)> summarise{};
  bool searches_earlier_tables = false;  ///< The latest table that has the columns is taken.
  bool needs_samples = false;            ///< A row that no sample has is an error.
  bool is_blocklist = false;  ///< Keys may repeat, in the table and among the samples, and need not match.
  bool treats_missing_as_null =
      false;               ///< A sample that is kept with no row gets the summary of one of nulls.
  bool is_lookup = false;  ///< All stored samples get their rows, and `missing` does not apply.
};

/// The summary of each stored sample's row, if it has one.
using ShardRows = std::vector<std::optional<std::string>>;
using UseShardRows = std::function<void(std::size_t shard, detail::Members& members, const ShardRows& rows)>;

/// Finds the rows of the samples, and calls `use` for each shard in turn. Members with no row have by then
/// been dealt with as the table's option `missing` says. Memory does not grow with the table.
void join_rows(const detail::KeyedTable& table, const RowQuery& query, const ShardList& shards,
               Opener& opener, const UseShardRows& use);

}  // namespace wds
