#pragma once

#include <any>
#include <concepts>
#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <variant>
#include <vector>

#include "wds/core/array.hpp"
#include "wds/core/bytes.hpp"

namespace wds {

class Fields;

/// In `Value::ordered_json`, an integer beyond 64 bits is a binary value of this subtype. It holds the
/// decimal digits, after a minus sign if it has one.
inline constexpr std::uint64_t long_integer_subtype = 0x100;

/// The content of a field: its stored bytes, or what they were decoded to.
/// An accessor for another kind than the one held throws `UsageError`.
class Value {
 public:
  enum class Kind { none, bytes, text, integer, real, json, array, list, named, object, numpy };
  using List = std::vector<Value>;

  Value() = default;
  Value(Bytes bytes) : content_(std::move(bytes)) {}
  Value(std::string text) : content_(std::move(text)) {}
  Value(const char* text) : content_(std::string(text)) {}
  template <std::integral T>
  Value(T number) : content_(static_cast<std::int64_t>(number)) {}
  template <std::floating_point T>
  Value(T number) : content_(static_cast<double>(number)) {}
  Value(Array array) : content_(std::move(array)) {}
  Value(List list) : content_(std::move(list)) {}
  /// A template, because nearly everything converts to a JSON value.
  template <class Json>
  requires std::same_as<Json, nlohmann::json> || std::same_as<Json, nlohmann::ordered_json> Value(Json json)
      : content_(hold(std::move(json))) {}
  Value(NumpyArray array) : content_(std::make_shared<const NumpyArray>(std::move(array))) {}
  /// Several values by name, as in an `npz` file.
  Value(Fields named);

  /// Gives an object that shares nothing changeable with the one that it is given.
  using CloneObject = std::any (*)(const std::any&);

  /// Holds anything at all, such as an object of another language. Copies share it, a batch gets a list of
  /// them, and the last owner destroys it, on any thread but under no lock of the library's. `memory` is
  /// roughly how many bytes it keeps alive, by which the queues limit how many they hold. An object that can
  /// be changed through a handle needs `clone_object`, which `clone` and `unshare` call.
  static Value of_object(std::any object, std::size_t memory = 0, CloneObject clone_object = nullptr);

  Kind kind() const { return static_cast<Kind>(content_.index()); }

  const Bytes& bytes() const { return get<Kind::bytes>(); }
  const std::string& text() const { return get<Kind::text>(); }
  std::int64_t integer() const { return get<Kind::integer>(); }
  double real() const { return get<Kind::real>(); }
  const Array& array() const { return get<Kind::array>(); }
  const List& list() const { return get<Kind::list>(); }
  const Fields& named() const { return *get<Kind::named>(); }
  const std::any& object() const { return get<Kind::object>()->value; }
  const NumpyArray& numpy() const { return *get<Kind::numpy>(); }

  /// The members of each object are sorted by name. An integer beyond 64 bits is a string of its digits.
  const nlohmann::json& json() const;

  /// The same JSON with the members in the order of the file. It is what Python gets, and what a writer
  /// stores.
  const nlohmann::ordered_json& ordered_json() const;

  /// The kind for messages, such as "text" or "an array of uint8[32, 32, 3]".
  std::string describe() const;

  /// A copy that shares no bytes and no arrays with this value.
  Value clone() const;

  /// Copies the bytes and arrays that anything else refers to, so that writing into them harms nobody.
  void unshare();

  /// Roughly how much memory the value keeps alive, in bytes.
  std::size_t memory() const;

 private:
  struct Object {
    std::any value;
    std::size_t memory = 0;
    CloneObject clone = nullptr;
  };
  struct JsonForms;
  using Content = std::variant<std::monostate, Bytes, std::string, std::int64_t, double,
                               std::shared_ptr<JsonForms>, Array, List, std::shared_ptr<const Fields>,
                               std::shared_ptr<const Object>, std::shared_ptr<const NumpyArray>>;

  static std::shared_ptr<JsonForms> hold(nlohmann::json&& json);
  static std::shared_ptr<JsonForms> hold(nlohmann::ordered_json&& json);

  template <Kind Wanted>
  const std::variant_alternative_t<static_cast<std::size_t>(Wanted), Content>& get() const {
    if (kind() != Wanted) refuse(Wanted);
    return std::get<static_cast<std::size_t>(Wanted)>(content_);
  }
  [[noreturn]] void refuse(Kind wanted) const;

  Content content_;
};

/// A value and its name, which for a tar member is everything after the first dot, in lower case.
struct Field {
  std::string name;
  Value value;
};

/// Named values in the order they were added.
class Fields {
 public:
  Fields() = default;
  Fields(std::initializer_list<Field> fields);

  /// The value of that name. Throws `DataError`, which lists the names that exist, when there is none.
  const Value& operator[](std::string_view name) const;

  /// The value of that name, or null.
  const Value* find(std::string_view name) const;
  Value* find(std::string_view name);
  bool contains(std::string_view name) const { return find(name) != nullptr; }

  /// Adds a field, or replaces its value.
  void set(std::string name, Value value);

  /// Removes a field if it is there.
  void erase(std::string_view name);

  std::vector<std::string> names() const;
  std::size_t size() const { return fields_.size(); }
  bool empty() const { return fields_.empty(); }
  auto begin() const { return fields_.begin(); }
  auto end() const { return fields_.end(); }
  auto begin() { return fields_.begin(); }
  auto end() { return fields_.end(); }

  /// A copy that shares no bytes and no arrays with these fields.
  Fields clone() const;

  /// As `Value::unshare`, for each value.
  void unshare();

  /// Roughly how much memory the values keep alive, in bytes.
  std::size_t memory() const;

 private:
  std::vector<Field> fields_;
};

}  // namespace wds
