// Runs the loader's own shard stages for every rank, so that the plan cannot drift from a real run.

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>
#include <unordered_map>

#include "cli/commands.hpp"
#include "cli/commands/peak_memory.hpp"
#include "core/machine_share.hpp"
#include "core/text.hpp"
#include "format/selection.hpp"
#include "format/shard_relations.hpp"
#include "io/url.hpp"
#include "pipeline/loader/engine.hpp"
#include "pipeline/loader/optimiser.hpp"
#include "pipeline/stages/dataset.hpp"
#include "pipeline/stages/remark.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"

namespace wds::cli {
namespace {

using Report = nlohmann::ordered_json;

std::uint64_t divide_up(std::uint64_t a, std::uint64_t b) { return a / b + (a % b != 0 ? 1 : 0); }

/// About how many of a shard's bytes that many of its samples take.
std::uint64_t share_of(std::uint64_t bytes, std::uint64_t samples, const Shard& shard) {
  return samples == shard.count ? bytes
                                : bytes / std::max<std::uint64_t>(1, shard.count.value_or(0)) * samples;
}

class Planner {
 public:
  explicit Planner(const PlanFlags& flags)
      : flags_(flags.pipeline),
        batch_(batch_in(flags)),
        world_(flags_.loader.world_size ? *flags_.loader.world_size : discover_rank().world_size),
        facts_(checked_run().facts()),
        streams_(flags_.global_batch ? facts_.partition.streams : 0),
        options_(options_for_rank_zero()),
        engine_(shard_plan(), options_),
        program_(engine_.program()),
        split_(detail::effective_split(flags_.dataset, world_)),
        workers_(streams_ > 0 ? workers_of(0) : detail::effective_workers(flags_.dataset, world_)) {
    for (const Shard& shard : shards()) {
      const std::uint64_t samples = detail::samples_in(shard).value_or(0);
      total_ += samples;
      std::error_code unknown;
      const std::uint64_t bytes =
          shard.bytes ? *shard.bytes
                      : std::filesystem::file_size(local_path(shard.url).value_or(""), unknown);
      bytes_ = bytes_ && !unknown ? std::optional(*bytes_ + share_of(bytes, samples, shard)) : std::nullopt;
    }
    files_ = std::ranges::count(shards(), 0, &Shard::begin);  // A view may list further pieces of a shard.
    if (total_ == 0) throw DataError("the shards hold no samples; check the spec");
    measure_memory(flags.job);
    epoch_samples_ = divide_up(divide_up(total_, streams_ > 0 ? 1 : world_), batch_) * batch_;
  }

  Report report() {
    Report report{{"split", split_ == Split::even       ? "even"
                            : split_ == Split::resample ? "resample"
                                                        : "shards"},
                  {"shards", files_},
                  {"samples", total_},
                  {"world_size", world_},
                  {"workers", workers_},
                  {"batch", batch_}};
    if (streams_ > 0) report["global_batch"] = batch_;
    report["streams"] = facts_.partition.streams > 0 ? Report(facts_.partition.streams) : Report();
    const std::string reason =
        !facts_.partition.global ? "it has no global batch" : facts_.fixed_world_size_reason;
    report["movable"] = reason.empty();
    if (!reason.empty()) report["fixed_because"] = reason;
    std::set<std::uint64_t> steps;
    Report idle = Report::array();
    for (unsigned rank = 0; rank < world_; ++rank) {
      const Report& planned = report["ranks"].emplace_back(plan_rank(rank));
      steps.insert(planned["steps"].get<std::uint64_t>());
      if (planned["samples"] == 0) idle.push_back(rank);
    }
    report["uneven"] = steps.size() > 1;
    report["idle_ranks"] = idle;
    report["with_epoch"] = {{"samples", epoch_samples_}, {"batches", epoch_samples_ / batch_}};
    if (split_ == Split::resample) report["coverage"] = coverage();
    return report;
  }

 private:
  const ShardList& shards() const { return *program_.facts().sources[0]->list; }

  static std::uint64_t batch_in(const PlanFlags& flags) {
    const std::optional<std::uint64_t> batch = flags.batch ? flags.batch : flags.pipeline.global_batch;
    if (!batch) throw UsageError("--batch or --global-batch is required");
    detail::require_positive("--batch", *batch);
    return *batch;
  }

  /// It refuses what a run would refuse.
  detail::Chain checked_run(const std::string& job = "raw") const {
    const Pipeline<Sample> samples = job == "raw" ? flags_.samples() : flags_.samples().decode();
    return detail::check(flags_.global_batch ? flags_.in_steps(samples).plan()
                                             : flags_.bounded(samples).batched(batch_).plan(),
                         {.world_size = world_});
  }

  void measure_memory(const std::string& job) try {
    const detail::MemoryPlan shares(detail::optimise(checked_run(job), engine_.rank()), options_,
                                    machine_share(engine_.rank().local_size).memory);
    memory_.emplace(flags_, job,
                    *std::ranges::find_if(shards(), [](const Shard& shard) { return shard.count > 0; }),
                    shares);
  } catch (const IoError& error) {  // An index is enough to plan from, where the shards cannot be reached.
    warn(cat("the peak memory is unknown: ", error.what()));
  } catch (const DataError& error) {
    warn(cat("the peak memory is unknown: ", error.what()));
  }

