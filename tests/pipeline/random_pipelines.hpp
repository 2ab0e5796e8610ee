#pragma once

// Seeded random pipelines, each built twice: from the library's stages and from the model's.

#include "pipeline/model.hpp"

namespace model {

template <class T>
struct Both {
  Pipeline<T> real;
  Stage model;
  bool endless = false;
  bool pads = false;    ///< Whether steps have been promised, so that gaps become padding.
  bool afresh = false;  ///< Whether its shards are resampled.
};

/// What a pipeline contains, as far as that limits what the model can say.
struct Traits {
  bool needs_counts = false;
  bool reads_at_random = false;
  bool skips_positions = false;  ///< It passes some samples without reading them.
  bool shares_readers = false;   ///< Several workers read the same shards.
  bool caches = false;
  bool may_refuse = false;  ///< It cannot always be resumed without a shard that it had read.
  bool pads_whole_batches = false;
  bool has_streams = false;
  bool declares_length = false;
  bool resamples = false;
};

/// The model's name for a sample.
inline std::string key_of(const Sample& sample) {
  if (sample.padding) return "*";
  return sample.key.find(',') == std::string::npos ? sample.key + "," : sample.key;
}

/// A pipeline of batches. Its functions look at the `World` that it was made with, which must outlive it.
struct Drawn : Both<Batch> {
  Traits traits;
};

/// A pipeline for a job of `ranks` ranks.
Drawn random_pipeline(std::uint64_t seed, const Keys& paths, const World& world, unsigned ranks,
                      bool with_streams);

/// A pipeline with a global batch of `per_stream` samples from each stream, whose model is that of one
/// stream, opened as a rank. If that is endless, an epoch has `steps` steps.
Drawn random_global_pipeline(std::uint64_t seed, const Keys& paths, const World& world, unsigned streams,
                             std::size_t per_stream, std::size_t steps);

}  // namespace model
