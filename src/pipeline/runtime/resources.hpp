#pragma once

#include <array>
#include <map>
#include <mutex>
#include <set>

#include "pipeline/runtime/cursor.hpp"
#include "pipeline/runtime/memory_plan.hpp"
#include "pipeline/runtime/pool.hpp"
#include "wds/pipeline/loader_options.hpp"

namespace wds::detail {

/// What the stages of one loader share from epoch to epoch. Safe from many threads.
class Resources {
 public:
  /// How long something is kept for a stage.
  enum class Until { epochs_stop_following, next_resume };

  Resources(const LoaderOptions& loader_options, unsigned threads)
      : options(loader_options), pool(threads), waiting_pool(std::max(threads, 16U)) {}
  ~Resources() { drop(Until::next_resume); }

  /// A result that all workers with the same input would compute alike, such as the shards' order.
  /// `make(scope)` must open that input in the scope that it is given.
  template <class Make>
  auto shared(const Node& node, const Scope& scope, Make make) {
    using Result = decltype(make(scope));
    return std::static_pointer_cast<const Result>(
        share(node, scope, [&](const Scope& own) { return std::make_shared<Result>(make(own)); }));
  }
  void forget_shared();

  /// Keeps something of one worker's stage, such as its open input, until a later cursor takes it.
  void keep(const Node& node, const Scope& scope, Until until, std::shared_ptr<void> value);
  std::shared_ptr<void> take(const Node& node, const Scope& scope);

  /// Destroys what was to be kept no longer than that.
  void drop(Until reached);

  /// Warns, unless this loader has warned of `topic` before.
  void warn_once(const std::string& topic, const std::string& message);

  /// Notes what one buffer will hold when it is full, and warns once if all of them cannot fit.
  void expect_buffer(const Node& node, const Scope& scope, double bytes);

  /// What weighted views draw by in that pass. It is the same on all ranks, and after any change of the run.
  std::uint64_t view_draw(std::uint64_t pass) const { return Random::key(options.seed, pass); }

  const LoaderOptions& options;
  MemoryPlan memory;
  Pool pool;          ///< For work that never waits.
  Pool waiting_pool;  ///< For look-ups, which mostly wait.
  std::atomic<double> serial_cpu_seconds = 0;

 private:
  struct Shared {
    std::array<std::uint64_t, 3> pass{};  ///< With its part and its known changes.
    std::shared_ptr<void> value{};
    Journal journal{};  ///< What was logged while it was made. Each user's items depend on that.
  };
  struct Kept {
    Until until = Until::next_resume;
    std::shared_ptr<void> value;
  };
  std::shared_ptr<void> share(const Node& node, const Scope& scope,
                              const std::function<std::shared_ptr<void>(const Scope&)>& make);

  std::mutex mutex_;
  std::map<std::pair<const Node*, bool>, std::shared_ptr<const Shared>> shared_;  // Probes have their own.
  std::map<std::tuple<const Node*, unsigned, unsigned>, Kept> kept_;              // By rank and worker.
  std::set<std::string> topics_;
  std::map<std::tuple<const Node*, unsigned, unsigned>, double> buffers_;  // By rank and worker.
  double bytes_in_buffers_ = 0;
};

}  // namespace wds::detail
