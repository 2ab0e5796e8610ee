#include "pipeline/engine.hpp"

#include "core/text.hpp"
#include "pipeline/maps.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"

namespace wds::detail {

Job& Engine::job() { return job_ ? *job_ : job_.emplace(plan_, options_); }

std::uint64_t Engine::start(std::uint64_t epoch) {
  Job& running = job();
  stream_.reset();
  failure_ = nullptr;
  const bool goes_on = resumes_in(epoch);
  const bool follows = epoch == position_.epoch + 1;
  if (resumed_ && !goes_on && !(follows && position_.finished)) {
    warn(cat("the loader was resumed in epoch ", position_.epoch, ", but epoch ", epoch,
             " is started from its beginning; start the loop at loader.current_epoch()"));
  }
  if (!goes_on && !(follows && running.program.epochs_continue)) {
    running.run.clear_parked();
    running.run.landmarks.clear();
  }
  if (!goes_on) position_ = {.epoch = epoch};
  resumed_ = false;
  running.run.reset_skipped();
  return ++ticket_;
}

std::optional<Item> Engine::next(std::uint64_t ticket) {
  if (ticket != ticket_)
    throw UsageError(
        "this epoch was ended when the loader started or resumed another; use one loader for each");
  if (failure_) std::rethrow_exception(failure_);
  if (position_.finished) return std::nullopt;
  const auto start = Clock::now();
  std::optional<Item> item;
  try {
    item = pull();
  } catch (...) {
    failure_ = std::current_exception();
    stream_.reset();
    throw;
  }
  waited_ += Clock::now() - start;
  if (item) {
    ++position_.items;
    real_samples_ = item->real_samples;
    return item;
  }
  position_.finished = true;
  stream_.reset();
  if (const RankInfo& rank = job().rank; position_.items == 0 && rank.world_size > 1) {
    warn(cat("rank ", rank.rank, " of ", rank.world_size, " has no data in epoch ", position_.epoch,
             " and stays idle; use more shards or the even split"));
  }
  return std::nullopt;
}

std::optional<Item> Engine::pull() {
  if (stream_) return stream_->next();
  Stream& stream = stream_.emplace(job().open(position_.epoch, false));
  // Under the rule `keep`, a position from another rank may lie one step past this rank's end.
  const std::uint64_t reached = stream.seek(position_.items);
  if (reached + (job().program.flow.even ? 1 : 0) < position_.items) {
    throw DataError(cat("the state was saved after ", position_.items, " items, but the epoch has only ",
                        reached, "; restore the data that it was saved with, or start the epoch afresh"));
  }
  return stream.next();
}

void Engine::stop(std::uint64_t ticket) {
  if (ticket != ticket_) return;
  stream_.reset();
  if (!position_.finished) job().run.clear_parked();
}

void Engine::resume(const nlohmann::json& states) {
  stream_.reset();
  ++ticket_;
  job().run.clear_parked();
  position_ = load_state(job(), states);
  resumed_ = true;
}

LoaderStats Engine::stats() {
  const auto seconds = [](std::int64_t nanoseconds) { return static_cast<double>(nanoseconds) * 1e-9; };
  Run& run = job().run;
  LoaderStats stats;
  const auto add = [&](const Tally& tally) {
    stats.stages.push_back({tally.name, tally.items, seconds(tally.nanoseconds), tally.on_pool});
  };
  for (const auto& node : job().program.nodes()) {
    if (node->tally) add(*node->tally);
    if (node->maps) {
      for (const Map& map : node->maps->list) add(*map.tally);
    }
    if (const auto& queue = node->queue; queue && queue->looks > 0) {
      stats.queues.push_back(
          {node->maps ? node->maps->list.back().tally->name : node->name,
           static_cast<double>(queue->percent_ready) / 100 / static_cast<double>(queue->looks),
           seconds(queue->starved_nanoseconds), seconds(queue->blocked_nanoseconds)});
    }
  }
  stats.threads = run.pool.size();
  stats.wait_seconds = std::chrono::duration<double>(waited_).count();
  stats.pool_cpu_seconds = run.pool.cpu_seconds();
  stats.serial_cpu_seconds = run.serial_cpu_seconds;
  return stats;
}

}  // namespace wds::detail
