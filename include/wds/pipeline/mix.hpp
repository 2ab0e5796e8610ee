#pragma once

#include <initializer_list>
#include <vector>

#include "wds/pipeline/pipeline.hpp"

// Pipelines from several others. Each branch needs its own split, and has its own random numbers.
namespace wds {

/// What happens when a branch is asked for an item and has none left.
enum class WhenExhausted {
  stop,   ///< The whole ends. The other branches' remaining items are not seen in this pass.
  drop,   ///< The others go on without it, so every item is seen once.
  repeat  ///< It starts its next pass. The whole never ends, so add `with_epoch`.
};

namespace detail {

/// How a branch is chosen for each item.
struct Mixing {
  enum class Order { random, in_turn, one_after_another };
  Order order;
  WhenExhausted rule;
  std::vector<double> weights{};
};

Step mix_step(std::vector<PlanPtr> branches, Mixing mixing);

template <class T>
Pipeline<T> mixed(const std::vector<Pipeline<T>>& branches, Mixing mixing) {
  std::vector<PlanPtr> plans;
  plans.reserve(branches.size());
  for (const Pipeline<T>& branch : branches) plans.push_back(branch.plan());
  return Pipeline<T>(extend(nullptr, mix_step(std::move(plans), std::move(mixing))));
}

}  // namespace detail

/// Takes each item from a random branch, in proportion to `weights`, or equally if there are none.
template <class T>
Pipeline<T> mix(const std::vector<Pipeline<T>>& branches, std::vector<double> weights = {},
                WhenExhausted rule = WhenExhausted::stop) {
  if (weights.empty()) weights.assign(branches.size(), 1);
  return detail::mixed(branches, {detail::Mixing::Order::random, rule, std::move(weights)});
}
template <class T>
Pipeline<T> mix(std::initializer_list<Pipeline<T>> branches, std::vector<double> weights = {},
                WhenExhausted rule = WhenExhausted::stop) {
  return mix(std::vector(branches), std::move(weights), rule);
}

/// Takes one item from each branch in turn.
template <class T>
Pipeline<T> round_robin(const std::vector<Pipeline<T>>& branches, WhenExhausted rule = WhenExhausted::stop) {
  return detail::mixed(branches, {detail::Mixing::Order::in_turn, rule});
}
template <class T>
Pipeline<T> round_robin(std::initializer_list<Pipeline<T>> branches,
                        WhenExhausted rule = WhenExhausted::stop) {
  return round_robin(std::vector(branches), rule);
}

/// All of the first branch, then all of the second, and so on.
template <class T>
Pipeline<T> concat(const std::vector<Pipeline<T>>& branches) {
  return detail::mixed(branches, {detail::Mixing::Order::one_after_another, WhenExhausted::drop});
}
template <class T>
Pipeline<T> concat(std::initializer_list<Pipeline<T>> branches) {
  return concat(std::vector(branches));
}

}  // namespace wds
