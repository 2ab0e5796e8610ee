#pragma once

#include <map>
#include <mutex>

#include "format/index_file.hpp"

namespace wds {

/// Keeps the index of a series of shards while they are written, and marks the series as unfinished
/// meanwhile.
///
/// Rewriting the index after each shard would take quadratic time. So it is rewritten whenever it has grown
/// by an eighth, and at the end.
class SeriesIndex {
 public:
  /// `first_shard` names the series, since several may share one index.
  SeriesIndex(const std::string& first_shard, IoOptions io);

  /// Whether shards at such a URL get an index.
  static bool is_kept_for(const std::string& shard_url);

  /// What the index holds now.
  IndexContent read() const;

  /// The `run` of an earlier `begin` that was never finished.
  std::optional<std::string> unfinished_run(const IndexContent& content) const;

  /// Marks the series as unfinished. `run` identifies what is being written, for a later process that goes
  /// on. The entries that `is_outdated` picks are removed.
  void begin(const std::string& run, const std::function<bool(const Shard&)>& is_outdated = {});

  /// Stores a finished shard's offsets, and lists it. Safe from many threads.
  void add(const std::string& url, const SampleStarts& starts, std::uint64_t bytes);

  /// Lists all shards so far, and leaves the mark.
  void flush();

  /// Lists all shards, removes the temporary files that a killed writer of them left, and removes the mark.
  void finish(const std::set<std::string>& optional_fields = {});

 private:
  struct Listing {
    std::vector<Shard> added;
    std::size_t committed = 0;  ///< How many of `added` the file has.
    std::size_t size = 0;       ///< The file's entries, also those of other series.
  };

  void commit(const std::string& index, const IndexWriter::Edit& edit = {});

  std::string name_;
  std::string first_index_;
  IoOptions io_;
  std::mutex mutex_;
  std::map<std::string, Listing>
      listings_;  // Some patterns, such as "%d/a.tar", give each shard its own index.
};

}  // namespace wds
