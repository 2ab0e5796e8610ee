#pragma once

#include <chrono>

#include "wds/codec/encoder.hpp"
#include "wds/pipeline/loader_options.hpp"
#include "wds/pipeline/pipeline.hpp"

/// Jobs write shards. A job is a set of tasks, each of which is atomic, so running it again does only what is
/// missing. Under torchrun, mpirun or srun, all ranks call it and share the tasks through the output's
/// storage. The bytes do not depend on who runs which task.
namespace wds::jobs {

struct JobOptions {
  /// For reading: the seed, the rank, the threads, the storage, and what a bad sample leads to. A bad shard
  /// always fails its task.
  LoaderOptions loader{};
  /// Names your functions. An output that another version has begun is refused.
  std::string version{};
  /// Values that may change the results, by name. They are stored, and a later run warns of those that
  /// differ.
  std::map<std::string, std::string> variables{};
  /// Tried before the default encoders, as in `WriteOptions`.
  std::vector<Encoder> encoders{};
  /// Where a task keeps one shard's samples. By default it is beside a local output, or else in TMPDIR.
  std::string temp_folder{};
  /// Whether rank 0 shows the progress on standard error.
  bool progress = true;
  /// A rank takes over the others' tasks once none has ended for this long, and for three times its own
  /// longest task.
  std::chrono::duration<double> patience = std::chrono::seconds(60);
};

/// The shards that `reshard` writes. Their numbers of samples differ by one at most.
struct ReshardOptions {
  /// Whether all samples are shuffled, so that each new shard has an equal part of each old one.
  bool shuffle = false;
  std::uint64_t max_samples = 100'000;
  /// The most bytes that the shards have on average, before compression.
  std::uint64_t target_bytes = 3'000'000'000;
};

/// What a finished job has written.
struct JobReport {
  std::string index;  ///< The path or URL of the new shards' index, which is a spec for them.
  std::uint64_t shards = 0;
  std::uint64_t samples = 0;
  std::uint64_t skipped = 0;  ///< The bad samples that were left out.
  std::uint64_t tasks = 0;    ///< How many tasks this call has run.
};

/// Writes new fields for each sample, so that `shards.joined_with(folder)` has them. The folder is local or
/// in S3, and gets one shard for each of `shards`. `prepare` makes batches of a shard's samples. `function`
/// runs on the calling thread, and returns arrays or lists with one row for each sample of a batch.
JobReport add_fields(const Shards& shards, const std::string& folder,
                     const std::function<Fields(const Batch&)>& function,
                     const std::function<Pipeline<Batch>(const Pipeline<Sample>&)>& prepare,
                     const JobOptions& options = {});

/// Writes the samples to new shards, named by a pattern such as "top-%06d.tar". `prepare` may add stages that
/// change, drop or add samples. A key that would come twice gets an ending, as in "a#wds-2".
JobReport reshard(const Shards& shards, const std::string& pattern, const ReshardOptions& layout = {},
                  const std::function<Pipeline<Sample>(const Pipeline<Sample>&)>& prepare = {},
                  const JobOptions& options = {});

}  // namespace wds::jobs
