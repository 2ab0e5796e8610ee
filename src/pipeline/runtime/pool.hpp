#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

namespace wds::detail {

/// Threads that share the work of many queues. They start when they are first needed.
class Pool {
 public:
  class Job {
   public:
    virtual void run_some() noexcept = 0;

   protected:
    ~Job() = default;
  };

  explicit Pool(unsigned threads) : size_(threads) {}
  ~Pool() { end_threads(); }

  /// Ends the threads until the next `start`. No job may be waiting or running.
  void end_threads();

  /// Makes sure that there is a thread. Throws if none can be started.
  void start();

  /// Has one thread call `job.run_some()`. `start` must have come first.
  void submit(Job& job);

  /// Forgets the calls that have not started, and waits for the others.
  void withdraw(Job& job);

  unsigned size() const { return size_; }
  double cpu_seconds();

 private:
  void serve();

  unsigned size_;
  std::mutex mutex_;
  std::condition_variable work_;
  std::condition_variable done_;
  std::deque<Job*> waiting_;
  std::vector<Job*> running_;
  bool closing_ = false;
  double ended_cpu_seconds_ = 0;
  std::vector<std::thread> threads_;
};

/// The CPU time that a thread has used.
double cpu_seconds_of(pthread_t thread);

}  // namespace wds::detail
