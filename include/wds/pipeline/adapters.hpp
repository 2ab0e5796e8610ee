#pragma once

#include <concepts>
#include <type_traits>
#include <vector>

#include "wds/pipeline/steps.hpp"
#include "wds/pipeline/tuples.hpp"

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

template <class Result>
concept Verdict = std::convertible_to<Result, bool>;

template <class Function, class T>
concept JudgesItem = Accepts<Function, const T&> && Verdict<CallResult<Function, const T&>>;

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

/// A result that declares `is_on_device` is held only `prefetch` times, and a function that has
/// `bind_device()` is told when an epoch starts.
template <class T, class Function>
Step map_step_of(Function function) {
  using Result = MapResult<Function, T>;
  if constexpr (requires { Result::is_on_device; }) {
    std::function<void()> bind;
    if constexpr (requires { function.bind_device(); }) bind = [function] { function.bind_device(); };
    return device_map_step(map_work<T>(std::move(function)), std::move(bind));
  } else {
    return map_step("map", unit_of<Result>, map_work<T>(std::move(function)));
  }
}

template <class T, class Predicate>
Work select_work(Predicate keep) {
  return [keep = std::move(keep)](Item& item, Random& random) {
    if (!call(keep, std::as_const(item.as<T>()), random)) item.status = Item::Status::rejected;
  };
}

/// The work of a `flat_map`, whose samples keep the identity of the one that they came from.
template <class T, class Function>
auto parts_function(Function function) {
  return [function = std::move(function)](T item, Random& random) {
    Sample label;
    if constexpr (std::is_same_v<T, Sample>)
      label = {.key = item.key, .url = item.url, .offset = item.offset};
    auto parts = call(function, std::forward<Passed<Function, T>>(item), random);
    if constexpr (std::is_same_v<decltype(parts), std::vector<Sample>>) {
      for (Sample& part : parts) {
        if (part.key.empty()) part.key = label.key;
        if (part.url.empty()) std::tie(part.url, part.offset) = std::tie(label.url, label.offset);
      }
    }
    return parts;
  };
}

template <class T>
std::vector<T> take_all(const std::vector<Item>& items) {
  std::vector<T> values;
  values.reserve(items.size());
  for (const Item& item : items) {
    // A value that nothing shares goes straight into its place, which saves a move.
    item.value.use_count() > 1 ? values.push_back(item.take<T>()) : values.push_back(std::move(item.as<T>()));
  }
  return values;
}

template <class T, class Collate>
Gather gather_with(Collate collate) {
  return [collate = std::move(collate)](const std::vector<Item>& parts, Item& whole, const Allocator&) {
    whole.put(collate(take_all<T>(parts)));
  };
}

template <class Part>
std::vector<Item> scatter_vector(const Item& whole) {
  std::vector<Item> items;
  for (auto&& part : whole.as<std::vector<Part>>()) items.emplace_back().put<Part>(std::move(part));
  return items;
}

/// Gives an item its own copy of its value.
template <class T>
void unshare(Item& item) {
  T copy = item.as<T>();
  if constexpr (unit_of<T> == Unit::sample || unit_of<T> == Unit::batch) copy.fields = copy.fields.clone();
  item.put(std::move(copy));
}

template <class T, class Open>
OpenCustom open_custom(Open open) {
  return [open = std::move(open)](std::unique_ptr<Pull> input, const Context& context) {
    using Own = decltype(open(std::declval<Upstream<T>>(), context));
    const auto stage = std::make_shared<Own>(open(Upstream<T>(std::move(input)), context));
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
