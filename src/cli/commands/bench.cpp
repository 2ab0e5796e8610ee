#include <algorithm>
#include <nlohmann/json.hpp>
#include <thread>

#include "cli/commands.hpp"
#include "cli/commands/jobs.hpp"
#include "cli/commands/peak_memory.hpp"
#include "core/parallel.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds::cli {
namespace {

struct Verdict {
  std::string stage;
  std::string advice;
};

Verdict find_limit(const LoaderStats& stats, double seconds) {
  const auto slowest = [&](bool on_pool) {
    LoaderStats::Stage found;
    for (const auto& stage : stats.stages) {
      if (stage.on_pool == on_pool && stage.seconds >= found.seconds) found = stage;
    }
    return found.name;
  };
  const double cpus = usable_cpus();
  const double cpu_load = (stats.pool_cpu_seconds + stats.serial_cpu_seconds) / seconds / cpus;
  const bool pool_dominates = stats.pool_cpu_seconds > stats.serial_cpu_seconds;
  constexpr double busy = 0.75;
  if (pool_dominates && cpu_load > busy)
    return {slowest(true), "all CPUs are busy with it; add CPUs, or store smaller images"};
  if (pool_dominates && stats.pool_cpu_seconds / seconds / stats.threads > busy)
    return {slowest(true), "all threads are busy with it; raise --threads"};
  if (cpu_load > busy)
    return {slowest(false),
            "all CPUs are busy with it; add CPUs, store the shards uncompressed, or read fewer --fields"};
  return {slowest(false),
          "CPUs are idle while the workers read; raise --workers, or use faster storage or --cache-dir"};
}

std::string padded(std::string text, std::size_t width) {
  return text.append(width - std::min(width, text.size()), ' ');
}

}  // namespace

int bench(BenchFlags flags) {
  PipelineFlags& pipeline = flags.pipeline;
  if (pipeline.dataset.split == Split::resample && !pipeline.with_epoch && !pipeline.limit) {
    throw UsageError("resampling never ends; add --with-epoch or --limit");
  }
  if (!pipeline.dataset.workers && !pipeline.dataset.streams)
    pipeline.dataset.workers = 4;  // as a trainer that shuffles has
  const bool of_clips = flags.job == "clips";
  const std::string image_field = !pipeline.fields.empty() ? pipeline.fields[0] : of_clips ? "mp4" : "jpg";
  // The pattern takes a label if there is one.
  const std::vector<std::string> usual_fields =
      of_clips ? std::vector<std::string>{"mp4;mov;mkv;webm;avi"}
               : std::vector<std::string>{"jpg;jpeg;png;webp;avif;tif;bmp;gif", "*.cls"};
  PhotoSurvey survey;
  const auto watched = [&](const Decoder& decoder) { return of_clips ? decoder : survey.watching(decoder); };
  const Pipeline<Sample> samples =
      flags.job == "raw"
          ? pipeline.samples()
          : pipeline.samples(usual_fields).decode(watched(job_decoder(flags.job, image_field)));
  Pipeline<Batch> batches = pipeline.bounded(samples).batched(flags.batch);
  if (flags.job == "recipe" && (pipeline.fields.empty() || std::ranges::count(pipeline.fields, "cls") > 0))
    batches = batches.mixup(image_field.substr(0, image_field.find(';')), "cls", flags.classes,
                            {.label_smoothing = 0.1});

  const auto start = std::chrono::steady_clock::now();
  Loader loader(batches, pipeline.loader_options());
  std::uint64_t count = 0;
  std::uint64_t bytes = 0;
  run_loader(pipeline, loader, [&](const Batch& batch) {
    count += batch.real_size();
    for (const auto& [name, column] : batch.fields) {
      if (column.kind() == Value::Kind::array) bytes += column.memory();
      if (column.kind() != Value::Kind::list) continue;
      for (const Value& row : column.list()) bytes += row.memory();
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(flags.step_ms));
    return batch.size();
  });
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();

  const LoaderStats stats = loader.stats();
  const Verdict limit = find_limit(stats, seconds);
  const std::string preparation =
      survey.advice(flags.job, pipeline.fields.empty() ? usual_fields[0] : image_field);
  const double serial_share =
      stats.serial_cpu_seconds / std::max(stats.serial_cpu_seconds + stats.pool_cpu_seconds, 1e-9);
  const std::uint64_t peak_memory = own_memory("VmHWM:");
  const double rate = static_cast<double>(count) / seconds;

  if (pipeline.json) {
    nlohmann::ordered_json result{{"samples", count},
                                  {"samples_per_second", rate},
                                  {"seconds", seconds},
                                  {"bytes", bytes},
                                  {"threads", stats.threads},
                                  {"wait_seconds", stats.wait_seconds},
                                  {"serial_share", serial_share},
                                  {"peak_memory", peak_memory},
                                  {"limit", limit.stage},
                                  {"advice", limit.advice},
                                  {"preparation", preparation}};
    for (const auto& stage : stats.stages)
      result["stages"].push_back({{"name", stage.name}, {"items", stage.items}, {"seconds", stage.seconds}});
    for (const auto& queue : stats.queues)
      result["queues"].push_back({{"name", queue.name},
                                  {"fill", queue.fill},
                                  {"starved_seconds", queue.starved_seconds},
                                  {"blocked_seconds", queue.blocked_seconds}});
    print_json(result);
    return 0;
  }
  print(cat(count, " samples in ", fixed(seconds, 2), " s: ", fixed(rate, 0), " samples/s, ",
            readable_bytes(static_cast<double>(bytes) / seconds), "/s of batches, ", stats.threads,
            " threads, peak memory ", readable_bytes(static_cast<double>(peak_memory))));
  for (const auto& stage : stats.stages) {
    print(cat("  stage ", padded(stage.name, 16), fixed(stage.seconds, 3), " s for ", stage.items, " items",
              stage.on_pool ? ", on the pool" : ""));
  }
  for (const auto& queue : stats.queues) {
    print(cat("  queue ", padded(queue.name, 16), fixed(100 * queue.fill, 0), "% full; its consumer waited ",
              fixed(queue.starved_seconds, 3), " s"));
  }
  print(cat("  ", fixed(100 * serial_share, 1), "% of the CPU time was outside the pool"));
  print(cat("Limited by ", limit.stage, ": ", limit.advice, "."));
  if (!preparation.empty()) print(cat("Also, ", preparation, "."));
  return 0;
}

}  // namespace wds::cli
