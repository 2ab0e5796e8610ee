#pragma once

#include <stop_token>
#include <string>

#include "format/index/index_file.hpp"

namespace wds {

/// Gives the shards that have no count the one in `index`, matching by URL or else by file name.
/// It returns the notes of the index, as the next two functions do for those that they read.
NotesByIndex apply_index(ShardList& shards, const std::string& index, const IoOptions& io,
                         const std::stop_token& stop);

/// Gives the shards that have a `sidecar` but no count, as those of a saved view may, the one in that index.
NotesByIndex apply_named_indexes(ShardList& shards, const IoOptions& io, const std::stop_token& stop);

/// The file called as a shard is, but with `ending` in place of its ".tar" and whatever follows that.
std::string beside_shard(const std::string& shard_url, const std::string& ending);

/// Gives the shards that have no count the one from a file beside them: our index, open_clip's `sizes.json`,
/// DALI's `.idx` or img2dataset's `_stats.json`. Servers are asked only with `remote_too`.
NotesByIndex apply_sidecars(ShardList& shards, bool remote_too, const IoOptions& io,
                            const std::stop_token& stop);

/// The same, but only with the files that describe a whole folder, so it takes a few requests.
NotesByIndex apply_indexes(ShardList& shards, bool remote_too, const IoOptions& io,
                           const std::stop_token& stop = {});

/// Names the local shards that an index lists, and that a folder or glob in `shards` would have found if they
/// still existed. It is empty if there are none.
std::string describe_missing_shards(const Shards& shards, const std::string& index, const IndexNotes& notes);

/// The URLs at which other tools keep the count of this one shard.
std::vector<std::string> own_sidecar_urls(const std::string& shard_url);

/// Throws an `IoError` that ends in `way_on` if a server refuses a file that could hold this shard's count.
/// The search for counts passes over a 403, since object stores give that for a missing file too.
void throw_if_sidecar_refused(const Shard& shard, const std::string& way_on, const IoOptions& io,
                              const std::stop_token& stop);

/// The notes of the indexes of those shards that `asks` picks, by the index's URL. One that cannot be read
/// has none.
NotesByIndex notes_beside(const ShardList& shards, const std::function<bool(const Shard&)>& asks,
                          const IoOptions& io, const std::stop_token& stop = {});

}  // namespace wds
