#pragma once

#include "format/index/index_file.hpp"

/// The files of a saved view. docs/formats.md describes them.
namespace wds {

/// Whether this content of a JSON file is a view, rather than an index.
bool is_view_file(std::string_view text);

/// Appends a view's shards, with their parts and companions but no counts. One whose index lies elsewhere has
/// that index as its `sidecar`.
void parse_view_file(const std::string& url, std::string_view text, ShardList& shards);

/// Saves shards that each have a view's part. A kill leaves the old view or the new one.
void write_view_file(const std::string& url, const ShardList& shards, Opener& opener);

}  // namespace wds
