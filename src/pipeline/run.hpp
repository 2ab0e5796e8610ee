#pragma once

#include <atomic>
#include <exception>
#include <map>
#include <memory>
#include <mutex>

#include "pipeline/landmarks.hpp"
#include "pipeline/pool.hpp"
#include "pipeline/stream.hpp"
#include "wds/pipeline/loader_options.hpp"

namespace wds::detail {

/// What all stages of one loader share. Safe from many threads.
class Run {
 public:
  Run(const LoaderOptions& loader_options, unsigned threads) : options(loader_options), pool(threads) {}

  /// The scope of a pipeline's last stage.
  Scope scope(unsigned rank, unsigned world_size, std::uint64_t epoch);

  /// The landmarks of the stage that is opened in `scope`.
  std::shared_ptr<Track> track(const Node& node, const Scope& scope);

  /// Returns if the error is to be skipped, and otherwise throws. A `quiet` one is not reported or counted.
  void tolerate(const std::exception_ptr& error, const std::string& stage, bool loses_shard, bool quiet);
  SkipCounts skipped();
  void reset_skipped();

  /// A result that the workers who see the same input would each compute alike, such as the shards' order.
  template <class Make>
  auto shared(const Node& node, const Scope& scope, Make make) {
    using Result = decltype(make());
    return std::static_pointer_cast<const Result>(
        shared_value(node, scope, [&] { return std::make_shared<Result>(make()); }));
  }

  /// Keeps something of a stage, such as its open upstream, until a later epoch takes it.
  void park(const Node& node, const Scope& scope, std::shared_ptr<void> value);
  std::shared_ptr<void> unpark(const Node& node, const Scope& scope);
  void clear_parked();

  /// True only the first time that it is asked about `topic`.
  bool first_time(const std::string& topic);

  const LoaderOptions& options;
  Pool pool;
  Landmarks landmarks;
  std::atomic<double> serial_cpu_seconds = 0;

 private:
  using Instance = std::pair<const Node*, unsigned>;
  std::shared_ptr<void> shared_value(const Node& node, const Scope& scope,
                                     const std::function<std::shared_ptr<void>()>& make);

  std::mutex skip_mutex_;
  SkipCounts skipped_;
  std::recursive_mutex shared_mutex_;  // making one result may need another
  std::map<Instance, std::pair<std::uint64_t, std::shared_ptr<void>>> shared_;
  std::mutex mutex_;
  std::map<std::string, bool> topics_;
  std::map<Instance, std::shared_ptr<void>> parked_;
};

}  // namespace wds::detail
