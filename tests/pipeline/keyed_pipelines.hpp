#pragma once

// Seeded random pipelines that decide by keys alone. Their samples therefore stay the same however they are
// divided among ranks, workers or processes, and the model need only list them.

#include "pipeline/random_pipelines.hpp"

namespace model {

/// What may change during a run.
struct Setup {
  unsigned ranks = 1;
  unsigned workers = 1;
  std::size_t batch = 1;
  std::set<std::size_t> shards{};
  std::vector<double> weights{1, 1, 1};
};

/// What the model says of such a pipeline. A sample is named "<shard>-<number>@<source>".
struct Promises {
  std::map<std::string, std::size_t> samples;  ///< How often each comes in an epoch, or else in a pass.
  bool equal_steps = true;                     ///< On all ranks.
  bool exact_length = true;
  bool declares_length = false;
  bool endless = false;          ///< Its epochs are cut from an endless stream.
  bool never_ends = false;       ///< It has no `with_epoch` to cut them.
  bool has_inner_epoch = false;  ///< A `with_epoch` lies before the merge, or inside a mixture or a repeat.
  bool resamples = false;
  bool draws_afresh = false;   ///< It resamples up to its last `with_epoch`, so it can always be resized.
  bool holds_samples = false;  ///< It cannot be resized in the middle of a pass, and `samples` says nothing.
  bool stops_early = false;    ///< A mixture may leave out any number of samples.
  std::size_t dropping_passes = 0;  ///< The sources' passes in an epoch that drop a remainder.
  bool drops_last_batch = false;
  bool has_buckets = false;
  bool has_fold = false;
  bool pads = false;
  bool splits_samples = false;  ///< Ranks take them by their positions.
  bool streams_drift = false;   ///< Each of several fixed streams repeats its own share, at its own pace.
  bool shuffles_globally = false;
  bool repeats_in_mixture = false;
  bool splits_shards = false;  ///< Ranks take whole shards, so a rank without one has nothing to repeat.
  unsigned workers = 0;        ///< Those that the setup decides, of all sources together.
  unsigned streams = 0;        ///< Of a source that drops a remainder.
};

struct Keyed : Promises {
  Pipeline<Batch> real;
};

/// The same seed gives the same stages in every setup. A batch's keys end with a stamp, such as "/17", from
/// the samples' random numbers.
Keyed keyed_pipeline(std::uint64_t seed, const Keys& paths, const World& world, const Setup& setup);

inline std::string without_stamp(const std::string& key) { return key.substr(0, key.find('/')); }

}  // namespace model
