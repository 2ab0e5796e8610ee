#include "core/packed_row.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {

void add_lists(Fields& row, std::vector<Sample> samples) {
  std::vector<std::pair<std::string, Value::List>> lists;
  const auto entry = [&](std::string_view name, std::size_t sample) -> Value& {
    for (auto& [own, list] : lists) {
      if (own == name) return list[sample];
    }
    return lists.emplace_back(name, samples.size()).second[sample];
  };
  for (std::size_t i = 0; i < samples.size(); ++i) {
    entry(row_keys, i) = std::move(samples[i].key);
    entry(row_urls, i) = std::move(samples[i].url);
    for (Field& field : samples[i].fields) entry(field.name, i) = std::move(field.value);
  }
  for (auto& [name, list] : lists) {
    if (row.contains(name)) {
      throw UsageError(cat("both a packed row and one of its samples have the field ", quote(name),
                           "; rename or remove the sample's"));
    }
    row.set(std::move(name), std::move(list));
  }
}

std::vector<Sample> take_lists(Fields& row) {
  std::vector<Sample> samples(row[row_keys].list().size());
  for (Field& field : std::exchange(row, {})) {
    if (field.value.kind() != Value::Kind::list || field.value.list().size() != samples.size() ||
        std::ranges::count(field.value.list(), Value::Kind::none, &Value::kind) == std::ssize(samples)) {
      row.set(std::move(field.name), std::move(field.value));
      continue;
    }
    for (std::size_t i = 0; i < samples.size(); ++i) {
      const Value& value = field.value.list()[i];
      if (field.name == row_keys || field.name == row_urls) {
        (field.name == row_keys ? samples[i].key : samples[i].url) = value.text();
      } else if (value.kind() != Value::Kind::none) {
        samples[i].fields.set(field.name, value);
      }
    }
  }
  return samples;
}

void complete_lists(std::vector<Sample>& rows) {
  if (!std::ranges::all_of(rows, is_packed_row)) return;
  std::vector<std::string> names;
  for (const Sample& row : rows) {
    for (const auto& [name, value] : row.fields) {
      const bool is_list = value.kind() == Value::Kind::list || value.kind() == Value::Kind::object;
      if (is_list && std::ranges::count(names, name) == 0) names.push_back(name);
    }
  }
  for (Sample& row : rows) {
    for (const std::string& name : names) {
      if (!row.fields.contains(name)) row.fields.set(name, Value::List(row[row_keys].list().size()));
    }
  }
}

}  // namespace wds
