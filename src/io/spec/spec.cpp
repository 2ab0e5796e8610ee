#include "io/spec/spec.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <functional>

#include "core/text.hpp"
#include "io/local/rewrite.hpp"
#include "io/spec/braces.hpp"
#include "io/spec/wildcards.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

namespace fs = std::filesystem;

constexpr const char* wildcards = "*?[";

/// Splits at "::", except inside the brackets of an IPv6 host, and where a command starts with a colon.
std::vector<std::string> split_list(const std::string& spec) {
  std::vector<std::string> parts(1);
  bool in_brackets = false;
  for (std::size_t at = 0; at < spec.size(); ++at) {
    if (spec[at] == '[' || spec[at] == ']') in_brackets = spec[at] == '[';
    if (!in_brackets && spec.compare(at, 2, "::") == 0 && lower_case(parts.back()) != "pipe") {
      parts.emplace_back();
      ++at;
    } else {
      parts.back() += spec[at];
    }
  }
  return parts;
}

bool has_shard_name(const fs::path& path) {
  const std::string name = path.filename().string();
  return !name.starts_with('.') && has_shard_ending(name);
}

std::vector<std::string> shards_in_folder(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code failure;
  for (const auto& entry : fs::directory_iterator(folder, failure)) {
    if (has_shard_name(entry.path())) paths.push_back(entry.path().string());
  }
  if (failure)
    throw IoError(cat(printable(folder), ": cannot list: ", failure.message(), "; check its permissions"));
  if (paths.empty()) {
    throw NotFoundError(printable(folder) +
                        ": the folder holds no .tar files, plain or compressed; "
                        "for subfolders or other names, use a glob such as 'folder/**/*.tar'");
  }
  return paths;
}

/// "train-*" also matches the sidecars that lie beside the shards.
std::vector<std::string> without_sidecars(std::vector<std::string> paths) {
  if (std::any_of(paths.begin(), paths.end(), has_shard_name)) {
    std::erase_if(paths, [](const std::string& path) {
      constexpr std::array endings{".json", ".idx", ".offsets", ".parquet", ".txt", ".lst", ".list"};
      return std::ranges::any_of(endings,
                                 [name = lower_case(path)](const char* end) { return name.ends_with(end); });
    });
  }
  return paths;
}

/// "data/" stands for the shards in a folder, and "data/**" for those at any depth.
bool names_folders(const std::string& pattern) { return pattern.ends_with('/') || pattern.ends_with("**"); }

std::vector<std::string> glob_matches(const std::string& pattern) {
  std::vector<std::string> paths = local_matches(pattern.ends_with('/') ? pattern + "*" : pattern);
  if (names_folders(pattern)) std::erase_if(paths, std::not_fn(has_shard_name));
  if (paths.empty()) throw NotFoundError(shown(pattern) + ": no file matches; check the pattern");
  return without_sidecars(std::move(paths));
}

/// A pattern, or a folder, which ends in a slash.
std::vector<std::string> store_matches(const std::string& url, Opener& opener) {
  const std::string pattern = url.ends_with('/') ? url + "*" : url;
  const std::size_t wild = pattern.find_first_of(wildcards);
  const bool is_deep =
      pattern.find('/', wild) != std::string::npos || pattern.find("**") != std::string::npos;
  std::vector<std::string> urls = opener.list(pattern.substr(0, wild), is_deep);
  std::erase_if(urls, [&](const std::string& found) {
    if (found.ends_with('/') || (names_folders(url) && !has_shard_name(found))) return true;
    return found != url && !matches_pattern(pattern, found);
  });
  if (urls.empty()) throw NotFoundError(shown(url) + ": no shard matches; check the pattern");
  return without_sidecars(std::move(urls));
}

void add_matches(std::string url, Opener& opener, std::vector<std::string>& urls) {
  const bool is_listed = is_in_store(url) && !opener.options().schemes.contains(scheme_of(url)) &&
                         (url.ends_with('/') || url.find_first_of(wildcards) != std::string::npos);
  const auto path = local_path(url);
  std::error_code ignored;
  const fs::file_status status = path ? fs::status(*path, ignored) : fs::file_status();
  const bool is_glob = path && !fs::exists(status) && path->find_first_of(wildcards) != std::string::npos;
  if (!is_listed && !is_glob && !fs::is_directory(status)) {
    urls.push_back(std::move(url));
    return;
  }
  std::vector<std::string> paths = !path     ? store_matches(url, opener)
                                   : is_glob ? glob_matches(*path)
                                             : shards_in_folder(*path);
  std::sort(paths.begin(), paths.end());  // by bytes, so that every rank agrees whatever its locale
  urls.insert(urls.end(), paths.begin(), paths.end());
}

bool names_files(const std::string& path) {
  std::error_code ignored;
  return path == "-" || fs::exists(path, ignored) || path.find_first_of(wildcards) != std::string::npos;
}

/// What follows a "::" inside a command, a password or a query is no path, and must not be shown as one.
[[noreturn]] void refuse_cut_secret() {
  throw UsageError(
      "a part of a '::' list that follows a command or a URL with credentials names no file; correct it. If "
      "the '::' "
      "is part of a URL, write it as %3A%3A; in a command, put two empty quotes between its colons");
}

}  // namespace

std::vector<std::string> expand_spec(const std::string& spec, Opener& opener) {
  std::vector<std::string> urls;
  if (std::error_code ignored; fs::exists(spec, ignored)) {  // a real name may hold braces or "::"
    add_matches(spec, opener, urls);
    return urls;
  }
  bool follows_secret = false;
  for (const std::string& part : split_list(spec)) {
    if (part.empty())
      throw UsageError("a shard spec, or a part of a '::' list, is empty; name a path or URL");
    try {
      std::vector<std::string> expanded = expand_braces(with_variables(part), opener.options().limits.shards);
      if (follows_secret && scheme_of(expanded.front()).empty() && !names_files(expanded.front()))
        refuse_cut_secret();
      for (std::string& url : expanded) add_matches(std::move(url), opener, urls);
    } catch (const Error&) {
      if (follows_secret && scheme_of(part).empty()) refuse_cut_secret();
      throw;
    }
    follows_secret = follows_secret || (!scheme_of(part).empty() && redacted(part) != part);
  }
  return urls;
}

}  // namespace wds
