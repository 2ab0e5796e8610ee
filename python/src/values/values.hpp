#pragma once

#include <optional>

#include "values/interpreter.hpp"
#include "wds/core/value.hpp"

/// The values of fields, in either direction. All of this needs the interpreter's lock.
namespace wds::python {

/// Arrays become NumPy arrays that share their memory. Everything else is copied.
nb::object to_python(const Value& value);
nb::object to_python(const Array& array);

/// Bytes, texts and numbers become the engine's own kinds. Any other object is kept as it is, so that the
/// next Python function gets that very object.
Value from_python(nb::handle object);

/// Keeps any object as it is.
Value kept_object(nb::handle object);

/// The object that `kept_object` kept, or null if the value is of another kind.
nb::handle object_in(const Value& value);

/// Where the copy of an array goes.
using ArrayAllocator = std::function<Array(DType, Shape)>;

/// A copy of a NumPy array or scalar, or of a tensor on the CPU. Nothing for other objects, and for element
/// types that an `Array` cannot have.
std::optional<Array> array_from(nb::handle object, const ArrayAllocator& allocate = {});

/// A copy of the content of `bytes` or any other buffer.
Bytes bytes_from(nb::handle buffer);

/// The same without a copy of a `bytes` object, which must outlive the result. It must not be written to.
Bytes borrowed_bytes(nb::handle buffer);

/// What an encoder takes for an object: arrays, lists and dicts of arrays, or JSON.
Value storable_from(nb::handle object);

}  // namespace wds::python
