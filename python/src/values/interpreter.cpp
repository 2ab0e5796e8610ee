#include "values/interpreter.hpp"

#include <atomic>
#include <future>
#include <thread>

#include "core/cancel.hpp"

namespace wds::python {
namespace {

using namespace std::chrono_literals;

std::atomic<std::thread::id> exiting_thread;
std::atomic<bool> exiting = false;
thread_local bool on_engine_thread = false;

/// Keeps an engine thread's Python state, with its `threading.local` data, from one call to the next.
class ThreadState {
 public:
  ThreadState() {
    if (PyGILState_GetThisThreadState() != nullptr) return;
    PyGILState_Ensure();
    own_ = PyEval_SaveThread();
    on_engine_thread = true;
  }
  ThreadState(const ThreadState&) = delete;
  ThreadState& operator=(const ThreadState&) = delete;
  ~ThreadState() {
    if (own_ == nullptr || exiting) return;
    PyEval_RestoreThread(own_);
    PyGILState_Release(PyGILState_UNLOCKED);
  }

 private:
  PyThreadState* own_ = nullptr;
};

void release(PyObject* object) noexcept try {
  const Locked locked;
  Py_DECREF(object);
} catch (const Cancelled&) {  // The process is about to end anyway.
}

}  // namespace

bool is_engine_thread() { return on_engine_thread; }

Locked::Locked() {
  if (exiting) throw Cancelled{};
  thread_local const ThreadState kept;
  if (exiting) throw Cancelled{};  // A thread's first call has just waited for the lock.
  state_ = PyGILState_Ensure();
}

Object::Object(nb::handle object) : object_(object.inc_ref().ptr(), release) {}

// Python runs signal handlers only on the main thread, so that one waits while another does the work.
void run_interruptibly(const std::function<void()>& work, const std::stop_source& stop) {
  std::future<void> done = std::async(std::launch::async, [&] {
    const Interruptible until(stop.get_token());
    work();
  });
  const auto is_done = [&] {
    const Unlocked unlocked;
    if (done.wait_for(between_signal_checks) != std::future_status::ready) return false;
    done.wait();  // This joins the thread, which may need the interpreter's lock to end.
    return true;
  };
  while (!is_done()) {
    if (PyErr_CheckSignals() == 0) continue;
    const nb::python_error interrupt;
    {
      const Unlocked unlocked;
      stop.request_stop();
      done.wait();
    }
    throw nb::python_error(interrupt);
  }
  done.get();
}

void finish_soon(std::function<void()> work) noexcept {
  const Unlocked unlocked;
  const auto ended = std::make_shared<std::promise<void>>();
  const std::future<void> end = ended->get_future();
  try {
    std::thread thread([ended, work]() mutable {
      std::exchange(work, nullptr)();
      ended->set_value();
    });
    work = nullptr;
    end.wait_for(300ms) == std::future_status::ready ? thread.join() : thread.detach();
  } catch (const std::system_error&) {  // No thread can be started.
    work();
  }
}

void begin_exit() { exiting_thread = std::this_thread::get_id(); }

bool is_daemon_at_exit() {
  const std::thread::id other = exiting_thread;
  return other != std::thread::id() && other != std::this_thread::get_id() && !on_engine_thread;
}

void prepare_for_exit() { exiting = true; }

nb::str to_str(std::string_view text) {
  PyObject* result =
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape");
  if (result == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(result);
}

std::string text_of(nb::handle text) {
  if (!nb::isinstance<nb::str>(text))
    nb::raise_type_error("expected a str, not %s", nb::inst_name(text).c_str());
  const auto bytes = nb::steal<nb::bytes>(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "surrogateescape"));
  if (!bytes.is_valid()) throw nb::python_error();
  return {bytes.c_str(), bytes.size()};
}

}  // namespace wds::python
