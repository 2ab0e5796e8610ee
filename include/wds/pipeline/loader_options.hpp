#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "wds/core/bytes.hpp"
#include "wds/io/options.hpp"
#include "wds/pipeline/store.hpp"

namespace wds {

/// What a bad sample or shard leads to.
enum class OnError {
  fail,  ///< The error reaches the trainer at its place in the order.
  skip   ///< The sample, or the rest of the shard, is left out, with a warning.
};

/// An error that could be skipped.
struct Fault {
  std::string stage;    ///< Where it arose, such as "read_samples" or "decode".
  bool loses_shard;     ///< Whether skipping it loses the rest of a shard rather than one item.
  std::string message;  ///< The place, the cause and the way on.
};

/// How much one rank may skip in one epoch before it fails after all.
struct SkipBudget {
  std::uint64_t samples = 1000;
  std::uint64_t shards = 10;
};

/// What was skipped in an epoch, up to the last item that the trainer was handed.
struct SkipCounts {
  std::uint64_t samples = 0;  ///< Bad samples, and the samples of bad batches.
  std::uint64_t shards = 0;   ///< Shards whose rest was left out.
  std::map<std::string, std::uint64_t> by_stage{};
  /// The samples that went with those shards, where their number is known.
  std::uint64_t samples_in_shards = 0;
};

/// What one source of a mixture has given to this rank, up to the last item that the trainer was handed.
struct SourceReport {
  std::string name;          ///< As given to `named`, or else its number among the unnamed sources.
  std::uint64_t items = 0;   ///< Padding included.
  std::uint64_t amount = 0;  ///< What `mix_by_amount` has counted, or else the same as `items`.
  /// How often it has been read through, as a mean over this rank's streams. A pass that is under way counts
  /// by its share, where its length is known or an earlier pass has shown it.
  double passes = 0;
};

/// One of the processes that divide a rank's items among them, as the workers of a torch DataLoader do.
struct ProcessShare {
  unsigned index = 0;
  unsigned count = 1;
};

struct LoaderOptions {
  /// The same on all ranks; each rank's own randomness is derived from it.
  std::uint64_t seed = 0;
  /// Both or neither. By default they come from the launcher, as in `discover_rank`.
  std::optional<unsigned> rank{};
  std::optional<unsigned> world_size{};
  /// Threads for decoding, maps and collation; 0 means this rank's share of the CPUs. They never change the
  /// order.
  unsigned threads = 0;
  /// Finished batches that may wait for the trainer.
  std::size_t prefetch = 2;
  /// What each queue of samples may hold, in bytes. There is one for each worker and each run of maps.
  /// Small samples count as larger than they are.
  std::size_t queue_bytes = std::size_t{4} << 20U;
  OnError on_error = OnError::fail;
  SkipBudget skip_budget{};
  /// Decides for each error in place of `on_error` and of its warning. It is called on the trainer's thread,
  /// before the first item that depends on the error.
  std::function<OnError(const Fault&)> error_handler{};
  IoOptions io{};
  /// Gives the memory for batches' arrays, such as `pinned_memory()`. Called from several threads at once.
  Allocator batch_memory{};
  /// Of what the user's functions throw, only a `DataError` or an `IoError` can be skipped. This says which
  /// other exceptions also mean bad data. Called from several threads at once.
  std::function<bool(const std::exception&)> skip_exceptions{};
  /// How many processes load as each rank, as those of one tensor- or pipeline-parallel group do. It only
  /// tells `check_agreement` that they are meant to get the same batches.
  unsigned replicas = 1;
  /// The bytes that all queues together may hold, though each always takes one item. It never changes the
  /// order, and does not cover shuffle buffers or buckets. 0 means a quarter of this rank's share of the
  /// machine.
  std::size_t memory_budget = 0;
  /// Keeps the rows of padding in batches, so that all ranks' batches have one shape, as a compiled model
  /// needs. The trainer must then leave out the rows whose mask is false.
  bool pad_batches = false;
  /// Where the ranks check that they run the same epochs, with the same seed, shards and pipeline. A loader
  /// without its own `rank` uses the store of `gloo_group()` or `nccl_group()` by default.
  std::shared_ptr<Store> store{};
  /// Together these processes give each of the rank's samples once, in as many steps as one loader would.
  ProcessShare process{};
  /// Further threads, for maps that mostly wait for another process.
  unsigned waiting_threads = 0;
};

/// Where a loader's time went, since it was made.
struct LoaderStats {
  struct Stage {
    std::string name;
    std::uint64_t items = 0;
    double seconds = 0;    ///< In this stage alone, I/O included, summed over threads.
    bool on_pool = false;  ///< Whether more threads would speed it up.
  };
  struct Queue {
    std::string name;  ///< The stage that fills it.
    double fill = 0;   ///< The mean share of it that was ready when an item was wanted, from 0 to 1.
    double starved_seconds = 0;  ///< How long its consumer waited.
    double blocked_seconds = 0;  ///< How long its producer waited.
  };

  std::vector<Stage> stages;
  std::vector<Queue> queues;
  unsigned threads = 0;
  double wait_seconds = 0;        ///< How long the trainer waited for items.
  double pool_cpu_seconds = 0;    ///< CPU time of the pool: the work that spreads over threads.
  double serial_cpu_seconds = 0;  ///< CPU time of the threads that read, shuffle, merge and gather.
};

}  // namespace wds
