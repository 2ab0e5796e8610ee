#include "io/local/expanded_path.hpp"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <vector>

#include "core/text.hpp"

namespace wds {
namespace {

std::string with_values_of_variables(std::string path) {
  constexpr std::string_view in_names = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  for (std::size_t at = path.find('$'); at != std::string::npos; at = path.find('$', at)) {
    const bool is_braced = path.compare(at, 2, "${") == 0;
    const std::size_t start = at + (is_braced ? 2 : 1);
    const std::size_t end =
        is_braced ? path.find('}', start) : std::min(path.find_first_not_of(in_names, start), path.size());
    const char* value =
        end == std::string::npos ? nullptr : std::getenv(path.substr(start, end - start).c_str());
    if (value == nullptr) {
      at = start;
    } else {
      path.replace(at, end + (is_braced ? 1 : 0) - at, value);
      at += std::string_view(value).size();
    }
  }
  return path;
}

/// An empty name stands for the user who runs this process.
std::optional<std::string> home_of(const std::string& user) {
  if (auto home = environment("HOME"); home && user.empty()) return home;
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> texts(16384);
  if (user.empty()) {
    ::getpwuid_r(::getuid(), &entry, texts.data(), texts.size(), &found);
  } else {
    ::getpwnam_r(user.c_str(), &entry, texts.data(), texts.size(), &found);
  }
  return found == nullptr ? std::nullopt : std::optional<std::string>(found->pw_dir);
}

}  // namespace

std::string expanded_path(std::string_view path) {
  std::string expanded = with_values_of_variables(std::string(path));
  if (expanded.starts_with('~')) {
    const std::size_t slash = std::min(expanded.find('/'), expanded.size());
    if (const auto home = home_of(expanded.substr(1, slash - 1))) expanded.replace(0, slash, *home);
  }
  return expanded;
}

}  // namespace wds
