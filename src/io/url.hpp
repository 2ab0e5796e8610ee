#pragma once

#include <optional>
#include <string>
#include <string_view>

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

/// Percent-encoding of all but letters, digits and "-._~"; for a path, of all but those and slashes.
std::string escaped(std::string_view text);
std::string escaped_path(std::string_view path);
std::string unescaped(std::string_view text);

/// The path that a plain path or a `file:` URL names.
std::optional<std::string> local_path(const std::string& url);

/// `url` without its user, password and query, any of which may be a credential. Of a command, only the
/// program and the shard's name are left.
std::string redacted(const std::string& url);

/// The parameters of a web URL's query whose values are numbers of up to nine digits, as in "?id=7". Such a
/// number can name a shard, and is too short to be a credential.
std::string numbers_in_query(const std::string& url);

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
