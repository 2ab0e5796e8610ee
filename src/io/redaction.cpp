// What may be shown of a URL or a command. Parts are let through because they are known to be safe, never
// because they do not look like a secret.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "core/text.hpp"
#include "io/url.hpp"

namespace wds {
namespace {

constexpr auto nowhere = std::string_view::npos;
constexpr std::string_view blanks = " \t\r\n";

bool is_letter_or_digit(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ||
         static_cast<unsigned char>(c) > 127;
}

bool holds_only(std::string_view text, std::string_view punctuation) {
  return std::ranges::all_of(text,
                             [&](char c) { return is_letter_or_digit(c) || punctuation.find(c) != nowhere; });
}

/// Whether a name that follows `start`, in the same word, is a file's rather than part of a value or a query.
bool leads_to_file(std::string_view start) {
  if (start.find_first_of("?#") != nowhere) return false;
  if (start.find('=') < start.find('/')) return false;
  return start.ends_with('/') || start.find_first_not_of("'\"<>") == nowhere;
}

/// The shard's name in a text that cannot be parsed. It is known only if just one file there is named as a
/// tar.
std::string sole_shard_name(std::string_view text) {
  const auto is_in_name = [&](std::size_t at) { return holds_only(text.substr(at, 1), "-_.+%{}"); };
  std::set<std::string_view> names;
  bool is_file = false;
  for (std::size_t start = 0, end = 0; start < text.size(); start = ++end) {
    while (end < text.size() && is_in_name(end)) ++end;
    const std::string_view name = text.substr(start, end - start);
    if (!has_shard_ending(name)) continue;
    names.insert(name);
    const std::string_view before = text.substr(0, start);
    const std::string_view after = text.substr(end, text.find_first_of(blanks, end) - end);
    const bool is_login = after.substr(0, after.find('?')).find('@') != nowhere;
    is_file = is_file || (!is_login && leads_to_file(before.substr(before.find_last_of(blanks) + 1)));
  }
  return names.size() == 1 && is_file ? std::string(*names.begin()) : "";
}

std::string redacted_command(std::string_view command) {
  constexpr std::array<std::string_view, 25> programs{
      "ais",   "aws",    "azcopy", "bzip2", "cat", "curl", "dd",     "gcloud", "gsutil",
      "gzip",  "hadoop", "hdfs",   "head",  "mc",  "pigz", "rclone", "s3cmd",  "s5cmd",
      "sleep", "ssh",    "tar",    "wget",  "xz",  "zcat", "zstd"};
  command = trim(command);
  const std::string_view first = command.substr(0, command.find_first_of(blanks));
  const std::string name = sole_shard_name(command);
  return cat("pipe:", std::ranges::count(programs, first) > 0 ? cat(first, " ") : "", "...",
             name.empty() ? "" : " ", name);
}

bool is_host_and_port(std::string_view text) {
  const std::size_t bracket = text.starts_with('[') ? text.find(']') : 0;
  if (bracket == nowhere) return false;
  const std::size_t colon = std::min(text.find(':', bracket), text.size());
  return holds_only(text.substr(0, colon), bracket > 0 ? "[]:.%" : "-_.~%{},*") &&
         text.find_first_not_of("0123456789", colon + 1) == nowhere;
}

/// A key is literal, so a '?' or '#' in it is a pattern or part of a name, unless a query was pasted there.
std::size_t end_of_key(std::string_view path) {
  for (std::size_t at = path.find_first_of("?#"); at != nowhere; at = path.find_first_of("?#", at + 1)) {
    const std::string_view rest = path.substr(at);
    if (has_shard_ending(path.substr(0, at)) || rest.find('=') < rest.find('/')) return at;
  }
  return nowhere;
}

/// A slip in the scheme, or a space before it, makes a path of a URL or a command.
bool is_mistyped_url(const std::string& path) {
  if (path.find(':') == nowhere && path.find("//") == nowhere) return false;
  const std::string start = lower_case(trim(path).substr(0, 8));
  return path.find("://") != nowhere ||
         std::ranges::any_of(std::array{"http:", "https:", "http//", "https//", "pipe:", "pipe :"},
                             [&](const char* slip) { return start.starts_with(slip); });
}

/// Whether this is a URL with a query or a login, typed without its scheme. Real files may have such names
/// too.
bool lacks_scheme(const std::string& path) {
  const std::string_view host = std::string_view(path).substr(0, path.find('/'));
  const std::size_t at = host.rfind('@');
  const bool looks_secret = end_of_key(path) != nowhere || (at != nowhere && host.find(':') < at);
  return looks_secret && ::access(path.c_str(), F_OK) != 0;
}

/// A slash in a password makes a host of the user's name, and a folder of the rest.
bool host_may_be_a_login(std::string_view url) {
  const std::size_t host = url.find("://") + 3;
  const std::size_t path = std::min(url.find('/', host), url.size());
  const std::string_view name = url.substr(host, path - host);
  const std::size_t at = url.find('@', path);
  return at < url.rfind('/') && !name.empty() && name.find_first_of(".[") == nowhere &&
         !name.starts_with("localhost");
}

}  // namespace

std::optional<std::string> without_credentials(const std::string& url) {
  const std::string scheme = scheme_of(url);
  if (scheme.empty()) return is_mistyped_url(url) || lacks_scheme(url) ? std::nullopt : std::optional(url);
  if (scheme == "pipe") return std::nullopt;
  if (url.compare(scheme.size(), 3, "://") != 0)
    return url.substr(0, url.find_first_of("?#"));  // "file:a.tar"

  const std::size_t start = scheme.size() + 3;
  const std::size_t end = std::min(url.find_first_of("/?#", start), url.size());
  const std::string_view authority = std::string_view(url).substr(start, end - start);
  const std::string_view host = authority.substr(authority.rfind('@') + 1);
  const std::string_view rest = std::string_view(url).substr(end);
  const bool login_is_cut = !rest.starts_with('/') && rest.find('@') != nowhere;
  if (login_is_cut || !is_host_and_port(host)) return std::nullopt;
  return cat(url.substr(0, start), host,
             rest.substr(0, is_in_store(url) ? end_of_key(rest) : rest.find_first_of("?#")));
}

std::string redacted(const std::string& url) {
  const std::string scheme = scheme_of(url);
  if (scheme == "pipe") return redacted_command(std::string_view(url).substr(scheme.size() + 1));
  // Python's compatibility layer names a caller's open file by this and the URL that it came from.
  constexpr std::string_view stream = "stream://";
  if (url.starts_with(stream) && !scheme_of(url.substr(stream.size())).empty() &&
      scheme_of(url.substr(stream.size())) != scheme)
    return cat(stream, redacted(url.substr(stream.size())));
  const std::optional<std::string> plain = without_credentials(url);
  if (plain && (scheme.empty() || scheme == "file" || scheme == "hf" || !host_may_be_a_login(*plain)))
    return *plain;
  // A login ends at an '@', so what lies between the last one and a query is a host or a path.
  if (const std::size_t at = url.rfind('@'); !plain && !scheme.empty() && at < url.find_first_of("?#")) {
    if (auto rest = without_credentials(cat(scheme, "://", url.substr(at + 1)))) return *rest;
  }
  const std::string name = sole_shard_name(url);
  return cat(scheme, scheme.empty() ? "" : "://", "...", name.empty() ? "" : "/", name);
}

std::string shown(const std::string& url) { return printable(redacted(url)); }

}  // namespace wds
