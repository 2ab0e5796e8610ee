#pragma once

#include "format/index/key_hash.hpp"
#include "io/local/spool.hpp"
#include "io/opener.hpp"
#include "wds/codec/encoder.hpp"
#include "wds/core/sample.hpp"

namespace wds::jobs {

/// Some neighbouring samples of a run, which is a temporary file that a task has written for later ones.
struct RunSlice {
  std::string url;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

/// What a run's file starts with. The offsets of its samples follow, and then the samples.
struct RunHeader {
  std::uint64_t samples = 0;
  std::uint64_t tar_bytes = 0;
  std::uint64_t skipped = 0;
};

RunHeader read_run_header(Opener& opener, const std::string& url);

/// The encoded samples of one task. They wait on disk, so only their keys and places take memory.
class SampleSpool {
 public:
  explicit SampleSpool(const std::string& temp_folder) : spool_(temp_folder) {}

  /// A sample that would not read back is a `UsageError`. A key that has come before gets an ending.
  void add(const Sample& sample, const std::vector<Encoder>& encoders);

  /// Adds the samples of these slices, in order.
  void add(const std::vector<RunSlice>& slices, const IoOptions& io);

  void shuffle(std::uint64_t key);

  std::uint64_t size() const { return places_.size(); }
  Sample at(std::uint64_t index) const;

  void write_run(ByteSink& file) const;

  std::uint64_t skipped = 0;  ///< The bad samples that its task has left out.

 private:
  Spool spool_;
  std::vector<ByteRange> places_;
  std::uint64_t tar_bytes_ = 0;
  DistinctKeys keys_;
};

}  // namespace wds::jobs
