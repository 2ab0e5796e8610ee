#include "jobs/job.hpp"

#include <filesystem>

#include "format/catalog/catalog.hpp"
#include "format/view/view_part.hpp"
#include "io/stores/stored_files.hpp"
#include "io/url.hpp"
#include "pipeline/resume/shard_identity.hpp"
#include "wds/core/random.hpp"

namespace wds::jobs {

std::string absolute_place(const std::string& place) {
  const auto path = local_path(place);
  return path ? std::filesystem::absolute(*path).lexically_normal().string() : place;
}

ShardList job_input(const Shards& shards, const std::string& place, const IoOptions& io) {
  if (place.empty() || !has_siblings(place) || (!local_path(place) && scheme_of(place) != "s3"))
    throw UsageError(shown(place) + ": a job cannot write there; give a path, or an s3:// URL");
  const std::string output = absolute_place(place);
  for (const std::string& spec : shards.specs()) {
    if (absolute_place(spec.ends_with('/') ? spec : spec + "/") == output.substr(0, output.rfind('/') + 1))
      throw UsageError(
          shown(spec) +
          " is the input, and the new shards would become a part of it; write to another folder");
  }
  // As for random access, a view reads its columns now, so that they count towards the job's identity.
  ShardList list = describe_shards(shards, {.random = true}, io);
  if (std::ranges::any_of(list, draw_of))
    throw UsageError(
        "a job takes each shard once, so a YAML spec cannot choose or resample them; name the shards "
        "themselves");
  return list;
}

Job::Job(ShardList input, const JobOutput::Names& names, JobOptions options)
    : input_(std::make_shared<const ShardList>(std::move(input))),
      options_(std::move(options)),
      output_(names, options_.loader.io) {}

void Job::claim_output() {
  nlohmann::json input = detail::identify(detail::with_remote_indexes({input_}, options_.loader.io)).digests;
  std::uint64_t fields = 0;
  for (const Shard& shard : shards()) {
    if (view_of(shard) == nullptr) continue;
    for (const AddedFields& added : view_of(shard)->fields) fields = Random::key(fields, added.block.hash);
  }
  input["fields"] = hex(fields);
  nlohmann::json variables = nlohmann::json::object();
  for (const auto& [name, value] : options_.variables) variables[printable(name)] = printable(value);
  nlohmann::json own = settings();
  own["seed"] = cat(options_.loader.seed);
  output_.claim({{"settings", own},
                 {"version", printable(options_.version)},
                 {"input", input},
                 {"variables", variables}},
                [this] { return old_shards(); });
}

// A process that others have overtaken finds its work folder gone.
void Job::unless_finished(const std::function<void()>& work) const {
  try {
    if (!output_.report()) work();
  } catch (const Error&) {
    if (!output_.report()) throw;
  }
}

bool Job::run(const Task& task) {
  bool is_done = true;
  unless_finished([&] {
    if (is_stored(output_.work_url(cat(phase(task.phase).file, task.number)), options_.loader.io)) return;
    if (task.phase > 0) return run_later_task(task);
    if (adopt(task.number)) return;
    const Shard& shard = shards().at(task.number);
    is_done = view_of(shard) != nullptr && shard.end == 0U;
    if (is_done) store(task.number, *make_spool());
  });
  return is_done;
}

Shards Job::input(std::uint64_t task) const {
  return Shards(std::vector{shards().at(task)}).without_sidecars();
}

std::uint64_t Job::seed(std::uint64_t task) const { return Random::key(options_.loader.seed, task); }

std::unique_ptr<SampleSpool> Job::make_spool() const {
  const bool is_beside_output = options_.temp_folder.empty() && local_path(output_.folder());
  return std::make_unique<SampleSpool>(is_beside_output ? output_.folder() : options_.temp_folder);
}

void Job::commit(std::uint64_t task, SampleSpool& samples) {
  unless_finished([&] { store(task, samples); });
}

}  // namespace wds::jobs
