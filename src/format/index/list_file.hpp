#pragma once

#include <string>

#include "format/index/index_file.hpp"

namespace wds {

/// Whether a spec with this file name, in lower case, is a text file that lists shards.
bool is_list_file(std::string_view name);

/// Appends the shards that a text names, one path, URL or brace pattern on each line.
void parse_list_file(Opener& opener, const std::string& url, std::string_view text, ShardList& shards);

/// How an index or a view names a file: by a relative path if that lies beside or below it, and never with
/// credentials. `list` is its own absolute path or URL.
std::string reference_to(const std::string& list, const std::string& url);

/// The URL that an entry of an index or a list stands for. `fail` must throw, and gets the cause.
std::string resolve_listed(const std::string& base, bool is_remote, const std::string& entry,
                           const std::function<void(const std::string&)>& fail);

}  // namespace wds
