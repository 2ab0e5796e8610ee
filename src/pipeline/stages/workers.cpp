#include <algorithm>

#include "core/parallel.hpp"
#include "core/text.hpp"
#include "pipeline/conveyor.hpp"
#include "pipeline/program.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

/// Takes one item from each worker in turn, passing over those that have ended.
class WorkersStage final : public Cursor {
 public:
  WorkersStage(const Node& node, const Scope& scope, unsigned count) : workers_(count) {
    Scope own = scope_before(node, scope);
    own.workers = count;
    for (own.worker = 0; own.worker < count; ++own.worker)
      workers_[own.worker].items = std::make_unique<Conveyor>(node, own);
  }

  std::optional<Item> next() override {
    if (!started_ && !OnDemand::active()) {
      for (Worker& worker : workers_) worker.items->start();
      started_ = true;
    }
    for (std::size_t tried = 0; tried < workers_.size(); ++tried) {
      Worker& worker = workers_[turn_];
      turn_ = (turn_ + 1) % workers_.size();
      if (worker.given == worker.total) continue;
      if (std::optional<Item> item = worker.items->next()) {
        ++worker.given;
        return item;
      }
      worker.total = worker.given;
    }
    return std::nullopt;
  }

  // Each worker is taken to be long enough. One that proves shorter leaves more to the others, so they only
  // ever have further to go.
  std::uint64_t seek(std::uint64_t target) override {
    for (bool settled = false; !settled;) {
      const std::vector<std::uint64_t> shares = deal(target);
      parallel_for(workers_.size(), OnDemand::active() || started_ ? 1 : workers_.size(), [&](std::size_t i) {
        Worker& worker = workers_[i];
        if (shares[i] > worker.given) worker.given = worker.items->seek(shares[i]);
        if (worker.given < shares[i]) worker.total = worker.given;
      });
      settled = std::equal(shares.begin(), shares.end(), workers_.begin(),
                           [](std::uint64_t share, const Worker& worker) { return share == worker.given; });
    }
    std::uint64_t reached = 0;
    for (const Worker& worker : workers_) reached += worker.given;
    return reached;
  }

  Length length() override {
    Length total{0, true, 0};
    for (Worker& worker : workers_) total = total.plus(worker.items->length());
    return total;
  }

 private:
  struct Worker {
    std::unique_ptr<Conveyor> items;
    std::uint64_t given = 0;
    std::uint64_t total = std::numeric_limits<std::uint64_t>::max();
  };

  /// How many of the first `items` items each worker gives. Also sets whose turn is next.
  std::vector<std::uint64_t> deal(std::uint64_t items) {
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

void add_workers(Program& program, unsigned count, unsigned streams) {
  constexpr unsigned most = 4096;
  program.settle();
  Flow& flow = program.flow;
  if (count > most)
    throw UsageError(cat(count, " workers on one rank are past the limit of ", most, "; use fewer"));
  if (flow.merged)
    throw UsageError(
        "the workers are merged twice; keep one workers() or streams(), and note that dataset() has its own");
  if (count > 1 && !flow.by_worker) {
    throw UsageError(cat("all ", count,
                         " workers would read the same data; put split_by_worker(), split_evenly() or "
                         "resample() before workers()"));
  }
  flow.merged = flow.by_worker = true;
  if (streams > 0) {
    if (!flow.equal_steps && !flow.endless && !flow.even)
      flow.tie_to_world_size("its streams end at different times");
    if (!flow.unequal_because.empty()) flow.tie_to_world_size("its streams end at different times");
    if (flow.dealt % count != 0) flow.tie_to_world_size("with_epoch does not divide among the streams");
    flow.streams = streams;
    flow.per_stream = flow.keeps_slots = true;
  }
  // One worker needs no thread of its own: the next queue's thread does its reading.
  const bool runs_ahead = count > 1 || program.last()->runs_ahead;
  Node& node = count > 1 ? program.add<WorkersStage>("workers", count)
                         : program.add("workers", [](const Node& own, const Scope& scope) {
                             return std::make_unique<Relay>(Stream::before(own, scope));
                           });
  node.keeps_items = true;
  node.runs_ahead = runs_ahead;
  node.queue = std::make_shared<QueueTally>();
}

}  // namespace

Step workers_step(unsigned workers) {
  require_positive("workers", workers);
  return [workers](Program& program) {
    program.describe(cat("workers(", workers, ")"));
    add_workers(program, workers, 0);
  };
}

Step streams_step(unsigned streams) {
  require_positive("streams", streams);
  return [streams](Program& program) {
    if (streams % program.world_size() != 0) {
      throw UsageError(cat(streams, " streams cannot be shared equally by ", program.world_size(),
                           " ranks; use a world size that divides them"));
    }
    program.describe(cat("streams(", streams, ")"));
    add_workers(program, streams / program.world_size(), streams);
  };
}

}  // namespace wds::detail
