#pragma once

#include <atomic>
#include <string>

#include "wds/codec/decoder.hpp"

/// The jobs that `bench`, `plan` and `show` share.
namespace wds::cli {

/// The decoder of any job but `raw`, for `field`. With `to_look_at`, it gives plain RGB in place of floats.
Decoder job_decoder(const std::string& job, const std::string& field, bool to_look_at = false);

/// Looks at the first photos that a job decodes, to tell whether preparing them would speed it up.
class PhotoSurvey {
 public:
  /// The same decoder, which also shows its files to this survey. It must not outlive the survey.
  Decoder watching(Decoder decoder);

  /// What to pass to `wds reshard`, and why. `field` lists the stored names of the photos. It is empty if
  /// nothing would help.
  std::string advice(const std::string& job, const std::string& field) const;

 private:
  void look_at(const Bytes& file);

  std::atomic<int> seen_ = 0;
  std::atomic<int> jpegs_ = 0;
  std::atomic<int> large_ = 0;
  std::atomic<int> unmarked_ = 0;
  std::atomic<int> slow_ = 0;
  std::atomic<int> others_ = 0;
};

}  // namespace wds::cli
