#pragma once

#include "cli/commands.hpp"
#include "cli/sample_store.hpp"
#include "format/series_index.hpp"

namespace wds::cli {

/// The shards that `pack` or `reshard` writes. A run that was interrupted goes on from the shards that are
/// whole.
class Output {
 public:
  /// Before any long work, it refuses a wrong pattern or a first shard that exists. It makes the folder.
  explicit Output(OutputFlags flags);

  /// Where temporary data goes.
  const std::string& temp_folder() const { return temp_folder_; }

  /// Whether to read this input: not if an interrupted run has written it. An input that the output would
  /// replace is a `UsageError`. Without `may_be_link`, the answer is quicker.
  bool accept_input(const std::string& input, bool may_be_link = true);

  /// Besides the shards, what is known of a dataset.
  struct Description {
    std::vector<std::string> classes{};       ///< Their names, in the order of their numbers.
    std::vector<std::string> json_members{};  ///< What the field "json" holds.
    std::set<std::string> optional_fields{};
  };

  /// Writes all samples, prepared and shuffled if asked, to as few shards of even size as the flags allow,
  /// and prints a report.
  void write(const SampleStore& store, const Description& description);

 private:
  void write_shards(const SampleStore& store, const Description& description);
  std::string name(std::uint64_t number) const;
  bool is_own_shard(const std::string& place) const;
  bool is_own_sidecar(const std::string& place) const;
  [[noreturn]] void refuse_existing(const std::string& url) const;
  std::size_t interrupted_shards() const;
  std::vector<char> stored_shards(std::size_t count) const;
  std::vector<std::optional<Shard>> start(const std::string& run, std::size_t count, bool has_classes);
  std::vector<std::optional<Shard>> go_on(const std::vector<char>& stored);
  void write_classes(const std::vector<std::string>& classes) const;
  std::string spec() const;

  OutputFlags flags_;
  const IoOptions& io_;
  unsigned threads_;
  std::string temp_folder_;
  std::optional<SeriesIndex> index_;
  std::string classes_url_;
  std::optional<std::string> interrupted_run_;
  std::string passed_over_;  // An input that was taken for the interrupted run's output.

  // The places of the output, in one spelling.
  std::string before_number_;
  std::string after_number_;
  std::vector<std::string> sidecars_;
};

}  // namespace wds::cli