  unsigned workers_of(unsigned rank) const {
    return streams_ > 0 ? detail::Share(streams_, rank, world_).count : workers_;
  }

  LoaderOptions options_for_rank_zero() const {
    LoaderOptions options = flags_.loader_options();
    options.rank = 0;
    options.world_size = world_;
    return options;
  }

  detail::PlanPtr shard_plan() const {
    return detail::extend(nullptr, [this](detail::StageList& stages) {
      detail::add_shard_stages(stages, flags_.source.shards(), flags_.dataset);
      stages.add(detail::Remark({}, [this](detail::Facts& facts) {
        facts.sources[0]->options = {Need::counts,
                                     {.allow_missing_end_marker = flags_.source.allow_missing_end_marker}};
      }));
    });
  }

  /// Calls `use(shard, start, samples)` for the shards of one worker, up to `most` samples.
  template <class Use>
  void walk(unsigned rank, unsigned worker, std::uint64_t epoch, std::uint64_t most, Use use) {
    detail::Scope scope = engine_.probe_scope(epoch);
    scope.rank = rank;
    scope.worker = worker;
    scope.workers = workers_;
    if (streams_ > 0) {  // Before a global batch, each stream is read as a rank with one worker.
      scope.rank = detail::Share(streams_, rank, world_).first + std::exchange(scope.worker, 0);
      scope.world_size = streams_;
      scope.workers = 1;
    }
    detail::Input input(program_.last(), scope);
    for (std::uint64_t start = 0; start < most;) {
      const auto item = input.next(detail::Access::in_order);
      if (!item) break;
      const Shard& shard = item->as<Shard>();
      const std::uint64_t samples =
          std::min(most - start, shard.end.value_or(shard.count.value_or(0)) - shard.begin);
      use(shard, start, samples);
      start += samples;
    }
  }

  std::uint64_t resampled_share(unsigned worker) const {
    if (streams_ > 0) return flags_.with_epoch.value_or(epoch_samples_) / streams_;
    return (flags_.with_epoch.value_or(epoch_samples_) + workers_ - 1 - worker) / workers_;
  }

  Report plan_rank(unsigned rank) {
    const bool resamples = split_ == Split::resample;
    std::set<std::string> urls;
    std::uint64_t samples = 0;
    std::uint64_t padding = 0;
    std::uint64_t buffered = 0;
    std::uint64_t longest = 0;
    std::uint64_t most_real = 0;
    for (unsigned worker = 0; worker < workers_of(rank); ++worker) {
      std::uint64_t own = 0;
      const std::uint64_t samples_before = samples;
      walk(rank, worker, flags_.epoch, resamples ? resampled_share(worker) : UINT64_MAX,
           [&](const Shard& shard, std::uint64_t, std::uint64_t count) {
             if (count > 0) urls.insert(public_url_of(shard));
             (shard.padding ? padding : samples) += count;
             own += count;
           });
      longest = std::max(longest, own);
      most_real = std::max(most_real, samples - samples_before);
      buffered += resamples ? flags_.dataset.shuffle : std::min<std::uint64_t>(own, flags_.dataset.shuffle);
    }
    const std::uint64_t batch = streams_ > 0 ? batch_ / streams_ * workers_of(rank) : batch_;
    const std::uint64_t pass = streams_ > 0 ? longest * streams_ : samples + padding;
    const std::uint64_t steps = divide_up(pass > 0 ? flags_.with_epoch.value_or(pass) : 0, batch_);
    // Only a step with no real row gets padding. The steps of a global batch cannot take rows from each
    // other.
    const std::uint64_t filled_steps = streams_ > 0 ? divide_up(most_real, batch_ / streams_) : samples;
    const std::uint64_t empty_steps = std::max(divide_up(pass, batch_), filled_steps) - filled_steps;
    return {
        {"rank", rank},
        {"shards", urls},
        {"samples", samples},
        {"padding", empty_steps},
        {"batch", batch},
        {"steps", steps},
        {"buffer_bytes", bytes_ ? Report(buffered * (*bytes_ / total_)) : Report()},
        {"peak_memory", memory_ ? Report(memory_->of_rank(workers_of(rank), buffered,
                                                          resamples ? UINT64_MAX : samples + padding, batch))
                                : Report()}};
  }

  /// The chance that a worker's shuffle gives out its input number `position` within `outputs` outputs.
  double chance_to_leave(std::uint64_t position, std::uint64_t outputs) const {
    const auto buffer = static_cast<double>(flags_.dataset.shuffle);
    if (buffer <= 1) return position < outputs ? 1 : 0;
    const double draws =
        static_cast<double>(outputs) - std::max(0.0, static_cast<double>(position) + 1 - buffer);
    return 1 - std::pow(1 - 1 / buffer, std::max(0.0, draws));
  }

