// Paths and URLs as plain streams of bytes, for `libwds.compat`.

#include <mutex>

#include "core/fork.hpp"
#include "io/local/rewrite.hpp"
#include "io/spec/braces.hpp"
#include "io/spec/spec.hpp"
#include "io/url.hpp"
#include "module.hpp"
#include "values/arguments.hpp"
#include "wds/core/error.hpp"

namespace wds::python {
namespace {

/// A `ByteSource` or a `ByteSink`, whose waits Ctrl-C stops.
template <class End>
class Stream {
 public:
  using Open = std::unique_ptr<End> (*)(Opener&, const std::string&);

  Stream(nb::handle url, nb::handle io, Open open)
      : opener_(io_options_from(Arguments(io)), stop_.get_token()) {
    run_interruptibly([&, name = text_of(url)] { end_ = open(opener_, name); }, stop_);
  }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() {
    if (forks_ == fork_count()) {
      const Unlocked unlocked;
      stop_.request_stop();
      end_.reset();
    } else {  // The unfinished file or the running command is the parent's.
      [[maybe_unused]] const End* abandoned = end_.release();
    }
  }

  /// Calls `action(end)`.
  template <class Action>
  void use(Action action) {
    if (forks_ != fork_count())
      throw UsageError("this stream was opened before a fork; open it in the process that uses it");
    const auto guarded = [&] {
      const std::scoped_lock lock(mutex_);
      action(*end_);
    };
    run_interruptibly(guarded, stop_);
  }

 private:
  std::stop_source stop_;
  Opener opener_;
  std::mutex mutex_;
  std::unique_ptr<End> end_;
  unsigned forks_ = fork_count();
};

using Source = Stream<ByteSource>;
using Sink = Stream<ByteSink>;

nb::list list_of(const std::vector<std::string>& urls) {
  nb::list list;
  for (const std::string& url : urls) list.append(to_str(url));
  return list;
}

void bind_source(nb::module_& module) {
  nb::class_<Source>(module, "Source")
      .def("__init__",
           [](Source* self, nb::handle url, nb::handle io) {
             new (self)
                 Source(url, io, [](Opener& opener, const std::string& at) { return opener.open(at); });
           })
      .def("read", [](Source& self, std::size_t most) {
        const Bytes room = Bytes::allocate(most);
        std::size_t size = 0;
        self.use([&](ByteSource& source) { size = source.read(room.span()); });
        return nb::bytes(room.data(), size);
      });
}

void bind_sink(nb::module_& module) {
  nb::class_<Sink>(module, "Sink")
      .def("__init__",
           [](Sink* self, nb::handle url, nb::handle io) {
             new (self)
                 Sink(url, io, [](Opener& opener, const std::string& at) { return opener.create(at, true); });
           })
      .def("write",
           [](Sink& self, const nb::bytes& data) {
             const std::string_view bytes(data.c_str(), data.size());
             self.use([&](ByteSink& sink) { sink.write(bytes); });
           })
      .def("commit", [](Sink& self) { self.use([](ByteSink& sink) { sink.commit(); }); });
}

}  // namespace

void bind_streams(nb::module_& module) {
  bind_source(module);
  bind_sink(module);
  module.def("scheme_of", [](nb::handle url) { return to_str(scheme_of(text_of(url))); });
  module.def("rewritten", [](nb::handle url) { return to_str(rewritten(text_of(url))); });
  module.def("with_variables", [](nb::handle spec) { return to_str(with_variables(text_of(spec))); });
  module.def("local_path", [](nb::handle url) {
    const std::optional<std::string> path = local_path(text_of(url));
    return path ? nb::object(to_str(*path)) : nb::none();
  });
  module.def("expand_braces",
             [](nb::handle pattern) { return list_of(expand_braces(text_of(pattern), Limits().shards)); });
  module.def("expand_spec", [](nb::handle spec, nb::handle io) {
    std::vector<std::string> urls;
    run_interruptibly([&, text = text_of(spec), options = io_options_from(Arguments(io))] {
      Opener opener(options);
      urls = expand_spec(text, opener);
    });
    return list_of(urls);
  });
}

}  // namespace wds::python
