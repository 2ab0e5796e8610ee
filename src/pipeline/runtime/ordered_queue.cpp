#include "pipeline/runtime/ordered_queue.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "pipeline/runtime/memory_plan.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

// What a small item counts as against `bytes`. Workers' queues stay short, so that their samples are
// still in the CPU's cache when they are taken; the pool needs more to make tasks of a worthwhile size.
constexpr std::size_t least_bytes_in_workers = std::size_t{64} << 10U;
constexpr std::size_t least_bytes_in_pool = std::size_t{4} << 10U;
constexpr std::size_t most_entries = 16'384;
constexpr auto worthwhile_task = std::chrono::microseconds(200);
constexpr auto consumer_patience = std::chrono::milliseconds(10);

std::int64_t waited_since(Clock::time_point start) {
  const Clock::duration wait = Clock::now() - start;
  Meter::exclude(wait);
  return std::chrono::nanoseconds(wait).count();
}

}  // namespace

OrderedQueue::OrderedQueue(Settings settings)
    : settings_(std::move(settings)),
      link_(settings_.stop, stop_),
      window_(settings_.most_bytes == SIZE_MAX ? settings_.least_items
                                               : 1),  // No item has been measured yet.
      wake_(stop_.get_token(), [this] {
        const std::scoped_lock lock(mutex_);
        room_.notify_all();
        ready_.notify_all();
      }) {
  source_journal_.on_backlog = [this] { settings_.journal->take_from(source_journal_); };
}

void OrderedQueue::close() {
  stop_.request_stop();
  if (feeder_.joinable()) feeder_.join();
  { const std::scoped_lock no_dispatch_is_under_way(mutex_); }
  if (settings_.task) settings_.pool->withdraw(*this);
}

void OrderedQueue::start() {
  if (started_) return;
  first_ = position;
  source_journal_.on_backlog = [this] { hand_over_backlog(); };
  try {
    if (settings_.task) settings_.pool->start();
    feeder_ = std::thread([this] { feed(); });
  } catch (const std::system_error& error) {
    throw ResourceError(
        cat("cannot start a thread: ", error.what(), "; raise the limits, or use fewer workers"));
  }
  started_ = true;
}

void OrderedQueue::allow(std::uint64_t items) {
  // A small step is not worth the lock while the limit is still far ahead.
  const std::uint64_t left = std::max<std::uint64_t>(limit_, position) - position;
  if (items <= left + left / 8) return;
  const std::scoped_lock lock(mutex_);
  limit_ = position + std::min<std::uint64_t>(items, INT64_MAX);
  if (std::exchange(at_limit_, false)) room_.notify_one();
}

bool OrderedQueue::wait_until(Clock::time_point deadline) {
  start();
  return !taken_.empty() || take_group(deadline);
}

std::optional<Item> OrderedQueue::next(Access access) {
  std::optional<Item> item;
  if (!started_) {
    item = settings_.source(access);
    if (!source_journal_.entries.empty()) settings_.journal->take_from(source_journal_);
    if (Item* only = item ? &*item : nullptr; only != nullptr && settings_.task)
      settings_.task({&only, 1}, position);
  } else {
    if (taken_.empty()) take_group(std::nullopt);
    forward_entries();
    if (taken_.empty() && failure_) std::rethrow_exception(failure_);
    if (taken_.empty()) return item;  // It is empty. Returning only this variable saves a move.
    item = std::move(taken_.back());
    taken_.pop_back();
  }
  if (item) ++position;
  return item;
}

void OrderedQueue::forward_entries() {
  while (forwarded_ < taken_entries_.size() && taken_entries_[forwarded_].item <= position)
    settings_.journal->add(std::move(taken_entries_[forwarded_++].entry));
}

// Returns false at the deadline. While it waits, it passes on the entries that the next item depends on.
bool OrderedQueue::take_group(std::optional<Clock::time_point> deadline) {
  forward_entries();
  while (taken_.empty() && !drained_) {
    taken_entries_.clear();
    forwarded_ = 0;
    std::unique_lock lock(mutex_);
    if (!await_items(lock, deadline)) return false;
    throw_if_stopped(stop_.get_token());
    drained_ = ended_ && slots_.empty();

    const std::size_t count = std::min(finished_, group());
    const bool was_over_budget = is_over_budget();
    for (std::size_t i = count; i-- > 0;) {
      taken_.push_back(std::move(slots_[i].item));
      held_bytes_ -= slots_[i].bytes;
    }
    slots_.erase(slots_.begin(), slots_.begin() + static_cast<std::ptrdiff_t>(count));
    first_ += count;
    finished_ -= count;
    claimed_ -= count;
    if (was_over_budget) dispatch();
    for (; !entries_.empty() && entries_.front().item <= first_; entries_.pop_front())
      taken_entries_.push_back(std::move(entries_.front()));
    const bool wake = feeder_waits_ && (has_room_for_a_group() || count == 0);
    lock.unlock();
    if (wake) room_.notify_one();
    forward_entries();
    if (taken_.empty() && !drained_ && deadline && Clock::now() >= *deadline) return false;
  }
  return true;
}

