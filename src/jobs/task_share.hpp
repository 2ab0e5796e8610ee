#pragma once

#include "jobs/job.hpp"
#include "wds/pipeline/progress.hpp"
#include "wds/pipeline/rank.hpp"

namespace wds::jobs {

/// Tells one process which of a job's tasks to run, and shows the progress. Each rank takes every n-th task.
/// It then waits for the others, and takes their tasks over if they get nowhere, so that it never hangs.
class TaskShare {
 public:
  /// Claims the job's output.
  explicit TaskShare(Job& job);

  /// The next tasks, which may run at once. It waits until there are some, and gives none once the job has
  /// finished.
  std::vector<Task> next();

  /// Says that one of those is done.
  void note_done();

  JobReport report() const;

 private:
  using Clock = std::chrono::steady_clock;

  std::vector<Task> missing_tasks();
  void show(const Job::Phase& phase, std::uint64_t done);
  std::vector<Task> hand_out(std::vector<Task> tasks);

  Job& job_;
  RankInfo rank_;
  std::size_t phase_ = 0;
  std::set<std::uint64_t> handed_out_;  // Of the present phase.
  std::optional<JobReport> report_;
  std::uint64_t tasks_done_ = 0;
  std::uint64_t done_by_others_ = 0;  // In the present phase.
  bool takes_over_ = false;
  Clock::time_point last_progress_ = Clock::now();
  Clock::time_point next_look_;
  Clock::duration longest_task_{};
  std::optional<Progress> progress_;
  std::uint64_t shown_ = 0;
};

}  // namespace wds::jobs
