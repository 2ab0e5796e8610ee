#pragma once

#include "values/interpreter.hpp"

/// The parts of the module `libwds._core`.
namespace wds::python {

void bind_plan(nb::module_& module);
void bind_generator_input(nb::module_& module);
void bind_loader(nb::module_& module);
void bind_collectives(nb::module_& module);
void bind_augment(nb::module_& module);
void bind_codecs(nb::module_& module);
void bind_format_support(nb::module_& module);
void bind_writers(nb::module_& module);
void bind_indexes(nb::module_& module);
void bind_jobs(nb::module_& module);
void bind_streams(nb::module_& module);
void bind_tar_members(nb::module_& module);

}  // namespace wds::python
