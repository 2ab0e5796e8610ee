#include "core/json_tree.hpp"

namespace wds {
namespace {

/// Copies a tree into another kind of JSON. `leaf` converts whatever is no array and no object.
template <class To, class From, class Leaf>
To converted_tree(const From& json, const Leaf& leaf) {
  if (!json.is_structured()) return leaf(json);
  To copy = json.is_array() ? To::array() : To::object();
  JsonMembers members;
  for (auto part = json.begin(); part != json.end(); ++part) {
    To own = converted_tree<To>(*part, leaf);
    if (json.is_array()) {
      copy.push_back(std::move(own));
    } else if constexpr (std::is_same_v<To, JsonTree>) {
      members.emplace_back(part.key(), std::move(own));
    } else {
      copy.emplace(part.key(), std::move(own));
    }
  }
  if constexpr (std::is_same_v<To, JsonTree>) {
    if (json.is_object()) return object_of(std::move(members));
  }
  return copy;
}

template <class To>
To without_long_integers(const JsonTree& json) {
  return converted_tree<To>(
      json, [](const JsonTree& leaf) { return is_long_integer(leaf) ? To(digits_of(leaf)) : To(leaf); });
}

}  // namespace

JsonTree object_of(JsonMembers&& members) {
  JsonTree object = JsonTree::object();
  auto& list = object.get_ref<JsonTree::object_t&>();
  list.reserve(members.size());
  for (auto& [name, value] : members) list.emplace_back(std::move(name), std::move(value));
  return object;
}

JsonTree with_digits_as_text(const JsonTree& json) { return without_long_integers<JsonTree>(json); }

nlohmann::json sorted_json(const JsonTree& json) { return without_long_integers<nlohmann::json>(json); }

JsonTree tree_of(const nlohmann::json& json) {
  return converted_tree<JsonTree>(json, [](const nlohmann::json& leaf) { return JsonTree(leaf); });
}

}  // namespace wds
