// The one stage that runs streams: for `workers`, for `streams`, and before a global batch.

#include <algorithm>
#include <set>

#include "core/parallel.hpp"
#include "core/text.hpp"
#include "pipeline/resume/continuation.hpp"
#include "pipeline/runtime/periods.hpp"
#include "pipeline/runtime/prefetcher.hpp"
#include "pipeline/stages/implied.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

/// Takes one item from each worker in turn. One that has ended is passed over. Before a global batch it keeps
/// its place instead, so that no item's step depends on which other streams the rank has.
class MergeCursor final : public Cursor {
 public:
  MergeCursor(const Node& node, const Scope& scope, const Share& streams)
      : workers_(streams.count), keeps_places_(node.facts.partition.global) {
    Scope own = scope;
    own.rank_is_stream = keeps_places_;
    (keeps_places_ ? own.world_size : own.workers) =
        keeps_places_ ? node.facts.partition.streams : streams.count;
    for (std::size_t i = 0; i < workers_.size(); ++i) {
      (keeps_places_ ? own.rank : own.worker) = streams.first + i;
      workers_[i].items = std::make_unique<Prefetcher>(node, own, streams.count);
    }
  }

  std::optional<Item> next(Access access) override {
    if (!started_ && access == Access::prefetch) {
      for (Worker& worker : workers_) worker.items->start();
      started_ = true;
    }
    std::optional<Item> item = keeps_places_ ? take_from_round(access) : take_turn(access);
    for (std::size_t tried = 1; !item && tried < workers_.size(); ++tried) item = take_turn(access);
    return item;
  }

  // Each worker is taken to be long enough. One that proves shorter leaves more to the others, so they only
  // ever have further to go.
  std::uint64_t seek(std::uint64_t target, Access access) override {
    constexpr std::size_t most_threads = 64;
    const std::uint64_t rounds = target / workers_.size();
    if (keeps_places_ && rounds * workers_.size() <= position()) return discard(position(), target, access);
    round_.clear();
    for (bool settled = false; !settled;) {
      const std::vector<std::uint64_t> shares =
          keeps_places_ ? std::vector(workers_.size(), rounds) : shares_of(target);
      const bool in_parallel = access == Access::prefetch && !started_;
      parallel_for(workers_.size(), in_parallel ? std::min(workers_.size(), most_threads) : 1,
                   [&](std::size_t i) {
                     Worker& worker = workers_[i];
                     if (shares[i] <= worker.given) return;
                     worker.given = in_parallel ? worker.items->seek_on_other_thread(shares[i], access)
                                                : worker.items->seek(shares[i], access);
                     if (worker.given < shares[i]) worker.total = worker.given;
                   });
      for (std::size_t i = 0; in_parallel && i < workers_.size(); ++i) workers_[i].items->hand_over_entries();
      settled = keeps_places_ ||
                std::equal(shares.begin(), shares.end(), workers_.begin(),
                           [](std::uint64_t share, const Worker& worker) { return share == worker.given; });
    }
    std::uint64_t reached = 0;
    for (const Worker& worker : workers_)
      reached = keeps_places_ ? std::max(reached, worker.given * workers_.size()) : reached + worker.given;
    return keeps_places_ ? discard(reached, target, access) : reached;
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
    if (keeps_places_ && total.count) return {counts.rbegin()->value_or(0) * workers_.size(), total.exact};
    std::ranges::sort(padding, {}, &PaddingPlace::position);
    if (counts.size() == 1) total.padding = std::move(padding);  // Otherwise some workers lose their turns.
    return total;
  }

