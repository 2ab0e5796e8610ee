#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace wds {

struct MemberName {
  std::string_view key;
  std::string field;
};

/// Splits a name at the first dot of its last component. Nothing for members that belong to no sample:
/// names with no dot, hidden files, and anything under `__MACOSX` or a first component like `__meta__`.
std::optional<MemberName> parse_member_name(std::string_view name);

}  // namespace wds
