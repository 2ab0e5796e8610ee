#include "format/index/list_file.hpp"

#include <algorithm>
#include <filesystem>

#include "core/text.hpp"
#include "io/spec/braces.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds {

bool is_list_file(std::string_view name) {
  return name.ends_with(".txt") || name.ends_with(".lst") || name.ends_with(".list");
}

// A list may come from anywhere, so it chooses no command to run and, if remote, no local file to read.
std::string resolve_listed(const std::string& base, bool is_remote, const std::string& entry,
                           const std::function<void(const std::string&)>& fail) {
  const std::string scheme = scheme_of(entry);
  if (scheme == "pipe") fail("it lists a pipe: command, which is run only when the caller writes it");
  if (is_remote && scheme == "file") fail("it is remote and lists a local file");
  const std::string url = resolve_url(base, entry);
  return url == "-" || (scheme.empty() && scheme_of(url) == "pipe") ? "./" + url : url;
}

std::string reference_to(const std::string& list, const std::string& url) {
  const auto path = local_path(url);
  std::string relative;
  if (path) {
    const std::filesystem::path absolute = std::filesystem::absolute(*path).lexically_normal();
    relative = absolute.lexically_relative(std::filesystem::path(list).parent_path()).string();
    if (relative.starts_with("../"))
      return absolute.string();  // ".." would lead astray from a linked folder.
  } else if (is_in_store(url) && sibling(list, file_name(url)) == url) {
    relative = file_name(url);
  } else {
    return without_credentials(url).value_or(redacted(url));
  }
  return scheme_of(relative).empty() ? relative : "./" + relative;
}

void parse_list_file(Opener& opener, const std::string& url, std::string_view text, ShardList& shards) {
  if (text.find('\0') != std::string_view::npos)
    throw DataError(shown(url) +
                    ": a list of shards must be UTF-8 text, and this is UTF-16 or binary; save it again");
  std::string lines(without_bom(text));
  if (lines.find('\n') == std::string::npos) std::ranges::replace(lines, '\r', '\n');
  const std::size_t before = shards.size();
  const std::uint64_t most = opener.options().limits.shards;
  std::size_t number = 0;
  const auto fail = [&](const std::string& cause) {
    throw DataError(cat(shown(url), ", line ", number, ": ", cause, "; correct the list"));
  };
  for (std::string_view line : split(lines, '\n')) {
    ++number;
    line = trim(line);
    if (line.empty() || line.starts_with('#')) continue;
    std::vector<std::string> entries{std::string(line)};
    try {
      if (line.find('{') != std::string_view::npos) entries = expand_braces(line, most);
    } catch (const UsageError& error) {
      fail(error.what());
    }
    if (shards.size() - before + entries.size() > most)
      fail(cat("it names more shards than the limit of ", most));
    for (const std::string& entry : entries)
      shards.push_back({.url = resolve_listed(url, !local_path(url), entry, fail)});
  }
  if (shards.size() == before)
    throw DataError(shown(url) + ": it names no shard; put one path or URL on each line");
}

}  // namespace wds