bool OrderedQueue::await_items(std::unique_lock<std::mutex>& lock,
                               std::optional<Clock::time_point> deadline) {
  const auto has_backlog = [&] { return slots_.empty() && !entries_.empty(); };
  const auto over = [&] { return stop_.stop_requested() || has_finished_all() || has_backlog(); };
  const auto has_any = [&] { return finished_ > 0 || over(); };
  ++settings_.stats->looks;
  settings_.stats->percent_ready += std::min<std::size_t>(100, 100 * finished_ / window_);
  if (has_any()) return true;

  const auto start = Clock::now();
  const auto patient_until = std::min(start + consumer_patience, deadline.value_or(Clock::time_point::max()));
  consumer_waits_ = true;
  if (!ready_.wait_until(lock, patient_until, [&] { return finished_ >= group() || over(); })) {
    urgent_ = true;
    dispatch();
    if (deadline) ready_.wait_until(lock, *deadline, has_any);
    if (!deadline) ready_.wait(lock, has_any);
  }
  consumer_waits_ = false;
  urgent_ = false;
  settings_.stats->starved_nanoseconds += waited_since(start);
  return has_any();
}

void OrderedQueue::feed() noexcept {
  ::pthread_setname_np(::pthread_self(), "wds-feed");
  double reported = 0;
  const auto report_cpu = [&] {
    const double now = cpu_seconds_of(::pthread_self());
    *settings_.cpu_seconds += now - std::exchange(reported, now);
  };
  std::exception_ptr failure;
  try {
    if (settings_.is_limited) await_allowance();
    for (std::uint64_t fed = 1; std::optional<Item> item = settings_.source(Access::prefetch); ++fed) {
      const std::size_t bytes = memory_of(*item, settings_.input);
      if (settings_.bytes == 0 || fed % 64 == 0) report_cpu();
      std::unique_lock lock(mutex_);
      queue_entries();
      slots_.push_back({std::move(*item), bytes, !settings_.task});
      held_bytes_ += bytes;
      if (settings_.task) {
        if (item_bytes_ == 0) widen_first_window(bytes);
      } else {
        claimed_ = slots_.size();
        advance_finished();
      }
      pass_on(lock);
      if (slots_.size() >= window_ || is_over_budget())
        await_room(lock, [&] { return has_room_for_a_group(); });
      const bool is_at_limit = settings_.is_limited && first_ + slots_.size() >= limit_;
      lock.unlock();
      if (is_at_limit) await_allowance();
    }
  } catch (...) {
    failure = std::current_exception();
  }
  report_cpu();
  const std::scoped_lock lock(mutex_);
  queue_entries();
  failure_ = std::move(failure);
  ended_ = true;
  dispatch();
  ready_.notify_one();
}

// Wakes whoever takes the new item. That is done without the lock, which they would otherwise wait for.
void OrderedQueue::pass_on(std::unique_lock<std::mutex>& lock) {
  const std::size_t tasks = count_new_tasks();
  if (settings_.task ? tasks == 0 : !is_consumer_due()) return;
  lock.unlock();
  for (std::size_t i = 0; i < tasks; ++i) settings_.pool->submit(*this);
  if (!settings_.task) ready_.notify_one();
  lock.lock();
}

void OrderedQueue::queue_entries() {
  for (JournalEntry& entry : source_journal_.entries)
    entries_.push_back({first_ + slots_.size(), std::move(entry)});
  source_journal_.entries.clear();
}

void OrderedQueue::hand_over_backlog() {
  std::unique_lock lock(mutex_);
  queue_entries();
  if (consumer_waits_ && slots_.empty()) ready_.notify_one();
  if (entries_.size() >= most_entries) await_room(lock, [&] { return entries_.size() < most_entries; });
}

