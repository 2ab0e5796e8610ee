#include "core/field_names.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "core/text.hpp"

namespace wds {

std::vector<std::string> field_alternatives(const std::vector<std::string>& entries) {
  std::vector<std::string> names;
  for (const std::string& entry : entries) {
    for (const std::string_view name : split(entry, ';')) names.push_back(lower_case(trim(name)));
  }
  return names;
}

std::vector<std::string> other_spellings(std::string_view name) {
  using Spellings = std::array<std::string_view, 4>;
  static constexpr std::array<Spellings, 4> formats{
      {{"jpg", "jpeg", "jpe", "jfif"}, {"tif", "tiff"}, {"aif", "aiff"}, {"mpg", "mpeg"}}};
  const std::size_t start = name.rfind('.') + 1;
  const std::string_view extension = name.substr(start);
  std::vector<std::string> others;
  for (const Spellings& spellings : formats) {
    if (extension.empty() || std::ranges::find(spellings, extension) == spellings.end()) continue;
    for (const std::string_view spelling : spellings) {
      if (!spelling.empty() && spelling != extension) others.push_back(cat(name.substr(0, start), spelling));
    }
  }
  return others;
}

std::vector<std::string> with_other_spellings(std::vector<std::string> names) {
  for (std::size_t i = 0, written = names.size(); i < written; ++i) {
    for (std::string& other : other_spellings(names[i])) {
      if (std::ranges::find(names, other) == names.end()) names.push_back(std::move(other));
    }
  }
  return names;
}

bool names_field(const std::string& name, std::string_view field) {
  if (name == field) return true;
  if (!is_field_pattern(name)) return false;
  const std::string dotted = cat(".", field);
  return ::fnmatch(name.c_str(), dotted.c_str() + 1, 0) == 0 ||
         (name.starts_with("*.") && ::fnmatch(name.c_str(), dotted.c_str(), 0) == 0);
}

bool names_field(const std::vector<std::string>& names, std::string_view field) {
  return std::ranges::any_of(names, [&](const std::string& name) { return names_field(name, field); });
}

bool is_naturally_before(const std::string& first, const std::string& second) {
  const auto is_bare = [](std::string_view name) {
    return name.substr(0, name.size() - (name.ends_with(".gz") ? 3 : 0)).find('.') == std::string_view::npos;
  };
  return is_bare(first) != is_bare(second) ? is_bare(first) : ::strverscmp(first.c_str(), second.c_str()) < 0;
}

const Field* find_alternative(const Fields& fields, std::string_view names) {
  const auto find = [&](std::string_view name) {
    const auto found = std::ranges::find(fields, name, &Field::name);
    return found == fields.end() ? nullptr : &*found;
  };
  if (const Field* field = find(names)) return field;
  for (const std::string_view name : split(names, ';')) {
    if (const Field* field = find(trim(name))) return field;
  }
  for (const std::string& name : with_other_spellings(field_alternatives({std::string(names)}))) {
    if (const Field* field = find(name)) return field;
  }
  return nullptr;
}

std::string stored_name(const Fields& fields, std::string_view names) {
  const Field* found = find_alternative(fields, names);
  return std::string(found != nullptr ? found->name : names);
}

}  // namespace wds
