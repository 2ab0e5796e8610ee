#pragma once

#include <concepts>
#include <type_traits>
#include <vector>

#include "wds/pipeline/steps.hpp"

/// Wraps the user's typed functions for the untyped core.
namespace wds::detail {

template <class Function, class Argument>
concept Accepts =
    std::invocable<const Function&, Argument> || std::invocable<const Function&, Argument, Random&>;

template <class Function, class Argument>
decltype(auto) call(const Function& function, Argument&& argument, Random& random) {
  if constexpr (std::invocable<const Function&, Argument>) {
    return function(std::forward<Argument>(argument));
  } else {
    return function(std::forward<Argument>(argument), random);
  }
}

template <class Function, class Argument>
using CallResult =
    std::decay_t<decltype(call(std::declval<Function>(), std::declval<Argument>(), std::declval<Random&>()))>;

template <class Function, class T>
concept TakesItem = Accepts<Function, T> || Accepts<Function, T&>;

template <class Function, class T>
concept JudgesItem = Accepts<Function, const T&> && std::convertible_to < CallResult<Function, const T&>,
bool > ;

/// The item is moved into a function that can take it so.
template <class Function, class T>
using Passed = std::conditional_t<Accepts<Function, T>, T, T&>;

template <class Function, class T>
using MapResult = std::conditional_t<std::is_void_v<CallResult<Function, Passed<Function, T>>>, T,
                                     CallResult<Function, Passed<Function, T>>>;

template <class T, class Function>
Work map_work(Function function) {
  return [function = std::move(function)](Item& item, Random& random) {
    T value = item.take<T>();
    if constexpr (std::is_void_v<CallResult<Function, Passed<Function, T>>>) {
      static_assert(Accepts<Function, T&> && !Accepts<Function, T>,
                    "wds: a map() that returns nothing must take its item as a plain reference (Sample&), or "
                    "its changes are lost");
      call(function, value, random);
      item.put(std::move(value));
    } else {
      item.put<MapResult<Function, T>>(call(function, std::forward<Passed<Function, T>>(value), random));
    }
  };
}

template <class T, class Predicate>
Work select_work(Predicate keep) {
  return [keep = std::move(keep)](Item& item, Random& random) {
    if (!call(keep, std::as_const(item.as<T>()), random)) item.status = Item::Status::dropped;
  };
}

template <class T, class Collate>
Gather gather_with(Collate collate) {
  return [collate = std::move(collate)](const std::vector<Item>& parts, Item& whole) {
    std::vector<T> values;
    values.reserve(parts.size());
    for (const Item& part : parts) values.push_back(part.take<T>());
    whole.put(collate(std::move(values)));
  };
}

template <class T, class Open>
OpenCustom open_custom(Open open) {
  return [open = std::move(open)](std::unique_ptr<Pull> input, const Context& context) {
    using Stage = decltype(open(std::declval<Upstream<T>>(), context));
    const auto stage = std::make_shared<Stage>(open(Upstream<T>(std::move(input)), context));
    Custom custom;
    custom.next = [stage](Item& item) {
      auto value = stage->next();
      if (value) item.put(std::move(*value));
      return value.has_value();
    };
    if constexpr (requires { stage->seek(std::uint64_t{}); }) {
      custom.seek = [stage](std::uint64_t position) { return stage->seek(position); };
    }
    return custom;
  };
}

}  // namespace wds::detail
