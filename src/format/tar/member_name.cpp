#include "format/tar/member_name.hpp"

#include "core/text.hpp"

namespace wds {

std::optional<MemberName> parse_member_name(std::string_view name) {
  const std::size_t base = name.rfind('/') + 1;
  const std::size_t dot = name.find('.', base);
  if (dot == std::string_view::npos || dot == base) return std::nullopt;

  const std::string_view relative = name.starts_with("./") ? name.substr(2) : name;
  if (relative.starts_with("__")) {
    const std::string_view first = relative.substr(0, relative.find('/'));
    if ((first.size() >= 4 && first.ends_with("__")) || first == "__MACOSX") return std::nullopt;
  }
  return MemberName{name.substr(0, dot), lower_case(name.substr(dot + 1))};
}

}  // namespace wds
