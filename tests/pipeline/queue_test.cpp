// The pool and the ordered queue, without any stage.

#include <latch>

#include "pipeline/runtime/ordered_queue.hpp"
#include "support/testing.hpp"

namespace {

using detail::Access;
using detail::Item;
using detail::OrderedQueue;
using detail::Pool;

struct FunctionJob final : Pool::Job {
  explicit FunctionJob(std::function<void()> action) : run(std::move(action)) {}
  void run_some() noexcept override { run(); }
  std::function<void()> run;
};

/// A queue whose items are their own numbers. `before(n)` runs on the source's thread before item n.
struct NumberQueue {
  explicit NumberQueue(std::uint64_t count, OrderedQueue::Task task = {})
      : queue({.source = [this, count](Access) -> std::optional<Item> {
                 if (before) before(made);
                 return made == count ? std::nullopt : std::optional(Item{.seed = made++});
               },
               .journal = &journal,
               .task = std::move(task),
               .pool = &pool,
               .least_items = 8,
               .stats = &stats,
               .cpu_seconds = &cpu_seconds}) {}

  void log_loss(std::uint64_t input) {
    using Rare = detail::JournalEntry::Rare;
    queue.source_journal().add(
        {{}, {}, std::make_shared<const Rare>(Rare{detail::LossReport{input, {}, {}}})});
  }

  std::function<void(std::uint64_t)> before;
  std::atomic<std::uint64_t> made = 0;
  Pool pool{4};
  detail::Journal journal;
  detail::QueueStats stats;
  std::atomic<double> cpu_seconds = 0;
  OrderedQueue queue;
};

}  // namespace

TEST_CASE("a pool runs as many jobs at once as it has threads, and no more") {
  Pool pool(3);
  std::atomic<int> started = 0;
  std::latch release(1);
  FunctionJob job([&] {
    ++started;
    release.wait();
  });
  pool.start();
  for (int i = 0; i < 5; ++i) pool.submit(job);
  CHECK(eventually([&] { return started == 3; }));
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  CHECK(started == 3);
  release.count_down();
  CHECK(eventually([&] { return started == 5; }));
  pool.withdraw(job);
}

TEST_CASE("withdrawing a job waits for its running call, and drops the others") {
  Pool pool(1);
  std::atomic<int> started = 0;
  std::atomic<int> ended = 0;
  std::latch release(1);
  FunctionJob blocker([&] { release.wait(); });
  FunctionJob slow([&] {
    ++started;
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    ++ended;
  });
  pool.start();
  pool.submit(slow);
  pool.submit(blocker);
  pool.submit(slow);
  REQUIRE(eventually([&] { return started == 1; }));
  pool.withdraw(slow);
  CHECK(ended == 1);
  release.count_down();
  pool.withdraw(blocker);
  CHECK(started == 1);
}

TEST_CASE("a queue keeps the order and the numbers of its items, however long each task takes") {
  NumberQueue numbers(500, [](std::span<Item* const> items, std::uint64_t position) {
    for (Item* item : items) item->real_samples = static_cast<std::uint32_t>(position++);
    std::this_thread::sleep_for(std::chrono::microseconds(Random(position).below(300)));
  });
  const std::uint64_t starts_at = GENERATE(0, 7);
  for (std::uint64_t i = 0; i < 500; ++i) {
    if (i == starts_at) numbers.queue.start();
    const Item item = numbers.queue.next(Access::prefetch).value();
    REQUIRE(item.seed == i);
    REQUIRE(item.real_samples == i);
  }
  CHECK(!numbers.queue.next(Access::prefetch));
}

TEST_CASE("a queue reads ahead only as far as it has room, and an error comes after the items before it") {
  NumberQueue numbers(100);
  numbers.before = [](std::uint64_t number) {
    if (number == 20) throw DataError("broken");
  };
  numbers.queue.start();
  CHECK(eventually([&] { return numbers.made == 8; }));
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  CHECK(numbers.made == 8);
  for (std::uint64_t i = 0; i < 20; ++i) CHECK(numbers.queue.next(Access::prefetch).value().seed == i);
  CHECK_THROWS_AS(numbers.queue.next(Access::prefetch), DataError);
}

TEST_CASE("journal entries cross a queue with the item that depends on them") {
  NumberQueue numbers(6);
  numbers.before = [&](std::uint64_t number) { numbers.log_loss(number); };
  numbers.queue.start();
  REQUIRE(eventually([&] { return numbers.made == 6; }));
  for (std::size_t taken = 1; taken <= 7; ++taken) {
    CHECK(numbers.queue.next(Access::prefetch).has_value() == (taken <= 6));
    CHECK(numbers.journal.entries.size() == taken);
  }
}

TEST_CASE("a stalled source holds back neither its items nor its losses, and can be closed") {
  NumberQueue numbers(6);
  numbers.before = [&](std::uint64_t number) {
    if (number < 1) return;
    numbers.log_loss(number);
    sleep_for(std::chrono::hours(1), numbers.queue.source_stop());
  };
  numbers.queue.start();
  CHECK(numbers.queue.next(Access::prefetch).value().seed == 0);
  CHECK(eventually([&] {
    return !numbers.queue.wait_until(detail::Clock::now() + std::chrono::milliseconds(1)) &&
           numbers.journal.entries.size() == 1;
  }));
}
