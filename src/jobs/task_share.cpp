#include "jobs/task_share.hpp"

#include "io/url.hpp"
#include "wds/core/warning.hpp"

namespace wds::jobs {

TaskShare::TaskShare(Job& job)
    : job_(job), rank_(discover_rank(job.options().loader.rank, job.options().loader.world_size)) {
  job.claim_output();
}

// The work folder is removed after the job has finished, so that is checked after the listing.
std::vector<Task> TaskShare::missing_tasks() try {
  const Clock::time_point start = Clock::now();
  const std::set<std::string> files = job_.output().work_files();
  next_look_ = Clock::now() + std::max<Clock::duration>(std::chrono::seconds(2), 20 * (Clock::now() - start));
  std::vector<Task> missing;
  for (report_ = job_.output().report(); !report_; ++phase_) {
    const Job::Phase phase = job_.phase(phase_);
    std::uint64_t by_others = 0;
    for (std::uint64_t number = 0; number < phase.tasks; ++number) {
      const bool is_done = files.contains(cat(phase.file, number));
      if (!is_done) missing.push_back({phase_, number});
      by_others += is_done && !handed_out_.contains(number) ? 1 : 0;
    }
    if (by_others > std::exchange(done_by_others_, by_others)) {
      last_progress_ = Clock::now();
      takes_over_ = false;
    }
    if (!missing.empty() || progress_) show(phase, phase.tasks - missing.size());
    if (!missing.empty()) break;
    progress_.reset();
    handed_out_.clear();
    done_by_others_ = 0;
  }
  return missing;
} catch (const DataError&) {
  if (report_ = job_.output().report(); !report_) throw;
  return {};
}

void TaskShare::show(const Job::Phase& phase, std::uint64_t done) {
  if (phase.label.empty()) return;
  if (!progress_)
    progress_.emplace(phase.label, phase.tasks, shown_ = done, job_.options().progress && rank_.rank == 0);
  if (done > shown_) progress_->advance(done - std::exchange(shown_, done));
}

std::vector<Task> TaskShare::hand_out(std::vector<Task> tasks) {
  for (const Task& task : tasks) handed_out_.insert(task.number);
  last_progress_ = Clock::now();
  return tasks;
}

std::vector<Task> TaskShare::next() {
  using Seconds = std::chrono::duration<double>;
  for (const Clock::time_point start = Clock::now();;) {
    const Clock::time_point asked = Clock::now();
    std::vector<Task> missing = missing_tasks();
    if (report_) {
      if (progress_) show(job_.phase(phase_), job_.phase(phase_).tasks);
      progress_.reset();
      return {};
    }
    std::erase_if(missing, [&](const Task& task) { return handed_out_.contains(task.number); });
    std::vector<Task> own = missing;
    std::erase_if(own, [&](const Task& task) { return task.number % rank_.world_size != rank_.rank; });
    if (!own.empty()) return hand_out(std::move(own));

    const Seconds idle = Clock::now() - last_progress_;
    const bool is_stuck = idle > std::max<Seconds>(job_.options().patience, 3 * longest_task_);
    if (is_stuck && missing.empty()) {
      throw IoError(shown(job_.output().folder()) +
                    ": what the job's tasks have written does not show here; all its processes need the same "
                    "output, on a shared disk or in S3, and the right to list it");
    }
    if (is_stuck && !std::exchange(takes_over_, true)) {
      warn(cat("no other rank has finished a task for ", fixed(idle.count(), 0), " s, so rank ", rank_.rank,
               " takes theirs over; call the job on all ranks, or give it rank 0 and a world size of 1"));
    }
    if (takes_over_ && !missing.empty()) {
      // Ranks that take over start at different places, and look again after a few tasks.
      const auto own_start = static_cast<std::ptrdiff_t>(missing.size() * rank_.rank / rank_.world_size);
      std::rotate(missing.begin(), missing.begin() + own_start, missing.end());
      missing.resize(missing.size() / 8 + 1);
      return hand_out(std::move(missing));
    }
    const Seconds pause = std::clamp<Seconds>(Seconds(Clock::now() - start) / 8, Seconds(0.01), Seconds(5));
    sleep_for(std::max<Seconds>(pause, 4 * (Clock::now() - asked)), Interruptible::token());
  }
}

void TaskShare::note_done() {
  ++tasks_done_;
  longest_task_ = std::max(longest_task_, Clock::now() - last_progress_);
  last_progress_ = Clock::now();
  if (!progress_ || rank_.rank != 0) return;
  const Job::Phase phase = job_.phase(phase_);
  std::uint64_t done = shown_ + (rank_.world_size == 1 ? 1 : 0);
  if (rank_.world_size > 1 && Clock::now() >= next_look_) {
    done = std::ranges::count_if(job_.output().work_files(),
                                 [&](const std::string& name) { return name.starts_with(phase.file); });
    next_look_ = Clock::now() +
                 std::max<Clock::duration>(std::chrono::seconds(2), 20 * (Clock::now() - last_progress_));
  }
  show(phase, done);
}

JobReport TaskShare::report() const {
  JobReport report = report_.value();
  report.tasks = tasks_done_;
  if (rank_.rank == 0 && tasks_done_ == 0)
    warn(shown(report.index) +
         ": this job had already finished, so nothing was written; to run it anew, delete its output");
  return report;
}

}  // namespace wds::jobs
