#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "wds/core/value.hpp"
#include "wds/format/shard.hpp"

/// Arrow's C stream interface, as Arrow's "arrow/c/abi.h" and nanoarrow define it.
struct ArrowArrayStream;

namespace wds {

/// What a view wants of a table.
struct TableRequest {
  std::vector<std::string> columns;  ///< The key's comes first.
  std::string file;                  ///< For a table beside the shards: the path or URL of the one to read.
  IoOptions io;
};

/// A row with this key stands for the samples that have none. By it, a table that works out a condition
/// itself says whether a row of nulls meets that.
inline constexpr std::string_view key_of_missing_rows = "/no row/";

/// Takes the rows of a table, in any number of pieces.
class TableSink {
 public:
  virtual ~TableSink() = default;

  /// Names the file that the next rows come from, and all of its columns. A table that adds single rows says
  /// by this that it lacks a requested one.
  virtual void start_file(const std::string& name, std::vector<std::string> columns) = 0;

  /// Reads a stream of record batches to its end, and releases it. Columns that were not requested are passed
  /// over. Booleans become the numbers 0 and 1, and lists of numbers become arrays.
  virtual void add(ArrowArrayStream& stream) = 0;

  /// Adds one row, with a cell for each requested column. A `Value` with no content is a null.
  virtual void add(std::span<const Value> row) = 0;
};

/// Rows that belong to samples by their keys. It is read once for each step of a view, and never held whole.
struct Table {
  std::string name{};  ///< For messages.
  /// It may be called from any thread, and from several at once.
  std::function<void(const TableRequest&, TableSink&)> read{};
  /// If set, each shard has a table of its own, which has this ending in place of ".tar".
  std::string beside{};
};

/// A table from a function that starts an Arrow stream, as `arrow::ExportRecordBatchReader` does.
Table arrow_table(std::string name, std::function<void(ArrowArrayStream* out)> open);

/// The tables beside the shards: with ".parquet", 00000.tar has 00000.parquet. `open` gets that file's URL.
Table beside(std::string ending, std::function<void(const std::string& file, ArrowArrayStream* out)> open);

/// A table with these keys in its column "key", and the weights, if there are any, in its column "weight".
Table key_list(std::vector<std::string> keys, std::vector<double> weights = {});

/// The same from a text file with a key on each line. A weight follows its key after a tab.
Table key_file(std::string url);

/// How `Shards::with_table` attaches a table.
struct TableOptions {
  std::string key = "key";  ///< The column that holds the samples' keys, as texts.
  /// If set, `key` is matched with this column of an earlier table, such as "uid", and not with the keys.
  std::string on{};
  /// New fields, each with the column that fills it. They replace the shards' fields of the same names. A
  /// text is stored as it is, and any other cell as the field's extension says.
  std::map<std::string, std::string> columns{};
  /// For a sample with no row, or with a null in one of `columns`. To `where`, one that is kept has a row of
  /// nulls. It keeps its weight.
  Missing missing = Missing::error;
};

/// How `Shards::only`, `Shards::without` and `Shards::weighted` take a list of keys.
struct KeyOptions {
  /// If set, they are values of this column of a table, such as "uid", and not the samples' keys.
  std::string column{};
  /// Whether to pass over keys that no sample has, which are otherwise an error.
  bool ignore_missing = false;
};

}  // namespace wds
