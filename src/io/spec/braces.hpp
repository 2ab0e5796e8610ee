#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace wds {

/// Expands `{a,b}`, `{08..10}`, `{0..10..5}` and `{a..z}` as a shell does. A backslash escapes the next
/// character. Unbalanced braces, or more than `limit` results, are a `UsageError`.
std::vector<std::string> expand_braces(std::string_view pattern, std::uint64_t limit);

}  // namespace wds
