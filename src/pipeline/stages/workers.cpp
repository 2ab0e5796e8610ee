#include <algorithm>
#include <set>

#include "core/parallel.hpp"
#include "core/text.hpp"
#include "pipeline/runtime/prefetcher.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

/// Takes one item from each worker in turn, passing over those that have ended.
class WorkersCursor final : public Cursor {
 public:
  WorkersCursor(const Node& node, const Scope& scope, unsigned count) : workers_(count) {
    Scope own = scope;
    own.workers = count;
    for (own.worker = 0; own.worker < count; ++own.worker)
      workers_[own.worker].items = std::make_unique<Prefetcher>(node, own, count);
  }

  std::optional<Item> next(Access access) override {
    if (!started_ && access == Access::prefetch) {
      for (Worker& worker : workers_) worker.items->start();
      started_ = true;
    }
    std::optional<Item> item = take_turn(access);
    for (std::size_t tried = 1; !item && tried < workers_.size(); ++tried) item = take_turn(access);
    return item;
  }

  // Each worker is taken to be long enough. One that proves shorter leaves more to the others, so they only
  // ever have further to go.
  std::uint64_t seek(std::uint64_t target, Access access) override {
    for (bool settled = false; !settled;) {
      const std::vector<std::uint64_t> shares = shares_of(target);
      const bool in_parallel = access == Access::prefetch && !started_;
      parallel_for(workers_.size(), in_parallel ? workers_.size() : 1, [&](std::size_t i) {
        Worker& worker = workers_[i];
        if (shares[i] <= worker.given) return;
        worker.given = in_parallel ? worker.items->seek_on_other_thread(shares[i], access)
                                   : worker.items->seek(shares[i], access);
        if (worker.given < shares[i]) worker.total = worker.given;
      });
      for (std::size_t i = 0; in_parallel && i < workers_.size(); ++i) workers_[i].items->hand_over_entries();
      settled = std::equal(shares.begin(), shares.end(), workers_.begin(),
                           [](std::uint64_t share, const Worker& worker) { return share == worker.given; });
    }
    std::uint64_t reached = 0;
    for (const Worker& worker : workers_) reached += worker.given;
    return reached;
  }

  Length length() override {
    Length total{0, true, 0};
    std::vector<PaddingPlace> padding;
    std::set<std::optional<std::uint64_t>> counts;
    for (std::size_t i = 0; i < workers_.size(); ++i) {
      Length own = workers_[i].items->length();
      for (const PaddingPlace& place : std::exchange(own.padding, {}))
        padding.push_back({place.position * workers_.size() + i, place.is_surplus});
      counts.insert(own.count);
      total = total.plus(own);
    }
    std::ranges::sort(padding, {}, &PaddingPlace::position);
    if (counts.size() == 1) total.padding = std::move(padding);  // Otherwise some workers lose their turns.
    return total;
  }

 private:
  struct Worker {
    std::unique_ptr<Prefetcher> items;
    std::uint64_t given = 0;
    std::uint64_t total = std::numeric_limits<std::uint64_t>::max();
  };

  /// The item of the worker whose turn it is, or nothing if that one has ended.
  std::optional<Item> take_turn(Access access) {
    Worker& worker = workers_[turn_];
    turn_ = (turn_ + 1) % workers_.size();
    std::optional<Item> item = worker.given == worker.total ? std::nullopt : worker.items->next(access);
    if (item) {
      ++worker.given;
    } else {
      worker.total = worker.given;
    }
    return item;
  }

  /// How many of the first `items` items each worker gives. Also sets whose turn is next.
  std::vector<std::uint64_t> shares_of(std::uint64_t items) {
    std::vector<std::uint64_t> shares(workers_.size());
    std::uint64_t rounds = 0;
    while (true) {
      std::uint64_t live = 0;
      std::uint64_t shortest = std::numeric_limits<std::uint64_t>::max();
      for (const Worker& worker : workers_) {
        if (worker.total <= rounds) continue;
        ++live;
        shortest = std::min(shortest, worker.total);
      }
      if (live == 0 || items < live) break;
      const std::uint64_t more = std::min(items / live, shortest - rounds);
      rounds += more;
      items -= more * live;
    }
    turn_ = 0;
    for (std::size_t i = 0; i < workers_.size(); ++i) {
      shares[i] = std::min(rounds, workers_[i].total);
      if (items == 0 || workers_[i].total <= rounds) continue;
      --items;
      ++shares[i];
      turn_ = (i + 1) % workers_.size();
    }
    return shares;
  }

  std::vector<Worker> workers_;
  std::size_t turn_ = 0;
  bool started_ = false;
};

StageSpec workers_spec(const std::string& description, unsigned count, unsigned streams) {
  constexpr unsigned most = 4096;
  if (count > most)
    throw UsageError(cat(count, " workers on one rank are past the limit of ", most, "; use fewer"));
  // One worker needs no thread of its own: the next queue's thread does its reading.
  return {.kind = "workers",
          .description = description,
          .role = Role::merge,
          .preserves = count > 1 ? Preserves::all_but_count() : Preserves::everything(),
          .open = count > 1 ? open_with<WorkersCursor>(count) : open_with<Relay>(),
          .prefetches = count > 1,
          .number = count,
          .streams = streams};
}

}  // namespace

Step workers_step(unsigned workers) {
  require_positive("workers", workers);
  return
      [workers](StageList& stages) { stages.add(workers_spec(cat("workers(", workers, ")"), workers, 0)); };
}

Step streams_step(unsigned streams) {
  require_positive("streams", streams);
  return [streams](StageList& stages) {
    const unsigned most = StreamShare(streams, 0, stages.world_size).count;
    stages.add(workers_spec(cat("streams(", streams, ")"), most, streams));
  };
}

}  // namespace wds::detail
