#pragma once

#include "values/arguments.hpp"

namespace wds::python {

/// The shards that Python's `Shards` names, with its view.
Shards shards_from(const Arguments& shards);

void bind_shards(nb::module_& module);

}  // namespace wds::python
