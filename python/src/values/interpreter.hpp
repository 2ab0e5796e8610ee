#pragma once

#include <nanobind/nanobind.h>

#include <chrono>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

/// How the engine's threads and the Python interpreter live together.
///
/// There is one rule: whoever waits for the engine must not hold the interpreter's lock, since the engine may
/// be waiting for a Python function.
namespace wds::python {

namespace nb = nanobind;

/// How long a wait may last before it looks for Ctrl-C.
inline constexpr std::chrono::milliseconds between_signal_checks{50};

/// Whether this thread is one of the engine's, which is running a Python function.
bool is_engine_thread();

/// Holds the interpreter's lock, on any thread. Once the interpreter is exiting, it throws `Cancelled`.
class Locked {
 public:
  Locked();
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

/// Gives up the interpreter's lock for a while.
class Unlocked {
 public:
  Unlocked() : state_(PyEval_SaveThread()) {}
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() { PyEval_RestoreThread(state_); }

 private:
  PyThreadState* state_;
};

/// A reference to a Python object that can be copied and destroyed without the interpreter's lock.
class Object {
 public:
  Object() = default;
  explicit Object(nb::handle object);

  nb::handle get() const { return object_.get(); }

 private:
  std::shared_ptr<PyObject> object_;
};

/// Runs work that may wait for long, such as a request to a server, and lets Ctrl-C stop it through `stop`.
void run_interruptibly(const std::function<void()>& work, const std::stop_source& stop = {});

/// Runs work that waits for the engine's threads to end. If a user's function keeps one of them busy, the
/// work goes on in the background after 0.3 s. So it is also safe on one of those very threads, where
/// the garbage collector may run.
void finish_soon(std::function<void()> work) noexcept;

/// Says that this thread is about to close all loaders and writers, since the program ends.
void begin_exit();

/// Whether this is one of Python's daemon threads, whose loaders and writers the exit is taking away.
bool is_daemon_at_exit();

/// From now on no thread enters the interpreter, and no reference is given back.
void prepare_for_exit();

/// Text in either direction. Bytes that are not UTF-8, as in some file names, survive the round trip.
nb::str to_str(std::string_view text);
std::string text_of(nb::handle text);

}  // namespace wds::python
