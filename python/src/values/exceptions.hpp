#pragma once

#include <exception>

#include "values/interpreter.hpp"

/// Carries Python's exceptions through the engine, and turns the engine's into Python's.
namespace wds::python {

/// Part of each C++ exception that stands for a Python one.
struct Raised {
  Object exception;
};

/// What a Python function is used for, which decides which of its exceptions mean bad data.
enum class Purpose {
  function,  ///< Only `DataError` does.
  storage    ///< So does any `OSError`.
};

/// Throws a C++ exception that holds the Python one. The interpreter's lock must be held.
[[noreturn]] void throw_raised(nb::python_error& error, Purpose purpose);

/// Runs code that uses Python, from any thread.
template <class Action>
auto with_python(Action action, Purpose purpose = Purpose::function) {
  const Locked locked;
  try {
    return action();
  } catch (nb::python_error& error) {
    throw_raised(error, purpose);
  }
}

/// One of the classes in `libwds._errors`.
nb::object error_class(const char* name);

/// Sets Python's current exception. One that came from Python is raised again as itself, with a note that
/// says which sample it was about.
void translate_exception(const std::exception_ptr& error, void* unused);

}  // namespace wds::python