  /// The share of the samples that an epoch reaches: the mean over real draws, looked at in evenly spaced
  /// places.
  double coverage() {
    constexpr std::uint64_t places = 16;
    const std::uint64_t epochs =
        std::clamp<std::uint64_t>(20'000 / (shards().size() + std::uint64_t{world_} * workers_), 1, 200);
    double reached = 0;
    for (std::uint64_t epoch = 0; epoch < epochs; ++epoch) {
      std::unordered_map<const Shard*, std::vector<double>> missed;
      for (unsigned stream = 0; stream < world_ * workers_; ++stream) {
        if (stream % workers_ >= workers_of(stream / workers_)) continue;
        const std::uint64_t outputs = resampled_share(stream % workers_);
        walk(stream / workers_, stream % workers_, epoch, outputs + flags_.dataset.shuffle,
             [&](const Shard& shard, std::uint64_t start, std::uint64_t) {
               std::vector<double>& chances = missed.try_emplace(&shard, places, 1.0).first->second;
               for (std::uint64_t i = 0; i < places; ++i)
                 chances[i] *= 1 - chance_to_leave(start + detail::samples_in(shard).value_or(0) *
                                                               (2 * i + 1) / (2 * places),
                                                   outputs);
             });
      }
      for (const auto& [shard, chances] : missed) {
        for (const double chance : chances)
          reached += (1 - chance) * static_cast<double>(detail::samples_in(*shard).value_or(0)) / places;
      }
    }
    return reached / static_cast<double>(epochs * total_);
  }

  const PipelineFlags& flags_;
  std::uint64_t batch_;
  unsigned world_;
  detail::Facts facts_;
  unsigned streams_;  // Zero without a global batch.
  LoaderOptions options_;
  detail::Engine engine_;
  const detail::Program& program_;
  Split split_;
  unsigned workers_;
  std::uint64_t total_ = 0;
  std::uint64_t files_ = 0;
  std::optional<std::uint64_t> bytes_ = 0;
  std::uint64_t epoch_samples_ = 0;
  std::optional<PeakMemory> memory_;
};

void print_plan(const Report& plan, bool bounded) {
  const auto number = [](const Report& value) { return value.dump(); };
  print(cat(number(plan["samples"]), " samples in ", number(plan["shards"]), " shards; split ",
            plan["split"].get<std::string>(), "; ", number(plan["world_size"]), " ranks with ",
            plan.contains("global_batch") ? number(plan["streams"]) + " streams in all; global batches of "
                                          : number(plan["workers"]) + " workers each; batches of ",
            number(plan["batch"])));
  const auto print_row = [](const std::vector<std::string>& cells) {
    std::string line;
    for (const std::string& cell : cells)
      line += std::string(10 - std::min<std::size_t>(9, cell.size()), ' ') + cell;
    print(line);
  };
  const auto bytes = [](const Report& value) {
    return value.is_null() ? "unknown" : readable_bytes(value.get<double>());
  };
  print_row({"rank", "shards", "samples", "padding", "batch", "steps", "buffers", "peak"});
  for (const Report& rank : plan["ranks"]) {
    print_row({number(rank["rank"]), cat(rank["shards"].size()), number(rank["samples"]),
               number(rank["padding"]), number(rank["batch"]), number(rank["steps"]),
               bytes(rank["buffer_bytes"]), bytes(rank["peak_memory"])});
  }
  if (bounded && plan["split"] != "resample")
    print("Shards, samples and padding are for one pass; each epoch goes on where the last one stopped.");
  print(plan["uneven"] == true
            ? "Steps are uneven: train under Join, or use --split even with --remainder pad or drop."
            : "Every rank runs the same number of steps.");
  if (!plan["idle_ranks"].empty())
    print(
        cat("These ranks would be idle: ", plan["idle_ranks"].dump(), ". Use more shards, or --split even."));
  if (plan["movable"] == false) {
    print(cat("The steps depend on the world size, because ", plan["fixed_because"].get<std::string>(),
              ". At another size, --continue-from shares out the samples that are left."));
  } else {
    print(cat("A state resumes at any world size up to ", number(plan["streams"]), "."));
  }
  const std::string after = cat("with_epoch(", number(plan["with_epoch"]["batches"]), ")");
  print(plan.contains("global_batch")
            ? cat("One dataset's worth is ", after, " after the batch.")
            : cat("One dataset's worth is with_epoch(", number(plan["with_epoch"]["samples"]),
                  ") before batched, or ", after, " after it."));
  if (plan.contains("coverage")) {
    print(cat(bounded ? "The epoch that you gave" : "Such an epoch", " is expected to reach ",
              fixed(100 * plan["coverage"].get<double>(), 0),
              "% of the samples; --split even reaches all of them."));
  }
}

}  // namespace

int plan(const PlanFlags& flags) {
  const Report report = Planner(flags).report();
  flags.pipeline.json ? print_json(report) : print_plan(report, flags.pipeline.with_epoch.has_value());
  return 0;
}

}  // namespace wds::cli
