#include "values/items.hpp"

#include <nanobind/stl/optional.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/field_names.hpp"
#include "core/packed_row.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds::python {
namespace {

constexpr const char* whole_value = "__value__";

bool wraps_other(const Fields& fields) {
  return !fields.empty() && (fields.begin()->name == whole_value || fields.begin()->name == "__0__");
}

nb::object unwrapped(const Fields& fields) {
  if (fields.begin()->name == whole_value) return to_python(fields.begin()->value);
  nb::list elements;
  for (const Field& field : fields) elements.append(to_python(field.value));
  return nb::tuple(elements);
}

/// Whether the object is a dict, or another mapping such as a tokenizer's result, with names as its keys.
bool has_named_values(nb::handle object) {
  if (!nb::isinstance<nb::dict>(object) &&
      !nb::isinstance(object, nb::module_::import_("collections.abc").attr("Mapping")))
    return false;
  return std::all_of(object.begin(), object.end(),
                     [](nb::handle key) { return nb::isinstance<nb::str>(key); });
}

/// The names in a dict that are no fields.
struct Labels {
  nb::object key;
  nb::object url;
  nb::object mask;
};

Value engine_list(nb::handle list) {
  Value::List entries;
  for (const nb::handle entry : list) entries.push_back(from_python(entry));
  return entries;
}

/// Lets `decode` find the samples of a packed row, and the bytes that they still hold.
void adopt_lists_of_row(Fields& row) {
  const auto is_bytes = [](nb::handle entry) { return PyBytes_CheckExact(entry.ptr()); };
  for (auto& [name, value] : row) {
    const nb::handle list = object_in(value);
    if (!list || !nb::isinstance<nb::list>(list)) continue;
    if (name == row_keys || name == row_urls || std::any_of(list.begin(), list.end(), is_bytes))
      value = engine_list(list);
  }
}

Fields fields_from(nb::handle object, const Fields& before, Labels& labels) {
  Fields fields;
  if (has_named_values(object)) {
    for (const nb::handle key : object) {
      std::string name = text_of(key);
      if (name == "__weight__") continue;  // The engine works it out anew from the mask.
      const nb::object value = object[key];
      nb::object* label = name == "__key__"    ? &labels.key
                          : name == "__url__"  ? &labels.url
                          : name == "__mask__" ? &labels.mask
                                               : nullptr;
      // A JSON field may hold a number in one sample and a text in the next, so it must not be stacked.
      const Value* old = before.find(name);
      const bool stays_json =
          old != nullptr && old->kind() == Value::Kind::json && !old->ordered_json().is_structured();
      if (label != nullptr) *label = value;
      if (label == nullptr) fields.set(std::move(name), stays_json ? kept_object(value) : from_python(value));
    }
  } else if (PyTuple_CheckExact(object.ptr()) && nb::len(object) > 0) {
    for (const nb::handle element : object) fields.set(element_name(fields.size()), from_python(element));
  } else {
    fields.set(whole_value, from_python(object));
  }
  return fields;
}

nb::list list_of_texts(const std::vector<std::string>& texts) {
  nb::list list;
  nb::object last;
  for (std::size_t i = 0; i < texts.size(); ++i) {
    if (i == 0 || texts[i] != texts[i - 1]) last = to_str(texts[i]);
    list.append(last);
  }
  return list;
}

std::vector<std::string> texts_in(nb::handle texts) {
  std::vector<std::string> all;
  for (const nb::handle text : texts) all.push_back(text_of(text));
  return all;
}

bool is_true(nb::handle object) { return static_cast<bool>(nb::bool_(object)); }

Value adopted(nb::handle object, bool as_column, const ArrayAllocator& allocate) {
  if (std::optional<Array> array = array_from(object, allocate)) {
    // NumPy's own kinds of int and float must stack with Python's.
    const bool is_scalar = array->shape().empty();
    if (is_scalar && array->dtype() == DType::int64) return array->values<std::int64_t>()[0];
    if (is_scalar && array->dtype() == DType::float64) return array->values<double>()[0];
    return std::move(*array);
  }
  return as_column && nb::isinstance<nb::list>(object) ? engine_list(object) : kept_object(object);
}

}  // namespace

std::string element_name(std::size_t index) { return cat("__", index, "__"); }

nb::object to_python(const Shard& shard) {
  return nb::module_::import_("libwds._shards")
      .attr("Shard")(to_str(shard.url), shard.count, shard.bytes, shard.begin, shard.end, shard.padding);
}

nb::object to_python(const Sample& sample) {
  if (wraps_other(sample.fields)) return unwrapped(sample.fields);
  nb::dict dict;
  dict["__key__"] = to_str(sample.key);
  dict["__url__"] = to_str(sample.url);
  dict["__mask__"] = nb::bool_(!sample.padding);
  for (const Field& field : sample.fields) dict[to_str(field.name)] = to_python(field.value);
  return dict;
}