template <class HasRoom>
void OrderedQueue::await_room(std::unique_lock<std::mutex>& lock, HasRoom has_room) {
  const auto start = Clock::now();
  feeder_waits_ = true;
  dispatch();
  room_.wait(lock, [&] { return has_room() || stop_.stop_requested(); });
  feeder_waits_ = false;
  settings_.stats->blocked_nanoseconds += waited_since(start);
  throw_if_stopped(stop_.get_token());
}

void OrderedQueue::await_allowance() {
  std::unique_lock lock(mutex_);
  at_limit_ = first_ + slots_.size() >= limit_;
  if (!at_limit_) return;
  if (consumer_waits_ && has_finished_all()) ready_.notify_one();
  await_room(lock, [&] {
    at_limit_ = first_ + slots_.size() >= limit_;
    return !at_limit_;
  });
}

void OrderedQueue::dispatch() {
  for (std::size_t tasks = count_new_tasks(); tasks > 0; --tasks) settings_.pool->submit(*this);
}

// The caller must submit that many tasks. A partial one counts only if no more items are in sight.
std::size_t OrderedQueue::count_new_tasks() {
  if (!settings_.task || stop_.stop_requested() || is_over_budget()) return 0;
  const std::size_t unclaimed = slots_.size() - claimed_;
  const std::size_t tasks =
      (unclaimed + (urgent_ || ended_ || feeder_waits_ ? task_size_ - 1 : 0)) / task_size_;
  const std::size_t wanted = std::max(submitted_, std::min<std::size_t>(tasks, settings_.pool->size()));
  return wanted - std::exchange(submitted_, wanted);
}

void OrderedQueue::run_some() noexcept {
  std::unique_lock lock(mutex_);
  --submitted_;
  if (is_over_budget()) return;
  const std::uint64_t number = first_ + claimed_;
  std::vector<Item*> items;
  while (items.size() < task_size_ && claimed_ < slots_.size()) items.push_back(&slots_[claimed_++].item);
  if (items.empty() || stop_.stop_requested()) return;
  lock.unlock();

  const auto start = Clock::now();
  settings_.task(items, number);
  const Clock::duration each = (Clock::now() - start) / items.size() + Clock::duration(1);
  std::size_t bytes = 0;
  for (const Item* item : items) bytes = std::max(bytes, memory_of(*item, settings_.output));

  lock.lock();
  for (std::size_t i = 0; i < items.size(); ++i) {
    Slot& slot = slots_[number - first_ + i];
    held_bytes_ += std::max(slot.bytes, bytes) - slot.bytes;
    slot.bytes = std::max(slot.bytes, bytes);
    slot.done = true;
  }
  const std::size_t largest = std::max<std::size_t>(1, window_ / (std::size_t{4} * settings_.pool->size()));
  task_size_ = std::clamp<std::size_t>(worthwhile_task / each, 1, std::min(largest, 2 * task_size_));
  advance_finished();
  dispatch();
  const bool wake = is_consumer_due();
  lock.unlock();
  if (wake) ready_.notify_one();
}

void OrderedQueue::advance_finished() {
  for (; finished_ < slots_.size() && slots_[finished_].done; ++finished_) resize_window(slots_[finished_]);
}

bool OrderedQueue::is_consumer_due() const {
  return consumer_waits_ && (finished_ >= (urgent_ ? 1 : group()) || has_finished_all() || is_over_budget());
}

// No result has been measured yet. Each thread gets an item, so that a slow first one holds up no others.
void OrderedQueue::widen_first_window(std::size_t input_bytes) {
  const std::size_t fitting = settings_.most_bytes / std::max<std::size_t>(1, input_bytes);
  window_ =
      std::max(window_, std::min({fitting, settings_.least_items, std::size_t{settings_.pool->size()}}));
}

// The window holds `bytes` of items like the largest of the recent ones. An item that was rejected or has
// failed is small, but says nothing of how large the next result will be.
void OrderedQueue::resize_window(const Slot& slot) {
  if (slot.item.status != Item::Status::present && (item_bytes_ == 0 || slot.bytes <= item_bytes_)) return;
  item_bytes_ = std::max({slot.bytes, item_bytes_ - item_bytes_ / 16,
                          settings_.task ? least_bytes_in_pool : least_bytes_in_workers});
  window_ = std::max(settings_.least_items, settings_.bytes / item_bytes_);
  window_ = std::clamp<std::size_t>(settings_.most_bytes / item_bytes_, 1, window_);
  if (feeder_waits_ && has_room_for_a_group()) room_.notify_one();
}

}  // namespace wds::detail
