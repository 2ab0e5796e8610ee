#pragma once

#include <nlohmann/json.hpp>
#include <set>

#include "format/index/index_file.hpp"
#include "jobs/sample_spool.hpp"
#include "wds/jobs/jobs.hpp"

namespace wds::jobs {

/// All that a job stores: its shards, their index, the record of the job, and the files in its work folder.
/// Processes that share a job know of each other only through these. docs/formats.md describes them.
class JobOutput {
 public:
  using Names = std::function<std::string(std::uint64_t shard)>;

  JobOutput(Names names, IoOptions io);

  /// Makes sure that the output is this job's, and marks it as unfinished unless it is whole. `identity` has
  /// the "settings", the "version", the "input" and the "variables". `old_shards` finds the shards that are
  /// in its way.
  void claim(const nlohmann::json& identity, const std::function<std::vector<std::string>()>& old_shards);

  /// Nothing until the job has finished. It throws if the record is another job's, as when ranks disagree.
  std::optional<JobReport> report() const;

  /// The folder of the shards, with a slash at its end.
  std::string folder() const;

  std::string work_url(const std::string& name) const { return work_folder_ + name; }
  std::set<std::string> work_files() const;
  void write_work_file(const std::string& name, const std::function<void(ByteSink&)>& write) const;

  /// With a written shard's number, the name of the work file that holds its entry for the index.
  static constexpr const char* entry_file = "shard-";

  /// Writes that entry if the shard exists already, and says whether it does.
  bool adopt_shard(std::uint64_t number) const;

  /// Writes a shard and its entry. If another process is quicker, its shard stays.
  void write_shard(std::uint64_t number, const SampleSpool& samples) const;

  /// Writes the index, notes that the job has finished, and removes the work folder.
  void finish(std::uint64_t shards, std::uint64_t skipped) const;

  /// Removes the work folder, and what killed writers have left.
  void clean_up(std::uint64_t shards) const;

 private:
  std::optional<nlohmann::json> read_record() const;
  nlohmann::json parse(const std::string& url, const std::string& text) const;
  void warn_of_variables(const nlohmann::json& record, const nlohmann::json& identity) const;
  bool has_all_shards(std::uint64_t count) const;
  void mark_unfinished(bool even_if_listed) const;
  void write_entry(std::uint64_t number, const SampleStarts& starts, std::uint64_t bytes,
                   std::uint64_t skipped) const;

  Names names_;
  IoOptions io_;
  std::string index_;
  std::string record_;
  std::string work_folder_;
  nlohmann::json identity_;  // Null unless this process has claimed the output.
};

}  // namespace wds::jobs
