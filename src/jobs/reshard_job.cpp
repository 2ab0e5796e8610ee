// Each old shard becomes a run, which is a temporary file of its samples. Only then is it known how many new
// shards there are, and which slices of the runs each one takes.

#include "codec/shard_file.hpp"
#include "codec/shard_series.hpp"
#include "core/parallel.hpp"
#include "format/view/view_part.hpp"
#include "io/stores/stored_files.hpp"
#include "io/url.hpp"
#include "jobs/job.hpp"
#include "jobs/shuffle_plan.hpp"
#include "wds/core/random.hpp"

namespace wds::jobs {
namespace {

class ReshardJob final : public Job {
 public:
  ReshardJob(ShardList shards, const JobOutput::Names& names, std::string pattern,
             const ReshardOptions& layout, const JobOptions& options)
      : Job(std::move(shards), names, options), pattern_(std::move(pattern)), layout_(layout) {}

  Phase phase(std::size_t number) override {
    switch (number) {
      case reading:
        return {"reading", shards().size(), "run-"};
      case planning:
        return {"", 1, "plan-"};
      case mixing:
        return {"mixing", plan().mixed_runs(), "mixed-"};
      case writing:
        return {"writing", plan().shards(), JobOutput::entry_file};
      default:
        return {"", 1, "finished-"};
    }
  }

 private:
  enum : std::uint8_t { reading, planning, mixing, writing };

  nlohmann::json settings() const override {
    return {{"job", "reshard"},
            {"pattern", printable(file_name(pattern_))},
            {"shuffle", layout_.shuffle},
            {"max_samples", layout_.max_samples},
            {"target_bytes", layout_.target_bytes}};
  }

  std::vector<std::string> old_shards() const override {
    const ShardSeries series(pattern_, options().loader.io);
    const std::vector<std::string> neighbours = series.neighbours({});
    series.refuse_lookalikes(neighbours);
    const std::set<std::uint64_t> numbers = series.stored(neighbours, 0);
    return numbers.empty() ? std::vector<std::string>() : std::vector{series.name(*numbers.begin())};
  }

  std::string file_of(const Task& task) { return cat(phase(task.phase).file, task.number); }

  void shuffle(const Task& task, SampleSpool& samples) const {
    if (layout_.shuffle) samples.shuffle(Random::key(seed(task.number), task.phase));
  }

  void write_run(const Task& task, SampleSpool& samples) {
    shuffle(task, samples);
    output().write_work_file(file_of(task), [&](ByteSink& file) { samples.write_run(file); });
  }

  void store(std::uint64_t task, SampleSpool& samples) override { write_run({reading, task}, samples); }

  std::unique_ptr<SampleSpool> gather(std::size_t of_phase, const std::vector<ShufflePlan::Slice>& slices) {
    std::vector<RunSlice> places;
    for (const auto& [run, begin, end] : slices) {
      if (begin < end) places.push_back({output().work_url(file_of({of_phase, run})), begin, end});
    }
    std::unique_ptr<SampleSpool> samples = make_spool();
    samples->add(places, options().loader.io);
    return samples;
  }

  void run_later_task(const Task& task) override {
    if (task.phase == planning) {
      write_plan();
    } else if (task.phase == mixing) {
      write_run(task, *gather(reading, plan().slices_of_mixed_run(task.number)));
    } else if (task.phase != writing) {
      const std::uint64_t count = plan().shards();
      output().finish(count, skipped_);
    } else if (!output().adopt_shard(task.number)) {
      const auto samples =
          gather(plan().mixed_runs() > 0 ? mixing : reading, plan().slices_of_shard(task.number));
      shuffle(task, *samples);
      output().write_shard(task.number, *samples);
    }
  }

  // One task reads all the runs' counts, so that no other has to.
  void write_plan() {
    const std::size_t lanes = local_path(pattern_) ? 1 : 16;
    std::vector<RunHeader> headers(shards().size());
    parallel_for(lanes, lanes, [&, stop = Interruptible::token()](std::size_t lane) {
      Opener opener(options().loader.io, stop);
      for (std::size_t i = lane; i < headers.size(); i += lanes)
        headers[i] = read_run_header(opener, output().work_url(file_of({reading, i})));
    });
    RunHeader all;
    for (const auto& [samples, tar_bytes, skipped] : headers)
      all = {all.samples + samples, all.tar_bytes + tar_bytes, all.skipped + skipped};
    if (all.samples == 0)
      throw DataError(shown(pattern_) +
                      ": there is no sample to write; check the input and the stages, and delete the output");
    const std::uint64_t needed =
        1 + std::max((all.samples - 1) / layout_.max_samples, (all.tar_bytes - 1) / layout_.target_bytes);
    Record plan;
    plan.add(std::min(needed, all.samples)).add(all.skipped);
    for (const RunHeader& header : headers) plan.add(header.samples);
    output().write_work_file(file_of({planning}), [&](ByteSink& file) { file.write(plan.bytes()); });
  }

  const ShufflePlan& plan() {
    if (plan_) return *plan_;
    Record stored(read_stored(output().work_url(file_of({planning})), options().loader.io).value_or(""));
    const std::uint64_t count = stored.take_number();
    skipped_ = stored.take_number();
    std::vector<std::uint64_t> counts(shards().size());
    for (std::uint64_t& own : counts) own = stored.take_number();
    return plan_.emplace(counts, count, layout_.shuffle, options().loader.seed);
  }

  std::string pattern_;
  ReshardOptions layout_;
  std::optional<ShufflePlan> plan_;
  std::uint64_t skipped_ = 0;
};

}  // namespace

std::unique_ptr<Job> reshard_job(const Shards& shards, const std::string& pattern,
                                 const ReshardOptions& layout, const JobOptions& options) {
  if (layout.max_samples == 0 || layout.target_bytes == 0)
    throw UsageError("a shard must hold something; raise max_samples or target_bytes");
  // The working folder's name may have a percent sign, so each name is made absolute only after it is filled
  // in.
  const std::string folder = absolute_place("./");
  const auto names = [=](std::uint64_t number) {
    const std::string name = shard_name(pattern, number);
    const auto path = local_path(name);
    return path ? absolute_place(path->starts_with('/') ? *path : folder + *path) : name;
  };
  ShardList list = job_input(shards, names(0), options.loader.io);
  if (!has_shard_ending(names(0)) || index_beside(names(0)) != index_beside(names(1)))
    throw UsageError(
        shown(pattern) +
        ": the shards must share an index; end their names with the number, as in 'top-%06d.tar'");
  for (Shard& shard : list) {
    if (view_of(shard) != nullptr) shard = pass_of(shard);
  }
  return std::make_unique<ReshardJob>(std::move(list), names, pattern, layout, options);
}

}  // namespace wds::jobs
