// The tasks of a job. Python drives them, so that the user's function runs on the calling thread.

#include <nanobind/stl/pair.h>
#include <nanobind/stl/unique_ptr.h>

#include "jobs/task_share.hpp"
#include "module.hpp"
#include "values/shards.hpp"
#include "writers.hpp"

namespace wds::python {
namespace {

using jobs::SampleSpool;

std::unique_ptr<jobs::Job> job_from(const Arguments& given) {
  jobs::JobOptions options;
  options.loader.seed = given.get<std::uint64_t>("seed");
  options.loader.rank = given.optional<unsigned>("rank");
  options.loader.world_size = given.optional<unsigned>("world_size");
  options.loader.io = io_options_from(given.nested("io"));
  options.version = given.text("version");
  for (const nb::handle name : given["variables"])
    options.variables[text_of(name)] = text_of(given["variables"][name]);
  options.encoders = all_encoders(given);
  options.temp_folder = given.text("temp_folder");
  options.progress = given.get<bool>("progress");
  options.patience = std::chrono::duration<double>(given.get<double>("patience"));
  const Shards shards = shards_from(given.nested("shards"));
  const std::string output = given.text("output");
  std::optional<jobs::ReshardOptions> layout;
  if (given.has("shuffle"))
    layout = {given.get<bool>("shuffle"), given.get<std::uint64_t>("max_samples"),
              given.get<std::uint64_t>("target_bytes")};
  std::unique_ptr<jobs::Job> job;
  run_interruptibly([&] {
    job = layout ? jobs::reshard_job(shards, output, *layout, options)
                 : jobs::add_fields_job(shards, output, options);
  });
  return job;
}

/// A job, with the task that is being read and this process's share of the tasks.
class RunningJob {
 public:
  explicit RunningJob(nb::handle arguments) : job_(job_from(Arguments(arguments))) {}

  std::vector<std::pair<std::size_t, std::uint64_t>> next_tasks() {
    std::vector<std::pair<std::size_t, std::uint64_t>> tasks;
    run_interruptibly([&] {
      if (!share_) share_.emplace(*job_);
      for (const jobs::Task& task : share_->next()) tasks.emplace_back(task.phase, task.number);
    });
    return tasks;
  }

  /// None if the task is done, and otherwise the shards and the seed for its samples.
  nb::object run(std::size_t phase, std::uint64_t number) {
    bool is_done = false;
    run_interruptibly([&] { is_done = job_->run({phase, number}); });
    if (is_done) return nb::none();
    samples_ = job_->make_spool();
    return nb::make_tuple(job_->input(number), job_->seed(number));
  }

  void write(const nb::dict& dict) {
    const Sample sample = storable_sample(dict);
    const Unlocked unlocked;
    samples_->add(sample, job_->options().encoders);
  }

  void commit(std::uint64_t number, std::uint64_t skipped) {
    const std::unique_ptr<SampleSpool> samples = std::move(samples_);
    samples->skipped = skipped;
    run_interruptibly([&] { job_->commit(number, *samples); });
  }

  void note_done() {
    run_interruptibly([&] { share_->note_done(); });
  }

  nb::tuple report() {
    jobs::JobReport own;
    run_interruptibly([&] { own = share_->report(); });
    return nb::make_tuple(to_str(own.index), own.shards, own.samples, own.skipped, own.tasks);
  }

 private:
  std::unique_ptr<jobs::Job> job_;
  std::optional<jobs::TaskShare> share_;
  std::unique_ptr<SampleSpool> samples_;
};

}  // namespace

void bind_jobs(nb::module_& module) {
  nb::class_<RunningJob>(module, "Job")
      .def(nb::init<nb::handle>())
      .def("next_tasks", &RunningJob::next_tasks)
      .def("run", &RunningJob::run)
      .def("write", &RunningJob::write)
      .def("commit", &RunningJob::commit)
      .def("note_done", &RunningJob::note_done)
      .def("report", &RunningJob::report);
}

}  // namespace wds::python