  bool note_leftovers(const Selection& outputs, Leftovers& leftovers) override {
    std::vector<Input*> inputs;
    inputs.reserve(workers_.size());
    for (const Worker& worker : workers_) inputs.push_back(&worker.items->input());
    return note_by_seeking(outputs, inputs, leftovers);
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

  /// A round is taken whole, since only that shows whether any stream has an item left.
  std::optional<Item> take_from_round(Access access) {
    if (round_.empty()) {
      while (round_.size() < workers_.size())
        round_.push_back(take_turn(access).value_or(Item{.status = Item::Status::absent}));
      if (std::ranges::count(round_, Item::Status::absent, &Item::status) == std::ssize(round_))
        round_.clear();
    }
    if (round_.empty()) return std::nullopt;
    Item item = std::move(round_.front());
    round_.pop_front();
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
  bool keeps_places_;
  std::deque<Item> round_;
  std::size_t turn_ = 0;
  bool started_ = false;
};

class Merge final : public Stage {
 public:
  /// What its number counts, and who gets which stream.
  enum class Counting { workers, streams, streams_of_global_batch };

  Merge(Counting counting, unsigned count, unsigned world_size)
      : Stage(counting == Counting::streams_of_global_batch ? "streams" : "workers",
              Preserves::handing_on(Preserves::Count::ratio)),
        counting_(counting),
        count_(count),
        world_size_(world_size) {
    constexpr unsigned most = 4096;
    if (const std::uint64_t own = streams_of(0, count_).count; own > most)
      throw UsageError(cat(own, " workers on one rank are past the limit of ", most, "; use fewer"));
    if (!has_threads(count_)) preserves.count = Preserves::Count::same;
  }

  Identity identity(const Facts& /*own*/) const override {
    return {{"stage", counting_ == Counting::workers ? "workers" : "streams"}, {"count", count_}};
  }

  void add_to(Chain& chain, std::span<const StagePtr> earlier) const override {
    chain.build(earlier);
    if (chain.stream_totals == nullptr) return chain.append(shared_from_this());
    chain.stream_totals->insert(counting_ == Counting::workers ? 0 : count_);
    chain.has_lost_merge = true;
    chain.end_of_pass = chain.links.size();
  }

  void derive(const Facts& before, Facts& facts) const override {
    Partition& partition = facts.partition;
    if (partition.merged())
      throw UsageError(
          "the workers are merged twice; keep one workers() or streams(), and note that dataset() has its "
          "own");
    if (is_global() && !partition.by_rank()) {
      throw UsageError(cat("all ", count_,
                           " streams of the global batch would read the same data; give every source "
                           "split_evenly(), split_by_node() or resample()"));
    }
    if (!is_global() && has_threads(count_) && !partition.by_worker()) {
      throw UsageError(cat("all ", streams_of(0, count_).count,
                           " workers would read the same data; put split_by_worker(), split_evenly() or "
                           "resample() before workers()"));
    }
    if (counting_ == Counting::streams && count_ % world_size_ != 0) {
      throw UsageError(cat(count_, " streams cannot be shared equally by ", world_size_,
                           " ranks; use a world size that divides them, or a global batch size"));
    }
    partition.workers = Partition::Workers::merged;
    partition.global = is_global();
    if (counting_ != Counting::workers) partition.streams = count_;
    facts.pads_gaps = facts.pads_gaps || partition.streams > 0;
    facts.origin = is_global() ? Origin::unknown : before.origin;
    facts.epoch_items_each = before.epoch_items_each == 1 ? 1 : 0;  // Each worker has its own last batch.
  }

  void configure(Node& node) const override { node.prefetches = has_threads(count_); }

  void demand(const Node& /*node*/, Demand& demand) const override {
    demand.workers = streams_of(demand.rank.rank, count_).count;
    demand.all_streams = counting_ == Counting::workers ? count_ * world_size_ : count_;
    demand.inside_streams = is_global();
    demand.only_mapped = false;
  }

  // The oldest count differs only while a restart looks at the saved run.
  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    const std::uint64_t count = Periods(node, scope).all().front().number("count");
    if (!has_threads(count)) return std::make_unique<Relay>(node, scope);
    return std::make_unique<MergeCursor>(node, scope, streams_of(scope.rank, count));
  }

  std::set<std::string> changeable() const override {
    return is_global() ? std::set<std::string>() : std::set<std::string>{"count"};
  }

  void accept_change(const Identity& saved, const Node& node, Continuation& run) const override {
    run.change.stages[node.name()] = {saved};
    run.divides_anew = true;
    run.sentences.push_back(cat("the number of ", counting_ == Counting::workers ? "workers" : "streams",
                                " has changed from ", saved.at("count").dump(), " to ", count_));
  }

 private:
  bool is_global() const { return counting_ == Counting::streams_of_global_batch; }

  /// One worker needs no thread of its own: the next queue's thread does its reading.
  bool has_threads(std::uint64_t count) const { return is_global() || streams_of(0, count).count > 1; }

  /// A rank's streams, by their numbers in the whole job before a global batch, and otherwise from 0.
  Share streams_of(unsigned rank, std::uint64_t count) const {
    return {count, is_global() ? rank : 0, counting_ == Counting::workers ? 1 : world_size_};
  }

  Counting counting_;
  unsigned count_;
  unsigned world_size_;
};

}  // namespace

Step workers_step(unsigned workers) {
  require_positive("workers", workers);
  return [workers](StageList& list) { list.add(Merge(Merge::Counting::workers, workers, list.world_size)); };
}

Step streams_step(unsigned streams) {
  require_positive("streams", streams);
  return [streams](StageList& list) { list.add(Merge(Merge::Counting::streams, streams, list.world_size)); };
}

StagePtr global_merge_stage(unsigned streams, unsigned world_size) {
  return std::make_shared<Merge>(Merge::Counting::streams_of_global_batch, streams, world_size);
}

}  // namespace wds::detail
