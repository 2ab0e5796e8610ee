#include "values/exceptions.hpp"

#include "core/cancel.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds::python {
namespace {

template <class Base>
struct RaisedAs : Base, Raised {
  RaisedAs(const std::string& message, Object raised) : Base(message), Raised{std::move(raised)} {}
};

/// Takes the exception, with its traceback attached, as an `except` clause would.
nb::object exception_of(nb::python_error& error) {
  error.restore();
  PyObject* type = nullptr;
  PyObject* value = nullptr;
  PyObject* traceback = nullptr;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  if (traceback != nullptr) PyException_SetTraceback(value, traceback);
  Py_XDECREF(type);
  Py_XDECREF(traceback);
  return nb::steal(value);
}

/// Raises the Python exception that is nested in `error`, if there is one. Each level's message is a place,
/// followed by the message of the next.
bool raise_original(const std::exception& error, std::string_view whole_message) {
  if (const auto* raised = dynamic_cast<const Raised*>(&error)) {
    const nb::handle exception = raised->exception.get();
    const std::size_t own_size = std::string_view(error.what()).size() + 2;
    if (whole_message.size() > own_size) {
      const nb::str note = to_str(cat("libwds: ", whole_message.substr(0, whole_message.size() - own_size)));
      error_class("add_note")(exception, note);
    }
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
    return true;
  }
  try {
    std::rethrow_if_nested(error);
  } catch (const std::exception& inner) {
    return raise_original(inner, whole_message);
  }
  return false;
}

/// C++ programs are told which accessor of a `Value` to use, which means nothing in Python.
std::string for_python(std::string message) {
  if (const std::size_t advice = message.rfind("; use ."); advice != std::string::npos) {
    const bool is_undecoded = message.find("add .decode()", advice) != std::string::npos;
    message.resize(advice);
    message += is_undecoded ? "; decode it first" : "; convert it, or use another field or extension";
  }
  return message;
}

const char* class_name_of(const Error& error) {
  if (dynamic_cast<const UsageError*>(&error) != nullptr) return "UsageError";
  if (dynamic_cast<const NotFoundError*>(&error) != nullptr) return "NotFoundError";
  if (dynamic_cast<const ResourceError*>(&error) != nullptr) return "ResourceError";
  if (dynamic_cast<const IoError*>(&error) != nullptr) return "IoError";
  if (dynamic_cast<const DataError*>(&error) != nullptr) return "DataError";
  return dynamic_cast<const GroupError*>(&error) != nullptr ? "GroupError" : "Error";
}

}  // namespace

nb::object error_class(const char* name) { return nb::module_::import_("libwds._errors").attr(name); }

void throw_raised(nb::python_error& error, Purpose purpose) {
  const nb::object exception = exception_of(error);
  const auto is_a = [&](nb::handle type) {
    return PyErr_GivenExceptionMatches(exception.ptr(), type.ptr()) != 0;
  };
  const std::string message = printable(text_of(error_class("describe")(exception)));
  const Object raised(exception);
  if (is_a(error_class("DataError"))) throw RaisedAs<DataError>(message, raised);
  if (purpose == Purpose::storage && is_a(PyExc_FileNotFoundError))
    throw RaisedAs<NotFoundError>(message, raised);
  if (purpose == Purpose::storage && is_a(PyExc_OSError)) throw RaisedAs<IoError>(message, raised);
  throw RaisedAs<std::runtime_error>(message, raised);
}

void translate_exception(const std::exception_ptr& error, void* /*unused*/) {
  if (is_daemon_at_exit()) return PyErr_SetNone(PyExc_SystemExit);  // This ends a thread quietly.
  try {
    std::rethrow_exception(error);
  } catch (const Cancelled&) {
    PyErr_SetString(error_class("UsageError").ptr(), "this work has been stopped; start it again");
  } catch (const std::exception& caught) {
    if (raise_original(caught, caught.what())) return;
    const auto* own = dynamic_cast<const Error*>(&caught);
    if (own == nullptr) throw;
    PyErr_SetObject(error_class(class_name_of(*own)).ptr(), to_str(for_python(caught.what())).ptr());
  }
}

}  // namespace wds::python