nb::object to_python(const Batch& batch) {
  if (wraps_other(batch.fields)) return unwrapped(batch.fields);
  nb::dict dict;
  dict["__key__"] = list_of_texts(batch.keys);
  dict["__url__"] = list_of_texts(batch.urls);
  dict["__mask__"] = to_python(Array::of(batch.mask));
  for (const Field& field : batch.fields) dict[to_str(field.name)] = to_python(field.value);
  return dict;
}

nb::object to_python(const Item& item, Unit unit) {
  if (unit == Unit::shard) return to_python(item.as<Shard>());
  if (unit == Unit::sample) return to_python(item.as<Sample>());
  if (unit == Unit::batch) {
    nb::object batch = to_python(item.as<Batch>());
    if ((item.row_weight > 0 || item.real_samples == 0) && !wraps_other(item.as<Batch>().fields))
      batch["__weight__"] = item.as<Batch>().weight;
    return batch;
  }
  return nb::borrow(item.as<Object>().get());
}

Shard shard_from(nb::handle object, Shard origin) {
  if (!nb::isinstance(object, nb::module_::import_("libwds._shards").attr("Shard")))
    nb::raise_type_error("expected a libwds.Shard, not %s", nb::inst_name(object).c_str());
  origin.url = text_of(object.attr("url"));
  origin.count = nb::cast<std::optional<std::uint64_t>>(object.attr("count"));
  origin.bytes = nb::cast<std::optional<std::uint64_t>>(object.attr("bytes"));
  origin.begin = nb::cast<std::uint64_t>(object.attr("begin"));
  origin.end = nb::cast<std::optional<std::uint64_t>>(object.attr("end"));
  origin.padding = is_true(object.attr("padding"));
  return origin;
}

Sample sample_from(nb::handle object, const Sample& origin) {
  Labels labels;
  Sample sample{.fields = fields_from(object, origin.fields, labels)};
  if (sample.fields.contains(row_keys)) adopt_lists_of_row(sample.fields);
  sample.key = labels.key ? text_of(labels.key) : origin.key;
  sample.url = labels.url ? text_of(labels.url) : origin.url;
  sample.offset = sample.url == origin.url ? origin.offset : 0;
  sample.padding = labels.mask ? !is_true(labels.mask) : origin.padding;
  return sample;
}

Batch batch_from(nb::handle object, const Batch& origin) {
  Labels labels;
  Batch batch{.fields = fields_from(object, origin.fields, labels)};
  batch.keys = labels.key ? texts_in(labels.key) : origin.keys;
  batch.urls = labels.url ? texts_in(labels.url) : origin.urls;
  if (batch.keys == origin.keys) batch.offsets = origin.offsets;
  if (labels.mask) {
    const bool is_array = nb::hasattr(labels.mask, "tolist");
    for (const nb::handle real : is_array ? labels.mask.attr("tolist")() : labels.mask)
      batch.mask.push_back(is_true(real));
  } else {
    batch.mask = origin.size() == 0 ? std::vector(batch.size(), true) : origin.mask;
  }
  if (!labels.key && origin.size() == 0) batch.keys.resize(batch.mask.size());
  if (batch.mask.size() != batch.size()) {
    throw UsageError(cat("the batch has ", batch.size(), " rows in \"__key__\" and ", batch.mask.size(),
                         " in \"__mask__\"; a function that changes the rows must change both"));
  }
  return batch;
}

void assign(Item& item, Unit unit, nb::handle object, const Item* origin) {
  if (object.is_none()) {
    throw UsageError("the function returned None; return the item, and use select() to leave items out");
  } else if (unit == Unit::shard) {
    item.put(shard_from(object, origin != nullptr ? origin->as<Shard>() : Shard()));
  } else if (unit == Unit::sample) {
    item.put(origin != nullptr ? sample_from(object, origin->as<Sample>()) : sample_from(object));
    item.wraps_other = wraps_other(item.as<Sample>().fields);
  } else {
    item.put(origin != nullptr ? batch_from(object, origin->as<Batch>()) : batch_from(object));
    item.wraps_other = wraps_other(item.as<Batch>().fields);
  }
}

void adopt_sequences(Fields& fields, const std::vector<std::string>& names) {
  for (Field& field : fields) {
    nb::object object = nb::borrow(object_in(field.value));
    if (!object || !names_field(names, field.name)) continue;
    if (nb::isinstance<nb::list>(object)) {
      // NumPy would take an empty list of tokens for one of floats.
      const nb::object type = nb::len(object) == 0 ? nb::object(nb::str("int64")) : nb::none();
      object = nb::module_::import_("numpy").attr("asarray")(object, type);
    }
    // Arrays of different sizes cannot lie side by side in a batch's memory.
    field.value = adopted(object, false, {});
  }
}

void adopt_arrays(Fields& fields, Unit unit, const ArrayAllocator& allocate) {
  for (Field& field : fields) {
    if (const nb::object object = nb::borrow(object_in(field.value)))
      field.value = adopted(object, unit == Unit::batch, allocate);
  }
}

}  // namespace wds::python
