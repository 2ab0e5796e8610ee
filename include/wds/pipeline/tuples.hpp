#pragma once

#include <array>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "wds/core/sample.hpp"

/// What `to_tuple` is made of.
namespace wds::detail {

/// The first of the fields in "jpg;png" that is there, or what `__key__`, `__url__` or `__mask__` stands for.
Value pick(const Sample& sample, const std::string& names);
Value pick(const Batch& batch, const std::string& names);

[[noreturn]] void refuse_narrowing(std::int64_t number);

template <class T>
inline constexpr bool is_vector = false;
template <class T>
inline constexpr bool is_vector<std::vector<T>> = true;

template <class T>
T value_as(const Value& value) {
  if constexpr (std::is_same_v<T, Value>) {
    return value;
  } else if constexpr (std::is_same_v<T, Bytes>) {
    return value.bytes();
  } else if constexpr (std::is_same_v<T, std::string>) {
    return value.text();
  } else if constexpr (std::is_same_v<T, Array>) {
    return value.array();
  } else if constexpr (std::is_same_v<T, nlohmann::json>) {
    return value.json();
  } else if constexpr (std::is_same_v<T, Fields>) {
    return value.named();
  } else if constexpr (std::is_integral_v<T>) {
    const auto number = static_cast<T>(value.integer());
    if (static_cast<std::int64_t>(number) != value.integer() ||
        (std::is_unsigned_v<T> && value.integer() < 0))
      refuse_narrowing(value.integer());
    return number;
  } else if constexpr (std::is_floating_point_v<T>) {
    return value.kind() == Value::Kind::integer ? static_cast<T>(value.integer())
                                                : static_cast<T>(value.real());
  } else if constexpr (is_vector<T>) {
    T elements;
    for (const Value& element : value.list()) elements.push_back(value_as<typename T::value_type>(element));
    return elements;
  } else {
    static_assert(
        is_vector<T>,
        "wds: to_tuple() gives Value, Bytes, Array, Fields, std::string, nlohmann::json, numbers, or "
        "vectors of these; convert to other types in a map");
  }
}

template <class... Types, class Record, std::size_t... Index>
std::tuple<Types...> tuple_of(const Record& record, const std::array<std::string, sizeof...(Types)>& names,
                              std::index_sequence<Index...> /*places*/) {
  return {value_as<Types>(pick(record, names[Index]))...};
}

}  // namespace wds::detail
