// The stages that only change the names and values of fields.

#include <algorithm>

#include "core/field_names.hpp"
#include "core/text.hpp"
#include "pipeline/stages/map_stage.hpp"
#include "wds/core/error.hpp"
#include "wds/format/indexed_dataset.hpp"
#include "wds/pipeline/tuples.hpp"

namespace wds::detail {
namespace {

const Value& first_present(const Fields& fields, const std::string& names) {
  const Field* found = find_alternative(fields, names);
  return found != nullptr ? found->value : fields[names];  // That throws, with the names that exist.
}

Value list_of(const std::vector<std::string>& texts) { return Value::List(texts.begin(), texts.end()); }

Step fields_map_step(const std::string& name, Unit unit, std::function<void(Fields&)> change) {
  MapStage stage = function_stage(name, unit, [unit, change = std::move(change)](Item& item, MapContext&) {
    change(unit == Unit::sample ? item.as<Sample>().fields : item.as<Batch>().fields);
  });
  stage.preserves.rows = true;
  stage.preserves.keys = true;
  return step_of(std::move(stage));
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
  if (names == "__weight__") return batch.weight;
  return first_present(batch.fields, names);
}

void refuse_narrowing(std::int64_t number) {
  throw UsageError(cat(number, " does not fit the type that was asked for; ask for one of 64 bits"));
}

Step rename_step(Unit unit, std::vector<Rename> renames) {
  return fields_map_step("rename", unit, [renames = std::move(renames)](Fields& fields) {
    const Fields before = fields;  // so that two names can be swapped
    for (const Rename& rename : renames) {
      for (const std::string_view name : split(rename.from, ';')) fields.erase(trim(name));
      fields.erase(stored_name(before, rename.from));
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
    for (const FieldMap& map : maps) {
      const std::string name = stored_name(fields, map.field);
      fields.set(name, map.function(fields[name]));
    }
  });
}

Step associate_step(Lookup lookup, bool waits) {
  MapStage stage = function_stage("associate", Unit::sample,
                                  [lookup = std::move(lookup)](Item& item, MapContext& context) {
                                    auto& sample = item.as<Sample>();
                                    Fields found = lookup(sample.key, context.stop);
                                    found.unshare();  // Later maps may write into what the look-up keeps.
                                    for (Field& field : found)
                                      sample.fields.set(std::move(field.name), std::move(field.value));
                                  });
  stage.work.waits = waits;
  return step_of(std::move(stage));
}

Step associate_step(const IndexedDataset& others) {
  const auto lookup = [others](const std::string& key, const std::stop_token& stop) {
    std::optional<Sample> found = others.find(key, stop);
    if (!found)
      throw DataError("the associated dataset has no sample with this key; add one, or skip such samples");
    return std::move(found->fields);
  };
  return associate_step(lookup, true);
}

}  // namespace wds::detail
