// Python's `Shards`, whose tables are read by Python functions.

#include "values/shards.hpp"

#include <nanobind/stl/shared_ptr.h>

#include "format/view/view_step.hpp"
#include "io/spec/spec.hpp"
#include "values/exceptions.hpp"
#include "values/items.hpp"
#include "views/arrow_stream.hpp"

namespace wds::python {
namespace {

/// Lets Python read tables from wherever shards can be, with the same credentials.
class TableStorage {
 public:
  explicit TableStorage(const IoOptions& io) : opener_(io) {}

  nb::list expand(nb::handle spec) {
    nb::list urls;
    for (const std::string& url : unlocked([&, text = text_of(spec)] { return expand_spec(text, opener_); }))
      urls.append(to_str(url));
    return urls;
  }

  /// Some bytes of a file, and its size if that is known.
  nb::tuple read(nb::handle url, std::uint64_t offset, std::size_t size) {
    std::string bytes(size, '\0');
    const auto total = unlocked([&, name = text_of(url)] {
      if (!file_ || name != url_) file_ = opener_.open(name);
      url_ = name;
      file_->seek(offset, offset + size);
      bytes.resize(file_->read_fully(std::as_writable_bytes(std::span(bytes))));
      return file_->size();
    });
    return nb::make_tuple(nb::bytes(bytes.data(), bytes.size()), total);
  }

 private:
  template <class Action>
  std::invoke_result_t<Action> unlocked(Action action) {
    const Unlocked unlocked;
    const std::scoped_lock lock(mutex_);
    return action();
  }

  std::mutex mutex_;
  Opener opener_;
  std::string url_;
  std::unique_ptr<ByteSource> file_;
};

/// Python keeps one for each step of a view, since it makes the native shards anew for each use.
struct ViewCacheHandle {
  std::shared_ptr<detail::ViewCache> cache = std::make_shared<detail::ViewCache>();
};

/// What Python gives of a table at a time: an Arrow stream, or else cells, row after row.
struct TablePiece {
  /// Takes the next piece from a generator, and says whether there was one.
  bool take_from(nb::handle pieces) {
    const nb::object piece = nb::module_::import_("builtins").attr("next")(pieces, nb::none());
    if (piece.is_none()) return false;
    const Arguments given(piece);
    file = given.text("file");
    columns = given.texts("columns");
    if (given.has("stream")) {
      auto* own =
          static_cast<ArrowArrayStream*>(PyCapsule_GetPointer(given["stream"].ptr(), "arrow_array_stream"));
      if (own == nullptr) throw nb::python_error();
      stream.held = std::exchange(*own, {});
    } else {
      for (const nb::handle cell : given["cells"])
        cells.push_back(cell.is_none() ? Value() : from_python(cell));
    }
    return true;
  }

  std::string file;
  std::vector<std::string> columns;
  ArrowOwner<ArrowArrayStream> stream;
  std::vector<Value> cells;
};

Table table_from(const Arguments& table) {
  if (table.has("key_file")) return key_file(table.text("key_file"));
  const auto read = [start = table.function("read")](const TableRequest& request, TableSink& sink) {
    const Object pieces = with_python([&] {
      nb::list columns;
      for (const std::string& column : request.columns) columns.append(to_str(column));
      return Object(start.get()(columns, to_str(request.file), std::make_shared<TableStorage>(request.io)));
    });
    while (true) {
      TablePiece piece;
      if (!with_python([&] { return piece.take_from(pieces.get()); }, Purpose::storage)) return;
      if (!piece.file.empty()) sink.start_file(piece.file, piece.columns);
      if (piece.stream.held.release != nullptr) sink.add(piece.stream.held);
      for (std::size_t at = 0; at < piece.cells.size(); at += request.columns.size())
        sink.add(std::span(piece.cells).subspan(at, request.columns.size()));
    }
  };
  return {printable(table.text("name")), read, table.text("beside")};
}

Shards with_step(const Shards& shards, const Arguments& step) {
  const std::string method = step.text("method");
  const auto missing = [&] { return step.choice<Missing>("missing", {"error", "keep", "drop"}); };
  if (method == "joined_with")
    return shards.joined_with(shards_from(step.nested("other")), {missing(), step.texts("replace")});
  if (method == "with_table") {
    TableOptions options{.key = step.text("key"), .on = step.text("on"), .missing = missing()};
    for (const nb::handle field : step["columns"])
      options.columns[text_of(field)] = text_of(step["columns"][field]);
    return shards.with_table(table_from(step.nested("table")), options);
  }
  const std::string column = step.text("column");
  if (!step.has("keys"))
    return method == "where"      ? shards.where(column)
           : method == "weighted" ? shards.weighted(column)
                                  : shards.balanced(column);
  const Table keys = table_from(step.nested("keys"));
  const KeyOptions options{column, step.choice<int>("missing", {"error", "ignore"}) == 1};
  return method == "only"      ? shards.only(keys, options)
         : method == "without" ? shards.without(keys, options)
                               : shards.weighted(keys, options);
}

}  // namespace

Shards shards_from(const Arguments& shards) {
  if (shards.has("native")) return nb::cast<Shards>(shards["native"]);
  std::vector<Shard> listed;
  for (const nb::handle shard : shards["listed"]) listed.push_back(shard_from(shard));
  Shards result = listed.empty() ? Shards(shards.texts("specs")) : Shards(std::move(listed));
  if (shards.has("index")) result = result.with_index(shards.text("index"));
  if (!shards.get<bool>("sidecars")) result = result.without_sidecars();
  if (shards.get<bool>("unfinished")) result = result.allow_unfinished();
  for (const nb::handle step : shards["steps"]) {
    const auto before = result.view_steps();
    result = with_step(result, Arguments(step));
    if (result.view_steps() != before)
      result.view_steps().back()->cache = nb::cast<const ViewCacheHandle&>(step["cache"]).cache;
  }
  return result;
}

void bind_shards(nb::module_& module) {
  const nb::class_<Shards> shards_class(module, "Shards");
  nb::class_<ViewCacheHandle>(module, "ViewCache").def(nb::init());
  nb::class_<TableStorage>(module, "TableStorage")
      .def("expand", &TableStorage::expand)
      .def("read", &TableStorage::read);
  module.attr("key_of_missing_rows") = to_str(key_of_missing_rows);
  module.def("check_shards", [](nb::handle shards) { shards_from(Arguments(shards)); });
  module.def("save_view", [](nb::handle arguments) {
    const Arguments given(arguments);
    run_interruptibly([shards = shards_from(given.nested("shards")), url = given.text("path"),
                       io = io_options_from(given.nested("io"))] { shards.save(url, io); });
  });
  module.def("count_samples", [](nb::handle arguments) {
    const Arguments given(arguments);
    std::uint64_t count = 0;
    run_interruptibly([&, shards = shards_from(given.nested("shards")),
                       io = io_options_from(given.nested("io"))] { count = shards.count(io); });
    return count;
  });
}

}  // namespace wds::python
