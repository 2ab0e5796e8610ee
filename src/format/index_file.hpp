#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "format/offsets.hpp"

namespace wds {

/// A deque, because growing a vector of half a million shards would briefly need thrice their memory.
using ShardList = std::deque<Shard>;

/// The name of the index that belongs beside a shard: "train-0007.tar" has "train.index.json".
std::string index_name_for(const std::string& shard_url);

/// The URL of that index.
std::string index_beside(const std::string& shard_url);

/// What an index of ours says besides its shards.
struct IndexNotes {
  /// For each series that is being written or was interrupted: its first shard's name, and what identifies
  /// the run.
  std::map<std::string, std::string> unfinished;
  /// The fields that `wds pack` knew only some samples to have.
  std::set<std::string> optional_fields;
};

/// Appends the shards that a wids index, ours included, lists. `url` is where `text` came from.
IndexNotes parse_index(Opener& opener, const std::string& url, std::string_view text, ShardList& shards);

/// What is wrong with the dataset of an index that has these notes, or an empty text.
std::string describe_unfinished(const std::string& url, const IndexNotes& notes);

/// Warns of that, if there is anything.
void warn_if_unfinished(const std::string& url, const IndexNotes& notes);

struct IndexContent {
  ShardList shards;
  IndexNotes notes;
};

/// An index, local or in S3, that is being written or extended. Several processes may extend one at once.
class IndexWriter {
 public:
  using Edit = std::function<void(IndexContent&)>;

  explicit IndexWriter(const std::string& url, IoOptions io = {});

  /// What it holds now, which is nothing if it does not exist.
  IndexContent read() const;

  /// Stores a shard's offsets and returns its entry. Safe from many threads.
  Shard store(const std::string& url, const SampleStarts& starts, std::optional<std::uint64_t> bytes) const;

  /// Writes the index, and returns the number of its entries. With `merge`, it keeps its notes and its
  /// entries for other shards that still exist, as `edit` leaves them.
  std::size_t commit(const std::vector<Shard>& entries, bool merge, const Edit& edit = {}) const;

  /// Removes the temporary files that killed writers of these entries, or of the index, have left.
  void remove_leftovers(const std::vector<Shard>& entries) const;

 private:
  using Listed = std::vector<std::pair<std::string, Shard>>;

  IndexContent parse(const std::optional<std::string>& text) const;
  std::string text_of(const Listed& listed, const IndexNotes& notes) const;
  std::string reference_to(const std::string& url) const;
  std::string offsets_url(std::uint64_t id) const;

  std::string url_;
  std::string offsets_folder_;
  IoOptions io_;
};

}  // namespace wds
