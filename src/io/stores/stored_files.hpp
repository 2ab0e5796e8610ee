#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "wds/io/options.hpp"

/// Looks at and changes the places where shards are written: local paths and `s3://` URLs. No cache and no
/// rewriting applies.
namespace wds {

/// Whether there is such a file. An object that the keys may not see counts as missing.
bool is_stored(const std::string& url, const IoOptions& io);

/// The content of a small file, if there is one.
std::optional<std::string> read_stored(const std::string& url, const IoOptions& io);

/// The files of one folder whose URLs start with `prefix`. There are none if it may not be listed.
std::vector<std::string> list_stored(const std::string& prefix, const IoOptions& io);

/// Removes a file, if there is one.
void remove_stored(const std::string& url, const IoOptions& io);

/// Replaces a small file by what `change` makes of its content, so that no other process's change is lost.
/// `change` may be called several times.
void update_stored(const std::string& url, const IoOptions& io,
                   const std::function<std::string(const std::optional<std::string>&)>& change);

/// Removes the parts that killed uploads have left in a bucket, where they would cost money. It takes the
/// objects whose URLs start with `prefix` and pass `is_own`.
void abort_uploads(const std::string& prefix, const IoOptions& io,
                   const std::function<bool(const std::string&)>& is_own);

}  // namespace wds
