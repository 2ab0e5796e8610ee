#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace wds {

/// The scheme in lower case, or nothing for a plain path.
std::string scheme_of(std::string_view url);

/// Whether it is an http: or https: URL.
bool is_web(std::string_view url);

/// Whether it is an s3:, gs: or hf: URL, whose path is a literal key.
bool is_in_store(std::string_view url);

/// The scheme, host and port of a web URL, in one spelling.
std::string origin_of(const std::string& url);

/// The user and the password in a web URL.
std::pair<std::string, std::string> login_of(const std::string& url);

/// The parts of a web URL as they are sent.
struct RequestTarget {
  std::string host;  ///< With its port, if the URL names one.
  std::string path;
  std::string query;
};
RequestTarget request_target_of(const std::string& url);

/// The "name=value" parts of a URL's query. A command or a key in an object store has none.
std::vector<std::string> query_parameters(const std::string& url);

/// Whether a file's name ends as that of a tar does, plain or compressed.
bool has_shard_ending(std::string_view name);

/// Percent-encoding of all but letters, digits and "-._~"; for a path, of all but those and slashes.
std::string escaped(std::string_view text);
std::string escaped_path(std::string_view path);
std::string unescaped(std::string_view text);

/// The path that a plain path or a `file:` URL names.
std::optional<std::string> local_path(const std::string& url);

/// `url` without its user, password, query and fragment, any of which may be a credential. Nothing if it is
/// too malformed to tell where those are.
std::optional<std::string> without_credentials(const std::string& url);

/// The parts of `url` that are known to be no secret: its scheme, host and path. Of a command or a malformed
/// URL, at most a well-known program and the shard's name are left.
std::string redacted(const std::string& url);

/// `url` as messages show it: redacted and printable.
std::string shown(const std::string& url);

/// The last component of the path, unescaped.
std::string file_name(const std::string& url);

/// Whether `url` names a file in a folder, unlike a command or a stream.
bool has_siblings(const std::string& url);

/// The file called `name` in the folder of `url`. A query is kept, since it may grant access to both.
std::string sibling(const std::string& url, const std::string& name);

/// A relative `reference` taken from the folder of `base`; any other as it is.
std::string resolve_url(const std::string& base, const std::string& reference);

}  // namespace wds
