#include "wds/core/warning.hpp"

#include <pthread.h>

#include <condition_variable>
#include <cstdio>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

namespace wds {
namespace {

/// The sink is the user's, and may take locks of its own, so it is never called under ours. Instead, a thread
/// that finds another one in the sink leaves its message for that one to deliver.
struct Mailbox {
  Mailbox() {
    // In a forked child, the thread that was delivering is gone.
    ::pthread_atfork([] { get().mutex.lock(); }, [] { get().mutex.unlock(); },
                     [] {
                       get().waiting.clear();
                       get().deliverer = {};
                       get().mutex.unlock();
                     });
  }
  static Mailbox& get() {
    static Mailbox mailbox;
    return mailbox;
  }

  std::mutex mutex;
  std::condition_variable idle;
  WarningSink sink;
  std::deque<std::string> waiting;
  std::thread::id deliverer;
};

}  // namespace

WarningSink set_warning_sink(WarningSink sink) {
  Mailbox& box = Mailbox::get();
  std::unique_lock lock(box.mutex);
  box.idle.wait(lock, [&] {
    return box.deliverer == std::thread::id() || box.deliverer == std::this_thread::get_id();
  });
  return std::exchange(box.sink, std::move(sink));
}

void warn(const std::string& message) {
  Mailbox& box = Mailbox::get();
  std::unique_lock lock(box.mutex);
  box.waiting.push_back(message);
  if (box.deliverer != std::thread::id()) return;
  box.deliverer = std::this_thread::get_id();
  std::exception_ptr failure;
  while (!box.waiting.empty()) {
    const std::string next = std::move(box.waiting.front());
    box.waiting.pop_front();
    lock.unlock();
    try {
      if (box.sink) box.sink(next);
      if (!box.sink) std::fprintf(stderr, "wds: warning: %s\n", next.c_str());
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
  }
  box.deliverer = {};
  box.idle.notify_all();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace wds
