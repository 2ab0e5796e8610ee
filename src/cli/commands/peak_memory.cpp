#include "cli/commands/peak_memory.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>

#include "cli/commands/jobs.hpp"
#include "core/machine_share.hpp"
#include "format/shard_reader.hpp"
#include "format/shard_relations.hpp"
#include "wds/pipeline/rank.hpp"

namespace wds::cli {

// `getrusage` would also count what the parent process held when it forked.
std::uint64_t own_memory(const std::string& figure) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != figure;) {
  }
  std::uint64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

PeakMemory::PeakMemory(const PipelineFlags& flags, const std::string& job, const Shard& first_shard,
                       const detail::MemoryPlan& plan)
    : options_(flags.loader_options()), plan_(plan), decodes_(job != "raw") {
  constexpr std::uint64_t most_samples = 64;
  constexpr double enough_bytes = 1e8;
  constexpr double bytes_of_a_field = 200;  // Its name, its entry and the heap's own records.
  Opener opener(options_.io);
  ShardReader reader(opener, whole_file_of(first_shard),
                     {.allow_missing_end_marker = flags.source.allow_missing_end_marker});
  const auto memory = [&](const Sample& sample) {
    return static_cast<double>(sample.fields.memory() + sizeof(Sample) + sample.url.size()) +
           bytes_of_a_field * static_cast<double>(sample.fields.size());
  };
  std::uint64_t count = 0;
  for (; count < std::min(most_samples, first_shard.count.value_or(0)) && stored_ < enough_bytes; ++count) {
    Sample sample = reader.read(count, ShardReader::Access::sequential, true).value();
    stored_ += memory(sample);
    if (!decodes_ || count > 0) continue;
    decode(sample, {job_decoder(job, job == "clips" ? "mp4;mov;mkv;webm;avi" : "jpg;jpeg;png;webp")});
    decoded_ = memory(sample);
  }
  stored_ /= static_cast<double>(std::max<std::uint64_t>(1, count));
  if (!decodes_) decoded_ = stored_;
  program_ = static_cast<double>(own_memory("RssFile:")) + 10e6;
}

// docs/performance.md explains each term.
std::uint64_t PeakMemory::of_rank(unsigned workers, std::uint64_t buffered, std::uint64_t samples,
                                  std::uint64_t batch) const {
  const unsigned local_ranks = discover_rank(0, options_.world_size.value_or(1)).local_size;
  const double threads = options_.threads != 0 ? options_.threads : machine_share(local_ranks).cpus;
  const auto queued = [](double item, double least, std::size_t usual_bytes, std::size_t most_bytes) {
    const double wanted = std::max(least, std::floor(static_cast<double>(usual_bytes) / item));
    return std::clamp(std::floor(static_cast<double>(most_bytes) / item), 1.0, wanted);
  };
  // Items leave a worker's queue half a queue at a time.
  const double in_queue = queued(std::max(stored_, 65536.0), 2, options_.queue_bytes, plan_.other_queue);
  const double in_workers = workers > 1 ? workers * std::max(in_queue, 1.5 * in_queue - 1) : 0;
  const double in_pool =
      decodes_ ? queued(std::max(stored_, decoded_), 4 * threads, options_.queue_bytes, plan_.other_queue)
               : 0;
  const double batch_bytes = static_cast<double>(batch) * decoded_;
  const double batches =
      queued(batch_bytes, static_cast<double>(options_.prefetch), 0, plan_.batch_queue) + (decodes_ ? 2 : 1);
  const auto at_most_all = [&](double count) { return std::min(count, static_cast<double>(samples)); };
  const double in_batches = batches * static_cast<double>(batch);
  const double stored =
      at_most_all(static_cast<double>(buffered) + in_workers + in_pool + (decodes_ ? 0 : in_batches));
  const double decoding = decodes_ ? at_most_all(in_batches) * decoded_ + threads * 8e6 : 0;
  return static_cast<std::uint64_t>(program_ + stored * stored_ + decoding);
}

}  // namespace wds::cli
