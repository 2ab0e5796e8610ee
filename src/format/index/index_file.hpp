#pragma once

#include <deque>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "format/index/offsets.hpp"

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
  /// For each writer that was given a `first_shard`: that shard's name, and how many shards are the writer's.
  std::map<std::string, std::uint64_t> series;
  /// The fields that `wds pack` knew only some samples to have.
  std::set<std::string> optional_fields;
  /// Where it was found beside some shards: the URLs of its other entries. This is not stored.
  std::vector<std::string> other_shards{};
};

/// Notes by the URL of their index.
using NotesByIndex = std::map<std::string, IndexNotes>;

/// Appends the shards that a wids index, ours included, lists. `url` is where `text` came from.
IndexNotes parse_index(Opener& opener, const std::string& url, std::string_view text, ShardList& shards);

/// What is wrong with the dataset of an index that has these notes, or an empty text.
std::string describe_unfinished(const std::string& url, const IndexNotes& notes);

/// Throws a `DataError` if one of the indexes is marked as unfinished, unless `shards` allows that.
void require_finished(const Shards& shards, const NotesByIndex& indexes);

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

  /// Removes the offsets, whole or not, that neither the index nor `entries` names. It does nothing while a
  /// series other than `own` is unfinished, since that may be about to name them.
  void remove_unnamed_offsets(const std::vector<Shard>& entries, const std::string& own) const;

  /// Removes the entry of a shard, if there is one, and the index too if nothing is then left in it.
  void unlist(const std::string& shard_url) const;

 private:
  using Listed = std::vector<std::pair<std::string, Shard>>;

  IndexContent parse(const std::optional<std::string>& text) const;
  std::string text_of(const Listed& listed, const IndexNotes& notes) const;
  std::string offsets_url(std::uint64_t id) const;

  std::string url_;
  std::string offsets_folder_;
  IoOptions io_;
};

}  // namespace wds
