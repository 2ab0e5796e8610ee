// The stages that only change the names and values of fields.

#include <algorithm>

#include "core/text.hpp"
#include "pipeline/maps.hpp"
#include "wds/core/error.hpp"
#include "wds/format/indexed_dataset.hpp"
#include "wds/pipeline/tuples.hpp"

namespace wds::detail {
namespace {

const Value& first_present(const Fields& fields, const std::string& names) {
  for (const std::string_view name : split(names, ';')) {
    if (const Value* value = fields.find(trim(name))) return *value;
  }
  return fields[names];  // throws, with the names that exist
}

Value list_of(const std::vector<std::string>& texts) { return Value::List(texts.begin(), texts.end()); }

Step fields_map_step(const std::string& name, Unit unit, std::function<void(Fields&)> change) {
  return map_step(name, unit, [unit, change = std::move(change)](Item& item, Random&) {
    change(unit == Unit::sample ? item.as<Sample>().fields : item.as<Batch>().fields);
  });
}

}  // namespace

Value pick(const Sample& sample, const std::string& names) {
  if (names == "__key__") return sample.key;
  if (names == "__url__") return sample.url;
  if (names == "__mask__") return !sample.padding;
  return first_present(sample.fields, names);
}

Value pick(const Batch& batch, const std::string& names) {
  if (names == "__key__") return list_of(batch.keys);
  if (names == "__url__") return list_of(batch.urls);
  if (names == "__mask__") return Array::of(batch.mask);
  return first_present(batch.fields, names);
}

void refuse_narrowing(std::int64_t number) {
  throw UsageError(cat(number, " does not fit the type that was asked for; ask for std::int64_t"));
}

Step rename_step(Unit unit, std::vector<Rename> renames) {
  return fields_map_step("rename", unit, [renames = std::move(renames)](Fields& fields) {
    const Fields before = fields;  // so that two names can be swapped
    for (const Rename& rename : renames) {
      for (const std::string_view name : split(rename.from, ';')) fields.erase(trim(name));
    }
    for (const Rename& rename : renames) {
      if (fields.contains(rename.to))
        throw DataError(
            cat("there is a field ", quote(rename.to), " already; rename it too, or leave it out"));
      fields.set(rename.to, first_present(before, rename.from));
    }
  });
}

Step map_dict_step(Unit unit, std::vector<FieldMap> maps) {
  return fields_map_step("map_dict", unit, [maps = std::move(maps)](Fields& fields) {
    for (const FieldMap& map : maps) fields.set(map.field, map.function(fields[map.field]));
  });
}

Step associate_step(std::function<Fields(const std::string&)> lookup) {
  return map_step("associate", Unit::sample, [lookup = std::move(lookup)](Item& item, Random&) {
    auto& sample = item.as<Sample>();
    for (Field& field : lookup(sample.key)) sample.fields.set(std::move(field.name), std::move(field.value));
  });
}

Step associate_step(const IndexedDataset& others) {
  return associate_step([others](const std::string& key) {
    std::optional<Sample> found = others.find(key);
    if (!found)
      throw DataError("the associated dataset has no sample with this key; add one, or skip such samples");
    return std::move(found->fields);
  });
}

}  // namespace wds::detail
