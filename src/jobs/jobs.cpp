// Runs jobs with C++ functions.

#include "wds/jobs/jobs.hpp"

#include "jobs/task_share.hpp"
#include "wds/pipeline/sources.hpp"

namespace wds::jobs {
namespace {

/// `write(item, add)` calls `add` with each sample that an item of the prepared pipeline gives.
template <class Prepare, class Write>
JobReport run_job(Job& job, Prepare prepare, Write write) {
  TaskShare share(job);
  for (std::vector<Task> tasks; !(tasks = share.next()).empty();) {
    for (const Task& task : tasks) {
      if (!job.run(task)) {
        LoaderOptions options = job.options().loader;
        options.seed = job.seed(task.number);
        options.rank = 0;
        options.world_size = 1;
        options.skip_budget.shards = 0;
        Loader loader(prepare(dataset(job.input(task.number))), options);
        const std::unique_ptr<SampleSpool> samples = job.make_spool();
        for (const auto& item : loader.epoch(0))
          write(item, [&](const Sample& sample) { samples->add(sample, job.options().encoders); });
        samples->skipped = loader.skipped().samples;
        job.commit(task.number, *samples);
      }
      share.note_done();
    }
  }
  return share.report();
}

void require_rows(const Field& field, std::size_t rows) {
  const Value& value = field.value;
  if (value.kind() == Value::Kind::list && value.list().size() == rows) return;
  if (value.kind() == Value::Kind::array && !value.array().shape().empty() &&
      std::cmp_equal(value.array().shape()[0], rows))
    return;
  throw UsageError(cat("the function has returned ", value.describe(), " as ", quote(field.name),
                       " for a batch of ", rows, "; return an array or a list with one row for each sample"));
}

}  // namespace

JobReport add_fields(const Shards& shards, const std::string& folder,
                     const std::function<Fields(const Batch&)>& function,
                     const std::function<Pipeline<Batch>(const Pipeline<Sample>&)>& prepare,
                     const JobOptions& options) {
  return run_job(*add_fields_job(shards, folder, options), prepare, [&](const Batch& batch, const auto& add) {
    const Batch added{batch.keys, function(batch), batch.urls, batch.offsets, batch.mask};
    for (const Field& field : added.fields) require_rows(field, batch.size());
    for (std::size_t row = 0; row < added.size(); ++row) add(added.sample(row));
  });
}

JobReport reshard(const Shards& shards, const std::string& pattern, const ReshardOptions& layout,
                  const std::function<Pipeline<Sample>(const Pipeline<Sample>&)>& prepare,
                  const JobOptions& options) {
  return run_job(
      *reshard_job(shards, pattern, layout, options),
      [&](const Pipeline<Sample>& samples) { return prepare ? prepare(samples) : samples; },
      [](const Sample& sample, const auto& add) { add(sample); });
}

}  // namespace wds::jobs
