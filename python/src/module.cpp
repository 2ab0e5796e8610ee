// The module `libwds._core`. Only the Python files beside it use it.

#include <sys/mman.h>

#include <cerrno>

#include "core/errors.hpp"
#include "io/url.hpp"
#include "module.hpp"
#include "values/exceptions.hpp"
#include "values/shards.hpp"
#include "wds/core/warning.hpp"

NB_MODULE(_core, module) {  // NOLINT: The names and the casts are nanobind's.
  using namespace wds::python;
  // Objects that a stalled thread still uses at the exit are kept on purpose.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_exception);
  module.attr("version") = WDS_VERSION;
  module.def("begin_exit", begin_exit);
  module.def("prepare_for_exit", prepare_for_exit);
  // Python's own `os.memfd_create` is missing from some builds, such as conda's.
  module.def("shared_memory_file", [] {
    const int file = ::memfd_create("libwds", MFD_CLOEXEC);
    if (file < 0) wds::throw_system_error("cannot make shared memory", errno, "use fewer processes");
    return file;
  });
  module.def("redacted", [](nb::handle url) { return to_str(wds::redacted(text_of(url))); });
  module.def("set_warning_sink", [](nb::handle function) {
    const Object sink(function);
    const Unlocked unlocked;
    wds::set_warning_sink(
        [sink](const std::string& message) { with_python([&] { sink.get()(to_str(message)); }); });
  });
  bind_plan(module);
  bind_generator_input(module);
  bind_loader(module);
  bind_collectives(module);
  bind_augment(module);
  bind_codecs(module);
  bind_format_support(module);
  bind_writers(module);
  bind_indexes(module);
  bind_shards(module);
  bind_jobs(module);
  bind_streams(module);
  bind_tar_members(module);
}
