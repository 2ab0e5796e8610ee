#pragma once

#include "jobs/job_output.hpp"

namespace wds::jobs {

/// The tasks of one phase may run in any order and at once, but only after all those of the phase before.
struct Task {
  std::size_t phase = 0;
  std::uint64_t number = 0;
};

/// The tasks of a job. Every process that makes it from the same arguments can run any of them.
///
/// The tasks of phase 0 each read one shard, through functions of the user's. So their caller runs them: it
/// fills a spool with the samples of `input`, and passes that to `commit`. All other tasks are the job's own.
class Job {
 public:
  struct Phase {
    std::string label;  ///< For the progress bar. The quick phases have none.
    std::uint64_t tasks = 0;
    std::string file;  ///< With a task's number, the name of the work file that shows that it is done.
  };

  virtual ~Job() = default;

  /// One process of the job, or each, calls this before any task runs.
  void claim_output();

  /// Its tasks can be counted once all earlier phases are done. The last phase finishes the output.
  virtual Phase phase(std::size_t number) = 0;

  /// Runs a task. It returns false instead if the caller must supply the samples.
  bool run(const Task& task);

  /// What such a task reads, and with which seed.
  Shards input(std::uint64_t task) const;
  std::uint64_t seed(std::uint64_t task) const;
  std::unique_ptr<SampleSpool> make_spool() const;
  void commit(std::uint64_t task, SampleSpool& samples);

  const JobOutput& output() const { return output_; }
  const JobOptions& options() const { return options_; }

 protected:
  Job(ShardList input, const JobOutput::Names& names, JobOptions options);

  /// What must stay the same from run to run, besides the input and the version.
  virtual nlohmann::json settings() const = 0;
  virtual std::vector<std::string> old_shards() const = 0;

  /// Whether a task of phase 0 turns out to need no samples.
  virtual bool adopt(std::uint64_t /*task*/) { return false; }
  virtual void store(std::uint64_t task, SampleSpool& samples) = 0;
  virtual void run_later_task(const Task& task) = 0;

  const ShardList& shards() const { return *input_; }

 private:
  void unless_finished(const std::function<void()>& work) const;

  std::shared_ptr<const ShardList> input_;
  JobOptions options_;
  JobOutput output_;
};

/// The shards of a job's input, one for each file. `place` is the output, which must be local or in S3.
ShardList job_input(const Shards& shards, const std::string& place, const IoOptions& io);

/// An absolute path in place of a relative one, since a task may run in another folder.
std::string absolute_place(const std::string& place);

std::unique_ptr<Job> add_fields_job(const Shards& shards, const std::string& folder,
                                    const JobOptions& options);
std::unique_ptr<Job> reshard_job(const Shards& shards, const std::string& pattern,
                                 const ReshardOptions& layout, const JobOptions& options);

}  // namespace wds::jobs
