#pragma once

#include <string>
#include <vector>

namespace wds {

/// Whether a path matches a shell's pattern, in which `**` also passes any number of folders. No wildcard
/// matches the dot that starts a hidden name.
bool matches_pattern(const std::string& pattern, const std::string& path);

/// The local paths that match such a pattern, in no order.
std::vector<std::string> local_matches(const std::string& pattern);

}  // namespace wds
