#include "wds/core/value.hpp"

#include <array>
#include <mutex>

#include "core/errors.hpp"
#include "core/json_tree.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

std::string_view kind_name(Value::Kind kind) {
  constexpr std::array names{
      "nothing",  "undecoded bytes", "text",         "an integer", "a real number",      "JSON",
      "an array", "a list",          "named values", "an object",  "an array of NumPy's"};
  return names.at(static_cast<std::size_t>(kind));
}

/// Of a long array or object only the first elements are measured, and they stand for the rest.
std::size_t memory_of_json(const JsonTree& json) {
  constexpr std::size_t most_measured = 16;
  if (json.is_string()) return sizeof json + json.get_ref<const std::string&>().size();
  if (json.is_binary()) return sizeof json + json.get_binary().size();
  if (!json.is_structured() || json.empty()) return sizeof json;
  const std::size_t measured = std::min(json.size(), most_measured);
  std::size_t total = 0;
  auto element = json.begin();
  for (std::size_t i = 0; i < measured; ++i) total += memory_of_json(*element++);
  return total / measured * json.size() + (json.is_object() ? json.size() * 2 * sizeof(std::string) : 0);
}

}  // namespace

/// The sorted form is made when it is first asked for.
struct Value::JsonForms {
  explicit JsonForms(JsonTree tree) : ordered(std::move(tree)) {}

  JsonTree ordered;
  std::once_flag is_sorted;
  nlohmann::json sorted;
};

std::shared_ptr<Value::JsonForms> Value::hold(nlohmann::json&& json) { return hold(tree_of(json)); }

std::shared_ptr<Value::JsonForms> Value::hold(JsonTree&& json) {
  return std::make_shared<JsonForms>(std::move(json));
}

const nlohmann::json& Value::json() const {
  JsonForms& forms = *get<Kind::json>();
  std::call_once(forms.is_sorted, [&] { forms.sorted = sorted_json(forms.ordered); });
  return forms.sorted;
}

const JsonTree& Value::ordered_json() const { return get<Kind::json>()->ordered; }

Value::Value(Fields named) : content_(std::make_shared<const Fields>(std::move(named))) {}

Value Value::of_object(std::any object, std::size_t memory, CloneObject clone_object) {
  Value value;
  value.content_ = std::make_shared<const Object>(Object{std::move(object), memory, clone_object});
  return value;
}

void Value::unshare() {
  if (List* elements = std::get_if<List>(&content_)) {
    for (Value& element : *elements) element.unshare();
  } else if ((kind() == Kind::bytes && bytes().is_shared()) ||
             (kind() == Kind::array && array().bytes().is_shared()) || kind() == Kind::named ||
             kind() == Kind::object || kind() == Kind::numpy) {
    *this = clone();
  }
}

std::string Value::describe() const {
  if (kind() == Kind::numpy)
    return cat("an array of ", printable(numpy().descr), "[", join(numpy().shape), "]");
  return kind() == Kind::array ? "an array of " + array().describe() : std::string(kind_name(kind()));
}

Value Value::clone() const {
  switch (kind()) {
    case Kind::bytes:
      return Bytes::copy_of(bytes().view());
    case Kind::array:
      return Array(array().dtype(), array().shape(), Bytes::copy_of(array().bytes().view()));
    case Kind::numpy:
      return NumpyArray{numpy().descr, numpy().shape, Bytes::copy_of(numpy().bytes.view())};
    case Kind::named:
      return named().clone();
    case Kind::object: {
      const Object& own = *get<Kind::object>();
      return own.clone != nullptr ? of_object(own.clone(own.value), own.memory, own.clone) : *this;
    }
    case Kind::list: {
      List copy;
      for (const Value& element : list()) copy.push_back(element.clone());
      return copy;
    }
    default:
      return *this;
  }
}

std::size_t Value::memory() const {
  switch (kind()) {
    case Kind::bytes:
      return bytes().size();
    case Kind::text:
      return text().size();
    case Kind::json:
      return memory_of_json(ordered_json());
    case Kind::array:
      return array().bytes().size();
    case Kind::numpy:
      return numpy().bytes.size();
    case Kind::named:
      return named().memory();
    case Kind::object:
      return get<Kind::object>()->memory;
    case Kind::list: {
      std::size_t total = 0;
      for (const Value& element : list()) total += sizeof(Value) + element.memory();
      return total;
    }
    default:
      return 0;
  }
}

void Value::refuse(Kind wanted) const {
  constexpr std::array ways_on{"set it first",
                               "use .bytes(), or add .decode() to the pipeline (with a decoder for images)",
                               "use .text()",
                               "use .integer()",
                               "use .real()",
                               "use .json()",
                               "use .array()",
                               "use .list()",
                               "use .named()",
                               "convert it first",
                               "use .numpy(), or store numbers"};
  throw UsageError(
      cat("the value is ", describe(), ", not ", kind_name(wanted), "; ", ways_on.at(content_.index())));
}

Fields::Fields(std::initializer_list<Field> fields) {
  for (const Field& field : fields) set(field.name, field.value);
}

const Value& Fields::operator[](std::string_view name) const {
  if (const Value* value = find(name)) return *value;
  const std::string advice = advice_on_dot(*this, name);
  throw DataError(cat("there is no field ", quote(name), "; the fields are: ", printable(join(names())),
                      advice.empty() ? "" : "; ", advice));
}

const Value* Fields::find(std::string_view name) const {
  for (const Field& field : fields_) {
    // Most names have three letters, so comparing the first one saves a call to memcmp.
    if ((name.empty() || field.name[0] == name[0]) && field.name == name) return &field.value;
  }
  return nullptr;
}

Value* Fields::find(std::string_view name) { return const_cast<Value*>(std::as_const(*this).find(name)); }

void Fields::set(std::string name, Value value) {
  if (Value* existing = find(name)) {
    *existing = std::move(value);
    return;
  }
  if (fields_.empty()) fields_.reserve(3);  // most samples fit, which saves growing twice
  Field& field = fields_.emplace_back();    // A temporary would cost one more move of each member.
  field.name = std::move(name);
  field.value = std::move(value);
}

void Fields::erase(std::string_view name) {
  std::erase_if(fields_, [&](const Field& field) { return field.name == name; });
}

std::vector<std::string> Fields::names() const {
  std::vector<std::string> names;
  names.reserve(fields_.size());
  for (const Field& field : fields_) names.push_back(field.name);
  return names;
}

Fields Fields::clone() const {
  Fields copy = *this;
  for (Field& field : copy) field.value = field.value.clone();
  return copy;
}

void Fields::unshare() {
  for (Field& field : fields_) field.value.unshare();
}

std::size_t Fields::memory() const {
  std::size_t total = 0;
  for (const Field& field : fields_) total += sizeof(Field) + field.value.memory();
  return total;
}

}  // namespace wds
