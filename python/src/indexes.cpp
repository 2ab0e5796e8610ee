// Writing indexes, and random access through them.

#include "module.hpp"
#include "values/arguments.hpp"
#include "values/exceptions.hpp"
#include "values/items.hpp"
#include "values/shards.hpp"
#include "wds/format/index.hpp"
#include "wds/format/indexed_dataset.hpp"

namespace wds::python {
namespace {

nb::list write_indexes(nb::handle arguments) {
  const Arguments given(arguments);
  IndexOptions options{.output = given.text("output"),
                       .threads = given.get<unsigned>("threads"),
                       .allow_missing_end_marker = given.get<bool>("allow_missing_end_marker"),
                       .io = io_options_from(given.nested("io"))};
  if (given.has("on_progress")) {
    options.on_progress = [report = given.function("on_progress")](std::size_t done, std::size_t total) {
      with_python([&] { report.get()(done, total); });
    };
  }
  const Shards shards = shards_from(given.nested("shards"));
  std::vector<WrittenIndex> written;
  run_interruptibly([&] { written = write_index(shards, options); });
  nb::list list;
  for (const WrittenIndex& index : written)
    list.append(nb::make_tuple(to_str(index.path.string()), index.shards, index.samples));
  return list;
}

void open_dataset(IndexedDataset* self, nb::handle arguments) {
  const Arguments given(arguments);
  const Shards shards = shards_from(given.nested("shards"));
  const IndexedOptions options{read_options_from(given), given.get<std::size_t>("open_shards"),
                               io_options_from(given.nested("io"))};
  run_interruptibly([&] { new (self) IndexedDataset(shards, options); });
}

template <class Fetch>
nb::object fetched(Fetch fetch) {
  std::optional<Sample> sample;
  run_interruptibly([&] { sample = fetch(); });
  return sample ? to_python(*sample) : nb::none();
}

}  // namespace

void bind_indexes(nb::module_& module) {
  module.def("write_index", write_indexes);
  nb::class_<IndexedDataset>(module, "IndexedDataset")
      .def("__init__", open_dataset)
      .def("size", &IndexedDataset::size)
      .def("at", [](const IndexedDataset& self,
                    std::uint64_t index) { return fetched([&] { return self.at(index); }); })
      .def("find", [](const IndexedDataset& self, nb::handle key) {
        return fetched([&, text = text_of(key)] { return self.find(text); });
      });
}

}  // namespace wds::python
