#include "format/catalog/sidecars.hpp"
#include "format/view/view_part.hpp"
#include "io/stores/stored_files.hpp"
#include "io/url.hpp"
#include "jobs/job.hpp"

namespace wds::jobs {
namespace {

/// Joining goes by the order in which a folder lists its shards. So the new shards are called as the old ones
/// only if they then list in the same order, and share an index. Otherwise they are numbered.
JobOutput::Names names_for(const ShardList& shards, const std::string& folder) {
  std::vector<std::string> names;
  bool keeps_names = true;
  for (const Shard& shard : shards) {
    const std::string name = has_siblings(shard.url) ? file_name(beside_shard(shard.url, ".tar")) : "";
    const bool follows = names.empty() || (name.size() == names.back().size() && name > names.back() &&
                                           index_name_for(name) == index_name_for(names[0]));
    keeps_names = keeps_names && follows && !name.empty() && !name.starts_with('.') &&
                  name.find('/') == std::string::npos;
    names.push_back(name);
  }
  const std::size_t width = std::max<std::size_t>(6, cat(shards.size() - 1).size());
  for (std::size_t i = 0; i < names.size() && !keeps_names; ++i)
    names[i] = cat(std::string(width - cat(i).size(), '0'), i, ".tar");
  return [folder, names = std::move(names)](std::uint64_t number) { return folder + names.at(number); };
}

class AddFieldsJob final : public Job {
 public:
  AddFieldsJob(const ShardList& shards, const std::string& folder, const JobOptions& options)
      : Job(shards, names_for(shards, folder), options) {}

  Phase phase(std::size_t number) override {
    return number == 0 ? Phase{"shards", shards().size(), JobOutput::entry_file} : Phase{"", 1, "finished-"};
  }

 private:
  nlohmann::json settings() const override { return {{"job", "add_fields"}}; }

  std::vector<std::string> old_shards() const override {
    std::vector<std::string> found = list_stored(output().folder(), options().loader.io);
    std::erase_if(found, [](const std::string& url) { return !has_shard_ending(url); });
    return found;
  }

  bool adopt(std::uint64_t task) override { return output().adopt_shard(task); }
  void store(std::uint64_t task, SampleSpool& samples) override { output().write_shard(task, samples); }
  void run_later_task(const Task& /*task*/) override { output().finish(shards().size(), 0); }
};

}  // namespace

std::unique_ptr<Job> add_fields_job(const Shards& shards, const std::string& folder,
                                    const JobOptions& options) {
  if (has_shard_ending(folder))
    throw UsageError(shown(folder) +
                     ": add_fields names its shards itself; give a folder, such as \"embeddings/\"");
  const std::string place = folder.ends_with('/') || folder.empty() ? folder : folder + "/";
  ShardList list = job_input(shards, place, options.loader.io);
  for (Shard& shard : list) {
    if (view_of(shard) != nullptr) shard = members_of(shard);
  }
  return std::make_unique<AddFieldsJob>(list, absolute_place(place), options);
}

}  // namespace wds::jobs
