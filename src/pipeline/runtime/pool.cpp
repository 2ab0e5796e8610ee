#include "pipeline/runtime/pool.hpp"

#include <algorithm>
#include <ctime>

namespace wds::detail {

void Pool::end_threads() {
  ended_cpu_seconds_ = cpu_seconds();
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  work_.notify_all();
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
  closing_ = false;
}

void Pool::start() {
  const std::scoped_lock lock(mutex_);
  if (threads_.empty()) threads_.emplace_back([this] { serve(); });
}

void Pool::submit(Job& job) {
  {
    const std::scoped_lock lock(mutex_);
    try {
      if (threads_.size() < size_ && running_.size() + waiting_.size() >= threads_.size())
        threads_.emplace_back([this] { serve(); });
    } catch (const std::system_error&) {  // The threads that exist do the work.
    }
    waiting_.push_back(&job);
  }
  work_.notify_one();
}

void Pool::withdraw(Job& job) {
  std::unique_lock lock(mutex_);
  std::erase(waiting_, &job);
  done_.wait(lock, [&] { return std::find(running_.begin(), running_.end(), &job) == running_.end(); });
}

void Pool::serve() {
  ::pthread_setname_np(::pthread_self(), "wds-pool");
  std::unique_lock lock(mutex_);
  while (true) {
    work_.wait(lock, [&] { return closing_ || !waiting_.empty(); });
    if (closing_) return;
    Job* job = running_.emplace_back(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    job->run_some();
    lock.lock();
    running_.erase(std::find(running_.begin(), running_.end(), job));
    done_.notify_all();
  }
}

double Pool::cpu_seconds() {
  const std::scoped_lock lock(mutex_);
  double total = ended_cpu_seconds_;
  for (std::thread& thread : threads_) total += cpu_seconds_of(thread.native_handle());
  return total;
}

double cpu_seconds_of(pthread_t thread) {
  clockid_t clock{};
  timespec time{};
  if (::pthread_getcpuclockid(thread, &clock) == 0) ::clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

}  // namespace wds::detail
