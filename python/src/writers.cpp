#include "writers.hpp"

#include <nanobind/stl/string.h>

#include <mutex>

#include "core/fork.hpp"
#include "core/text.hpp"
#include "io/url.hpp"
#include "module.hpp"
#include "values/arguments.hpp"
#include "values/exceptions.hpp"
#include "values/items.hpp"
#include "wds/audio.hpp"
#include "wds/codec/writer.hpp"
#include "wds/core/error.hpp"
#include "wds/image.hpp"

namespace wds::python {

std::vector<Encoder> all_encoders(const Arguments& given) {
  std::vector<Encoder> encoders = image::encoders(given.get<int>("jpeg_quality"));
  for (Encoder& encoder : audio::encoders()) encoders.push_back(std::move(encoder));
  return encoders;
}

Sample storable_sample(const nb::dict& dict) {
  if (!dict.contains("__key__"))
    throw UsageError(R"(the sample has no key; give it one, as in {"__key__": "0017", ...})");
  Sample sample{.key = Arguments(dict).text("__key__")};
  for (const auto& [key, value] : dict) {
    const std::string name = text_of(key);
    if (name == "__key__" || name == "__url__" || name == "__mask__") continue;
    try {
      sample.fields.set(name, storable_from(value));
    } catch (const UsageError& error) {
      throw UsageError(
          cat("cannot write sample ", quote(sample.key), ", field ", quote(name), ": ", error.what()));
    }
  }
  return sample;
}

namespace {

WriteOptions write_options_from(const Arguments& given) {
  return {given.text("compression"), all_encoders(given), given.get<bool>("overwrite"),
          given.get<bool>("index"), io_options_from(given.nested("io"))};
}

/// A writer that several of Python's threads may share. Ctrl-C stops an upload, and with it the writer.
template <class Writer>
class SharedWriter {
 public:
  template <class Options>
  SharedWriter(const std::string& url, const Options& options) : is_local_(local_path(url).has_value()) {
    run([&] { writer_ = std::make_unique<Writer>(url, options); });
  }
  SharedWriter(const SharedWriter&) = delete;
  SharedWriter& operator=(const SharedWriter&) = delete;
  ~SharedWriter() {
    if (forks_ == fork_count()) {
      const Unlocked unlocked;
      stop_.request_stop();
      try {
        if (writer_) writer_->discard();
      } catch (...) {  // The index could not be completed, but it already says that the series is unfinished.
      }
    } else {  // The unfinished file is the parent's, so a forked child must not remove it.
      [[maybe_unused]] const Writer* abandoned = writer_.release();
    }
  }

  void write(const nb::dict& sample) {
    use([stored = storable_sample(sample)](Writer& writer) { writer.write(stored); });
  }

  void discard() {
    run([this] {
      if (writer_) writer_->discard();
    });
  }

  /// Ends a writer that was never closed, as its destructor does.
  void abandon() {
    run([this] { writer_.reset(); });
  }

  /// Calls `action(writer)`.
  template <class Action>
  void use(Action action) {
    run([&] {
      if (!writer_) throw UsageError("the writer was ended by the program's exit; close it earlier");
      action(*writer_);
    });
  }

 private:
  void run(const std::function<void()>& work) {
    const auto guarded = [&] {
      const std::scoped_lock lock(mutex_);
      work();
    };
    if (!is_local_) return run_interruptibly(guarded, stop_);
    const Unlocked unlocked;
    guarded();
  }

  bool is_local_;
  std::stop_source stop_;
  std::mutex mutex_;
  std::unique_ptr<Writer> writer_;
  unsigned forks_ = fork_count();
};

/// Collects the finished shards, so that Python's callback runs on the caller's thread and under no lock.
struct Series : SharedWriter<ShardWriter> {
  Series(const Arguments& given, const std::shared_ptr<std::vector<Shard>>& list)
      : SharedWriter(
            given.text("pattern"),
            ShardWriterOptions{given.get<std::uint64_t>("max_samples"), given.get<std::uint64_t>("max_bytes"),
                               given.optional<std::uint64_t>("first_shard"),
                               [list](const Shard& shard) { with_python([&] { list->push_back(shard); }); },
                               write_options_from(given)}),
        finished(list) {}

  nb::list take_finished() {
    nb::list shards;
    for (const Shard& shard : std::exchange(*finished, {})) shards.append(to_python(shard));
    return shards;
  }

  std::shared_ptr<std::vector<Shard>> finished;  ///< The interpreter's lock guards it.
};

}  // namespace

void bind_writers(nb::module_& module) {
  using Single = SharedWriter<TarWriter>;
  nb::class_<Single>(module, "TarWriter")
      .def("__init__",
           [](Single* self, nb::handle given) {
             new (self) Single(Arguments(given).text("url"), write_options_from(Arguments(given)));
           })
      .def("write", &Single::write)
      .def("discard", &Single::discard)
      .def("abandon", &Single::abandon)
      .def("close",
           [](Single& self) {
             Shard shard;
             self.use([&](TarWriter& writer) { shard = writer.close(); });
             return to_python(shard);
           })
      .def("size", [](Single& self) {
        std::uint64_t count = 0;
        std::uint64_t bytes = 0;
        self.use(
            [&](TarWriter& writer) { std::tie(count, bytes) = std::pair(writer.count(), writer.bytes()); });
        return nb::make_tuple(count, bytes);
      });
  nb::class_<Series>(module, "ShardWriter")
      .def("__init__",
           [](Series* self, nb::handle given) {
             new (self) Series(Arguments(given), std::make_shared<std::vector<Shard>>());
           })
      .def("write", [](Series& self, const nb::dict& sample) { self.write(sample); })
      .def("discard", [](Series& self) { self.discard(); })
      .def("abandon", [](Series& self) { self.abandon(); })
      .def("close", [](Series& self) { self.use([](ShardWriter& writer) { writer.close(); }); })
      .def("take_finished", &Series::take_finished);
  module.def(
      "encode",
      [](nb::handle value, nb::handle arguments) {
        const Arguments given(arguments);
        return to_python(Value(encode({given.text("field"), storable_from(value)}, all_encoders(given))));
      },
      nb::arg("value").none(), nb::arg("arguments"));
}

}  // namespace wds::python
