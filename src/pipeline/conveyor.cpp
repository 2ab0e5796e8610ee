#include "pipeline/conveyor.hpp"

#include <algorithm>

#include "pipeline/program.hpp"
#include "pipeline/run.hpp"

namespace wds::detail {
namespace {

// What a small item counts as against `queue_bytes`. Workers' queues stay short, so that their samples are
// still in the CPU's cache when they are taken; the pool needs more to make tasks of a worthwhile size.
constexpr std::size_t least_bytes_in_workers = std::size_t{64} << 10U;
constexpr std::size_t least_bytes_in_pool = std::size_t{4} << 10U;
constexpr auto worthwhile_task = std::chrono::microseconds(200);
constexpr auto consumer_patience = std::chrono::milliseconds(10);

std::size_t memory_of(const Item& item, const Flow& flow) {
  constexpr std::size_t guess = std::size_t{64} << 10U;
  if (flow.unit != Unit::sample) return guess;
  return sizeof(Sample) + (item.status == Item::Status::present ? item.as<Sample>().fields.memory() : 0);
}

Scope with_stop(Scope scope, const std::stop_source& stop) {
  scope.stop = stop.get_token();
  return scope;
}

std::int64_t waited_since(Clock::time_point start) {
  const Clock::duration wait = Clock::now() - start;
  Meter::exclude(wait);
  return std::chrono::nanoseconds(wait).count();
}

}  // namespace

Conveyor::Conveyor(const Node& node, const Scope& scope, Task task, std::size_t least_ahead)
    : node_(node),
      run_(*scope.run),
      task_(std::move(task)),
      link_(scope.stop, stop_),
      upstream_(*node.upstream, with_stop(scope, stop_)),
      least_window_(node.flow.grouped ? std::max({std::size_t{1}, run_.options.prefetch, least_ahead})
                    : task_           ? 4 * run_.pool.size()
                                      : 2),
      window_(least_window_),
      wake_(stop_.get_token(), [this] {
        const std::scoped_lock lock(mutex_);
        room_.notify_all();
        ready_.notify_all();
      }) {}

Conveyor::~Conveyor() {
  stop_.request_stop();
  if (feeder_.joinable()) feeder_.join();
  { const std::scoped_lock no_dispatch_is_under_way(mutex_); }
  run_.pool.withdraw(*this);
}

Length Conveyor::length() {
  if (!length_ && !feeder_.joinable()) length_ = upstream_.length();
  return length_.value_or(Length());
}

void Conveyor::start() {
  if (feeder_.joinable() || OnDemand::active()) return;
  first_ = given_;
  feeder_ = std::thread([this] { feed(); });
}

std::uint64_t Conveyor::seek(std::uint64_t target) {
  if (!feeder_.joinable()) return given_ = upstream_.seek(target);
  return discard(given_, target);
}

std::optional<Item> Conveyor::next() {
  start();
  std::optional<Item> item;
  if (!feeder_.joinable()) {
    item = upstream_.next();
    if (Item* only = item ? &*item : nullptr; only != nullptr && task_) task_({&only, 1}, given_);
  } else if (!taken_.empty() || take_group()) {
    item = std::move(taken_.front());
    taken_.pop_front();
  }
  if (item) ++given_;
  return item;
}

bool Conveyor::take_group() {
  std::unique_lock lock(mutex_);
  const auto over = [&] { return stop_.stop_requested() || (ended_ && finished_ == slots_.size()); };
  ++node_.queue->looks;
  node_.queue->percent_ready += std::min<std::size_t>(100, 100 * finished_ / window_);
  if (finished_ == 0 && !over()) {
    const auto start = Clock::now();
    consumer_waits_ = true;
    if (!ready_.wait_for(lock, consumer_patience, [&] { return finished_ >= group() || over(); })) {
      urgent_ = true;
      dispatch();
      ready_.wait(lock, [&] { return finished_ > 0 || over(); });
    }
    consumer_waits_ = urgent_ = false;
    node_.queue->starved_nanoseconds += waited_since(start);
  }
  throw_if_stopped(stop_.get_token());
  if (finished_ == 0 && failure_) std::rethrow_exception(failure_);

  const std::size_t count = std::min(finished_, group());
  for (std::size_t i = 0; i < count; ++i) {
    taken_.push_back(std::move(slots_.front().item));
    slots_.pop_front();
  }
  first_ += count;
  finished_ -= count;
  claimed_ -= count;
  const bool wake = feeder_waits_ && slots_.size() + group() <= window_;
  lock.unlock();
  if (wake) room_.notify_one();
  return count > 0;
}

void Conveyor::feed() noexcept {
  ::pthread_setname_np(::pthread_self(), "wds-feed");
  double reported = 0;
  const auto report_cpu = [&] {
    const double now = cpu_seconds_of(::pthread_self());
    run_.serial_cpu_seconds += now - std::exchange(reported, now);
  };
  std::exception_ptr failure;
  try {
    for (std::uint64_t fed = 1; std::optional<Item> item = upstream_.next(); ++fed) {
      const std::size_t bytes = memory_of(*item, node_.upstream->flow);
      if (node_.flow.grouped || fed % 64 == 0) report_cpu();
      std::unique_lock lock(mutex_);
      slots_.push_back({std::move(*item), bytes, !task_});
      if (task_) {
        dispatch();
      } else {
        claimed_ = slots_.size();
        advance_finished();
      }
      if (!await_room(lock)) break;
    }
  } catch (...) {
    failure = std::current_exception();
  }
  report_cpu();
  const std::scoped_lock lock(mutex_);
  failure_ = std::move(failure);
  ended_ = true;
  dispatch();
  ready_.notify_one();
}

bool Conveyor::await_room(std::unique_lock<std::mutex>& lock) {
  if (slots_.size() < window_) return true;
  const auto start = Clock::now();
  feeder_waits_ = true;
  dispatch();
  room_.wait(lock, [&] { return slots_.size() + group() <= window_ || stop_.stop_requested(); });
  feeder_waits_ = false;
  node_.queue->blocked_nanoseconds += waited_since(start);
  return !stop_.stop_requested();
}

// Asks the pool for as many threads as there are tasks; a partial one only if no more items are in sight.
void Conveyor::dispatch() {
  if (!task_ || stop_.stop_requested()) return;
  const std::size_t unclaimed = slots_.size() - claimed_;
  const std::size_t tasks =
      (unclaimed + (urgent_ || ended_ || feeder_waits_ ? task_size_ - 1 : 0)) / task_size_;
  for (; submitted_ < std::min<std::size_t>(tasks, run_.pool.size()); ++submitted_) run_.pool.submit(*this);
}

void Conveyor::run_some() noexcept {
  std::unique_lock lock(mutex_);
  --submitted_;
  const std::uint64_t position = first_ + claimed_;
  std::vector<Item*> items;
  while (items.size() < task_size_ && claimed_ < slots_.size()) items.push_back(&slots_[claimed_++].item);
  if (items.empty() || stop_.stop_requested()) return;
  lock.unlock();

  const auto start = Clock::now();
  task_(items, position);
  const Clock::duration each = (Clock::now() - start) / items.size() + Clock::duration(1);
  std::size_t bytes = 0;
  for (const Item* item : items) bytes = std::max(bytes, memory_of(*item, node_.flow));

  lock.lock();
  for (std::size_t i = 0; i < items.size(); ++i) {
    Slot& slot = slots_[position - first_ + i];
    slot.bytes = std::max(slot.bytes, bytes);
    slot.done = true;
  }
  const std::size_t largest = std::max<std::size_t>(1, window_ / (std::size_t{4} * run_.pool.size()));
  task_size_ = std::clamp<std::size_t>(worthwhile_task / each, 1, std::min(largest, 2 * task_size_));
  advance_finished();
  dispatch();
}

void Conveyor::advance_finished() {
  for (; finished_ < slots_.size() && slots_[finished_].done; ++finished_)
    resize_window(slots_[finished_].bytes);
  if (consumer_waits_ && (finished_ >= (urgent_ ? 1 : group()) || (ended_ && finished_ == slots_.size())))
    ready_.notify_one();
}

// The window holds `queue_bytes` of items like the largest of the recent ones.
void Conveyor::resize_window(std::size_t item_bytes) {
  if (node_.flow.grouped) return;
  item_bytes_ = std::max(
      {item_bytes, item_bytes_ - item_bytes_ / 16, task_ ? least_bytes_in_pool : least_bytes_in_workers});
  window_ = std::max(least_window_, run_.options.queue_bytes / item_bytes_);
  if (feeder_waits_ && slots_.size() + group() <= window_) room_.notify_one();
}

void add_prefetch(Program& program) {
  Node& node = program.add<Conveyor>("prefetch");
  node.queue = std::make_shared<QueueTally>();
  node.runs_ahead = true;
}

}  // namespace wds::detail
