#pragma once

#include "values/interpreter.hpp"

/// What the engine must know of the Python objects that it only carries. The interpreter's lock must be held.
namespace wds::python {

/// Roughly how many bytes an object keeps alive, with all that it refers to.
std::size_t memory_of(nb::handle object);

/// An equal object that shares nothing changeable with this one. What Python cannot copy, such as an open
/// file, stays shared.
nb::object unshared(nb::handle object);

}  // namespace wds::python
