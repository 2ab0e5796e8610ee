#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "wds/core/value.hpp"

/// How the names that a user writes find the fields of a sample.
namespace wds {

/// The field names in entries such as "jpg;png", in lower case.
std::vector<std::string> field_alternatives(const std::vector<std::string>& entries);

/// The names that differ from this one only in how the extension of the same format is spelled: for
/// "left.jpg", "left.jpeg" and others.
std::vector<std::string> other_spellings(std::string_view name);

/// The names, followed by their other spellings.
std::vector<std::string> with_other_spellings(std::vector<std::string> names);

/// Whether a name has a wildcard, `*` or `?`.
inline bool is_field_pattern(std::string_view name) {
  return std::any_of(name.begin(), name.end(), [](char letter) { return letter == '*' || letter == '?'; });
}

/// Whether the field has that name, or matches that shell pattern. "*.jpg" also matches the field "jpg", as
/// it matches the name of its file.
bool names_field(const std::string& name, std::string_view field);
bool names_field(const std::vector<std::string>& names, std::string_view field);

/// Datasets use this extension for texts as often as for numbers.
inline bool is_id_field(std::string_view field) { return field == "id" || field.ends_with(".id"); }

/// The order in which people count: "jpg", "1.jpg", "2.jpg", "10.jpg".
bool is_naturally_before(const std::string& first, const std::string& second);

/// The first field that a list such as "jpg;png" names: as written, or else in lower case or another
/// spelling. Null if there is none.
const Field* find_alternative(const Fields& fields, std::string_view names);

/// That field's name, or else `names` itself, so that a look-up fails with the names that exist.
std::string stored_name(const Fields& fields, std::string_view names);

}  // namespace wds
