#pragma once

#include "cli/commands.hpp"
#include "cli/pack/sample_store.hpp"
#include "codec/shard_series.hpp"
#include "format/index/series_index.hpp"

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

  /// Whether this `place_of` a file is the output's index, its list of classes or among its offsets.
  bool is_own_sidecar(const std::string& place) const;

  /// These notes of an input's index, less the mark that an interrupted run of this output has left.
  IndexNotes without_own_mark(const std::string& index, IndexNotes notes) const;

  /// Where the names of the classes go. It is empty for a command.
  const std::string& classes_url() const { return classes_url_; }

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
  [[noreturn]] void refuse_existing(const std::string& url) const;
  std::size_t interrupted_shards() const;
  std::vector<char> stored_shards(std::size_t count) const;
  std::vector<std::optional<Shard>> start(const std::string& run, std::size_t count, bool has_classes);
  std::vector<std::optional<Shard>> go_on(const std::vector<char>& stored);
  void remove_parts(const std::vector<char>& stored) const;
  void write_classes(const std::vector<std::string>& classes) const;
  std::string spec() const;

  OutputFlags flags_;
  const IoOptions& io_;
  unsigned threads_;
  std::string temp_folder_;
  ShardSeries series_;
  std::optional<SeriesIndex> index_;
  std::string classes_url_;
  std::optional<std::string> interrupted_run_;
  std::string passed_over_;  // An input that was taken for the interrupted run's output.
  std::set<std::uint64_t> old_shards_;
  std::vector<std::string> sidecars_;  // Their places.
};

}  // namespace wds::cli
