#include "values/objects.hpp"

#include <algorithm>
#include <optional>

namespace wds::python {
namespace {

constexpr int deepest = 12;

bool is_immutable(nb::handle object) {
  PyObject* own = object.ptr();
  return object.is_none() || PyLong_Check(own) || PyFloat_Check(own) || PyUnicode_Check(own) ||
         PyBytes_Check(own);
}

/// Measures an object and what it refers to. It looks at a bounded number of objects, whatever they are.
class Measurement {
 public:
  std::size_t of(nb::handle object, int depth) {
    constexpr std::size_t small_object = 32;
    PyObject* own = object.ptr();
    if (PyUnicode_Check(own) || PyBytes_Check(own) || PyByteArray_Check(own))
      return small_object + nb::len(object);
    if (is_immutable(object) || depth > deepest || visits_left_ == 0) return small_object;
    --visits_left_;
    if (PyList_Check(own) || PyTuple_Check(own)) return small_object + of_elements(object, depth);
    if (PyDict_Check(own)) return small_object + of_elements(nb::steal(PyDict_Values(own)), depth);
    // Code belongs to the program, not to a sample.
    if (PyType_Check(own) || PyModule_Check(own) || PyCallable_Check(own) != 0) return small_object;
    if (const std::optional<std::size_t> bytes = declared_bytes(object)) return small_object + *bytes;
    const nb::object referents = nb::module_::import_("gc").attr("get_referents")(object);
    const auto shallow = nb::cast<std::size_t>(nb::module_::import_("sys").attr("getsizeof")(object, 0));
    return shallow + of_elements(referents, depth);
  }

 private:
  /// Of a long sequence, evenly spaced elements stand for the rest.
  std::size_t of_elements(nb::handle sequence, int depth) {
    constexpr std::size_t most_measured = 32;
    const std::size_t size = nb::len(sequence);
    const std::size_t measured = std::min(size, most_measured);
    std::size_t total = 0;
    for (std::size_t i = 0; i < measured; ++i)
      total += sizeof(PyObject*) + of(sequence[i * size / measured], depth + 1);
    return measured == 0 ? 0 : total / measured * size;
  }

  /// Arrays and tensors say their size. Pillow hides its pixels, of which each takes up to four bytes.
  static std::optional<std::size_t> declared_bytes(nb::handle object) {
    std::size_t bytes = 0;
    if (nb::try_cast(nb::getattr(object, "nbytes", nb::none()), bytes)) return bytes;
    std::size_t width = 0;
    std::size_t height = 0;
    if (nb::try_cast(nb::getattr(object, "width", nb::none()), width) &&
        nb::try_cast(nb::getattr(object, "height", nb::none()), height) &&
        (nb::hasattr(object, "getbands") || nb::hasattr(object, "planes")))
      return width * height * 4;
    return std::nullopt;
  }

  std::size_t visits_left_ = 2000;
};

// The usual containers are copied here, since `deepcopy` takes a hundred times as long on a list of tokens.
nb::object copy_of(nb::handle object, int depth) {
  PyObject* own = object.ptr();
  if (is_immutable(object)) return nb::borrow(object);
  if (depth < deepest && (PyList_CheckExact(own) || PyTuple_CheckExact(own))) {
    nb::list copy;
    for (const nb::handle element : object) copy.append(copy_of(element, depth + 1));
    return PyList_CheckExact(own) ? nb::object(copy) : nb::object(nb::tuple(copy));
  }
  if (depth < deepest && PyDict_CheckExact(own)) {
    nb::dict copy;
    for (const auto& [key, value] : nb::borrow<nb::dict>(object)) copy[key] = copy_of(value, depth + 1);
    return copy;
  }
  try {
    return nb::module_::import_("copy").attr("deepcopy")(object);
  } catch (nb::python_error& error) {
    // torch does not copy a tensor that is part of a graph, and says so with a RuntimeError.
    if (!error.matches(PyExc_TypeError) && !error.matches(PyExc_RuntimeError)) throw;
    return nb::borrow(object);
  }
}

}  // namespace

std::size_t memory_of(nb::handle object) { return Measurement().of(object, 0); }

nb::object unshared(nb::handle object) { return copy_of(object, 0); }

}  // namespace wds::python
