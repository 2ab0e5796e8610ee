#include "views/table_rows.hpp"

#include <algorithm>

#include "format/catalog/sidecars.hpp"
#include "io/url.hpp"
#include "views/arrow_stream.hpp"

namespace wds {
namespace {

class RowSink final : public TableSink {
 public:
  RowSink(const TableRequest& request, std::string name, const std::stop_token& stop, const UseRow& use)
      : request_(request), file_(std::move(name)), stop_(stop), use_(use) {}

  void start_file(const std::string& name, std::vector<std::string> columns) override {
    file_ = shown(name);
    all_columns_ = std::move(columns);
    is_new_file_ = true;
  }

  void add(ArrowArrayStream& stream) override {
    ArrowStream rows(stream, file_);
    rows.read(numbers_among(rows.columns()), [&](std::span<const Value> row) { hand_on(row); });
  }

  void add(std::span<const Value> row) override {
    if (std::exchange(is_new_file_, false)) numbers_among(all_columns_);
    if (row.size() != request_.columns.size()) {
      throw UsageError(cat(file_, ": a row has ", row.size(), " cells; give one for each of ",
                           printable(join(request_.columns))));
    }
    hand_on(row);
  }

 private:
  /// Where the requested columns are among those names.
  std::vector<std::size_t> numbers_among(const std::vector<std::string>& names) const {
    std::vector<std::size_t> numbers;
    for (const std::string& wanted : request_.columns) {
      numbers.push_back(std::ranges::find(names, wanted) - names.begin());
      if (numbers.back() < names.size()) continue;
      const std::string message = cat(file_, ": it has no column for ", quote(wanted), "; use its columns ",
                                      printable(join(all_columns_.empty() ? names : all_columns_)));
      if (numbers.size() == 1) throw UsageError(message + ", and name that of the keys in the option key");
      throw MissingColumn(message);
    }
    return numbers;
  }

  void hand_on(std::span<const Value> row) const {
    throw_if_stopped(stop_);
    use_(row, file_);
  }

  const TableRequest& request_;
  std::string file_;
  std::vector<std::string> all_columns_;
  bool is_new_file_ = false;
  const std::stop_token& stop_;
  const UseRow& use_;
};

}  // namespace

std::string read_rows(const Table& table, const std::vector<std::string>& columns,
                      const std::string& shard_url, Opener& opener, const UseRow& use) {
  if (!table.beside.empty() && !has_siblings(shard_url))
    throw UsageError(shown(shard_url) + ": no table can lie beside a command or a stream; name the files");
  const TableRequest request{columns, table.beside.empty() ? "" : beside_shard(shard_url, table.beside),
                             opener.options()};
  std::string name = request.file.empty() ? table.name : shown(request.file);
  RowSink sink(request, name, opener.stop(), use);
  const Interruptible interruptible(opener.stop());
  table.read(request, sink);
  return name;
}

std::string shown_cell(const Value& cell) {
  switch (cell.kind()) {
    case Value::Kind::none:
      return "null";
    case Value::Kind::integer:
      return cat(cell.integer());
    case Value::Kind::real:
      return cat(cell.real());
    case Value::Kind::text:
      return quote(cell.text());
    default:
      return cell.describe();
  }
}

std::optional<std::string> text_of_cell(const Value& cell) {
  if (cell.kind() == Value::Kind::text) return cell.text();
  if (cell.kind() == Value::Kind::bytes) return std::string(cell.bytes().view());
  return cell.kind() == Value::Kind::integer ? std::optional(cat(cell.integer())) : std::nullopt;
}

}  // namespace wds
