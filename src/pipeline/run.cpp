#include "pipeline/run.hpp"

#include "core/text.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"

namespace wds::detail {

Scope Run::scope(unsigned rank, unsigned world_size, std::uint64_t epoch) {
  Scope scope;
  scope.rank = rank;
  scope.world_size = world_size;
  scope.epoch = epoch;
  scope.seed = options.seed;
  scope.run = this;
  return scope;
}

std::shared_ptr<Track> Run::track(const Node& node, const Scope& scope) {
  return scope.probe ? std::make_shared<Track>() : landmarks.track(node.name, scope.stream, scope.epoch);
}

void Run::tolerate(const std::exception_ptr& error, const std::string& stage, bool loses_shard, bool quiet) {
  Fault fault{stage, loses_shard, ""};
  try {
    std::rethrow_exception(error);
  } catch (const UsageError&) {
    throw;
  } catch (const std::exception& caught) {
    if (options.on_error == OnError::fail && !options.error_handler) throw;
    fault.message = caught.what();
  }
  if (quiet) return;

  const std::scoped_lock lock(skip_mutex_);
  if (options.error_handler && options.error_handler(fault) == OnError::fail) std::rethrow_exception(error);
  std::uint64_t& count = loses_shard ? skipped_.shards : skipped_.samples;
  if (count >= (loses_shard ? options.skip_budget.shards : options.skip_budget.samples)) {
    throw DataError(cat(
        "the budget of ", count, " skipped ", loses_shard ? "shards" : "samples",
        " in one epoch is spent; mend the data or raise the skip budget. The next error: ", fault.message));
  }
  ++count;
  ++skipped_.by_stage[stage];
  if (!options.error_handler)
    warn(cat(loses_shard ? "skipping the rest of a shard: " : "skipping a sample: ", fault.message));
}

SkipCounts Run::skipped() {
  const std::scoped_lock lock(skip_mutex_);
  return skipped_;
}

void Run::reset_skipped() {
  const std::scoped_lock lock(skip_mutex_);
  skipped_ = {};
}

std::shared_ptr<void> Run::shared_value(const Node& node, const Scope& scope,
                                        const std::function<std::shared_ptr<void>()>& make) {
  const Flow& input = node.upstream ? node.upstream->flow : node.flow;
  if (input.by_rank || input.by_worker) return make();
  const std::scoped_lock lock(shared_mutex_);
  auto& [pass, value] = shared_[{&node, 0}];
  if (!value || pass != scope.epoch) {
    value = nullptr;
    value = make();
    pass = scope.epoch;
  }
  return value;
}

void Run::park(const Node& node, const Scope& scope, std::shared_ptr<void> value) {
  const std::scoped_lock lock(mutex_);
  parked_[{&node, scope.worker}].swap(value);
}

std::shared_ptr<void> Run::unpark(const Node& node, const Scope& scope) {
  const std::scoped_lock lock(mutex_);
  return std::move(parked_[{&node, scope.worker}]);
}

// A parked stage's threads may park others until they are stopped.
void Run::clear_parked() {
  for (bool any = true; any;) {
    std::map<Instance, std::shared_ptr<void>> stopping;
    const std::scoped_lock lock(mutex_);
    stopping.swap(parked_);
    any = !stopping.empty();
  }
}

bool Run::first_time(const std::string& topic) {
  const std::scoped_lock lock(mutex_);
  return !std::exchange(topics_[topic], true);
}

}  // namespace wds::detail
