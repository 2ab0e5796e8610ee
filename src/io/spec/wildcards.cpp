#include "io/spec/wildcards.hpp"

#include <fnmatch.h>
#include <glob.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <memory>

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to_list(const std::string& pattern) {
  throw IoError(printable(pattern) + ": a folder on the way cannot be listed; check its permissions");
}

std::vector<std::string> shell_matches(const std::string& pattern) {
  glob_t found{};
  const std::unique_ptr<glob_t, decltype(&globfree)> owner(&found, globfree);
  const auto stop_unless_absent = [](const char*, int code) {
    return code == ENOENT || code == ENOTDIR ? 0 : 1;
  };
  const int status = ::glob(pattern.c_str(), GLOB_NOSORT, stop_unless_absent, &found);
  if (status != 0 && status != GLOB_NOMATCH) fail_to_list(pattern);
  return {found.gl_pathv, found.gl_pathv + found.gl_pathc};
}

/// Finds the files that match a pattern at any depth. It follows links to folders, and gives each file once
/// however many of them lead to it.
class DeepSearch {
 public:
  explicit DeepSearch(std::string pattern) : pattern_(std::move(pattern)) {}

  /// `folder` is empty, or ends in a slash.
  void enter(const std::string& folder) {
    std::error_code failure;
    const fs::path real = fs::canonical(folder + ".", failure);
    const auto lies_inside = [&](const fs::path& above) {
      return (above / "").string().starts_with((real / "").string());
    };
    if (failure) fail_to_list(folder);
    if (std::ranges::any_of(above_, lies_inside)) return;  // A link has led back up.
    above_.push_back(real);
    for (const fs::directory_entry& entry : fs::directory_iterator(real, failure)) {
      const std::string name = entry.path().filename();
      if (std::error_code taken_for_a_file; !entry.is_directory(taken_for_a_file)) {
        add_if_matching(folder + name, entry.path());
      } else if (!name.starts_with('.') || pattern_.find("/.", pattern_.find("**")) != std::string::npos) {
        enter(cat(folder, name, "/"));
      }
    }
    if (failure) fail_to_list(folder);
    above_.pop_back();
  }

  std::vector<std::string> paths() const {
    std::vector<std::string> all;
    all.reserve(found_.size());
    for (const auto& [real, path] : found_) all.push_back(path);
    return all;
  }

 private:
  void add_if_matching(const std::string& path, const std::string& real) {
    if (!matches_pattern(pattern_, path)) return;
    std::string& kept = found_.try_emplace(real, path).first->second;
    kept = std::min(kept, path);  // Every rank must keep the same one.
  }

  std::string pattern_;
  std::vector<fs::path> above_;
  std::map<std::string, std::string> found_;  // by where the file's folder really is
};

}  // namespace

bool matches_pattern(const std::string& pattern, const std::string& path) {
  const std::size_t stars = pattern.find("**");
  if (stars == std::string::npos)
    return ::fnmatch(pattern.c_str(), path.c_str(), FNM_PATHNAME | FNM_PERIOD) == 0;
  std::string head = pattern.substr(0, stars);
  std::string tail = pattern.substr(std::min(pattern.find_first_not_of('*', stars), pattern.size()));
  // Between two slashes it stands for whole folders, and elsewhere it also goes on with a name.
  const bool is_whole = (head.empty() || head.ends_with('/')) && tail.starts_with('/');
  tail = is_whole ? tail.substr(1) : "*" + tail;
  for (auto spare = std::ranges::count(path, '/') - std::ranges::count(head, '/'); spare >= 0; --spare) {
    if (matches_pattern(head + tail, path)) return true;
    head += "*/";
  }
  return false;
}

std::vector<std::string> local_matches(const std::string& pattern) {
  const std::size_t stars = pattern.find("**");
  if (stars == std::string::npos) return shell_matches(pattern);
  const std::string start = pattern.substr(0, pattern.rfind('/', stars) + 1);
  DeepSearch search(pattern);
  if (start.empty()) search.enter("");
  for (const std::string& folder : shell_matches(start)) {
    if (folder.ends_with('/')) search.enter(folder);
  }
  return search.paths();
}

}  // namespace wds
