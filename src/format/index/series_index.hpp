#pragma once

#include <map>
#include <mutex>

#include "format/index/index_file.hpp"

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

  /// How many shards an earlier `claim` has noted.
  std::uint64_t claimed(const IndexContent& content) const;

  /// Picks, by their URLs, shards that are gone or replaced. The index then forgets what it held of them.
  using Outdated = std::function<bool(const std::string& url)>;

  /// Marks the series as unfinished. `run` identifies what is being written, for a later process that goes
  /// on.
  void begin(const std::string& run, const Outdated& is_outdated = {});

  /// Notes in each later version of the index that the series has so many shards.
  void claim(std::uint64_t shards) { claim_ = shards; }

  /// Stores a finished shard's offsets, and lists it. Safe from many threads.
  void add(const std::string& url, const SampleStarts& starts, std::uint64_t bytes);

  /// Lists all shards so far, and leaves the mark.
  void flush();

  /// Lists all shards, removes the temporary files that a killed writer of them left, and removes the mark.
  void finish(const std::set<std::string>& optional_fields = {}, const Outdated& is_outdated = {});

  /// As `add` and `finish`, but it writes the index only once.
  void finish_with(const std::string& url, const SampleStarts& starts, std::uint64_t bytes);

 private:
  struct Listing {
    std::vector<Shard> added;
    std::size_t committed = 0;  ///< How many of `added` the file has.
    std::size_t size = 0;       ///< The file's entries, also those of other series.
  };

  void commit(const std::string& index, const IndexWriter::Edit& edit = {});
  void forget(IndexContent& content, const Outdated& is_outdated) const;

  std::string name_;
  std::string first_index_;
  IoOptions io_;
  std::optional<std::uint64_t> claim_;
  bool follows_interruption_ = false;
  std::mutex mutex_;
  std::map<std::string, Listing>
      listings_;  // Some patterns, such as "%d/a.tar", give each shard its own index.
};

}  // namespace wds
