#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "wds/core/value.hpp"

/// The JSON that a `Value` holds: objects keep their order, and integers have any size.
namespace wds {

using JsonTree = nlohmann::ordered_json;

/// An integer beyond 64 bits, from its decimal digits and perhaps a minus sign.
inline JsonTree long_integer(std::string_view digits) {
  return JsonTree::binary({digits.begin(), digits.end()}, long_integer_subtype);
}

inline bool is_long_integer(const JsonTree& json) {
  return json.is_binary() && json.get_binary().subtype() == long_integer_subtype;
}

inline std::string digits_of(const JsonTree& integer) {
  return {integer.get_binary().begin(), integer.get_binary().end()};
}

/// The members of an object that is being built, whose names must differ.
using JsonMembers = std::vector<std::pair<std::string, JsonTree>>;

/// Adding members one by one would compare each name with all before it, and copy them as the object grows.
JsonTree object_of(JsonMembers&& members);

/// A copy for code that knows no long integers. Each becomes a string of its digits.
JsonTree with_digits_as_text(const JsonTree& json);

/// The same, with the members of each object sorted by name.
nlohmann::json sorted_json(const JsonTree& json);

/// The other way round.
JsonTree tree_of(const nlohmann::json& json);

}  // namespace wds
