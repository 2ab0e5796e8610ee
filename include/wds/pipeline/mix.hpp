#pragma once

#include <initializer_list>
#include <vector>

#include "wds/pipeline/pipeline.hpp"
#include "wds/pipeline/schedule.hpp"

// Pipelines from several others. Each branch needs its own split, and has its own random numbers.
namespace wds {

/// What happens when a branch is asked for an item and has none left. A mixture that can end must be given
/// one of these, unless `with_epoch` follows it. Then it stops, and all its branches start their next pass.
enum class WhenExhausted {
  stop,   ///< The whole ends. The other branches' remaining items are not seen in this pass.
  drop,   ///< The others go on without it, so every item is seen once.
  repeat  ///< It starts its next pass. The whole never ends, so add `with_epoch`.
};

namespace detail {

/// How a branch is chosen for each item.
struct Mixing {
  enum class Order { random, in_turn, one_after_another, by_amount };

  Mixing(Order way, std::optional<WhenExhausted> given_rule, Schedule given_weights = {})
      : order(way),
        rule(given_rule.value_or(WhenExhausted::stop)),
        has_rule(given_rule.has_value()),
        weights(std::move(given_weights)) {}

  Order order;
  WhenExhausted rule;
  bool has_rule;  ///< Whether the user chose it.
  Schedule weights;
  std::function<std::uint64_t(const Item&)> amount_of;
};

/// The length of a sample's array or list, or the bytes of its text.
std::uint64_t amount_in(const Sample& sample, const std::string& field);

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
Pipeline<T> mix(const std::vector<Pipeline<T>>& branches, Schedule weights = {},
                std::optional<WhenExhausted> rule = {}) {
  return detail::mixed(branches, detail::Mixing(detail::Mixing::Order::random, rule, std::move(weights)));
}
template <class T>
Pipeline<T> mix(std::initializer_list<Pipeline<T>> branches, Schedule weights = {},
                std::optional<WhenExhausted> rule = {}) {
  return mix(std::vector(branches), std::move(weights), rule);
}

/// As `mix`, but the weights share out an amount, such as tokens, rather than items: the next item comes from
/// the branch that is furthest behind its share. `amount` is a function that gives an item's size, or the
/// name of a field, whose length is then taken.
template <class T, class Amount>
Pipeline<T> mix_by_amount(const std::vector<Pipeline<T>>& branches, Schedule weights, const Amount& amount,
                          std::optional<WhenExhausted> rule = {}) {
  detail::Mixing mixing(detail::Mixing::Order::by_amount, rule, std::move(weights));
  if constexpr (std::is_convertible_v<Amount, std::string>) {
    static_assert(std::is_same_v<T, Sample>, "wds: only samples are measured by a field; give a function");
    mixing.amount_of = [field = std::string(amount)](const detail::Item& item) {
      return detail::amount_in(item.as<Sample>(), field);
    };
  } else {
    mixing.amount_of = [size_of = std::function<std::uint64_t(const T&)>(amount)](const detail::Item& item) {
      return size_of(item.as<T>());
    };
  }
  return detail::mixed(branches, std::move(mixing));
}
template <class T, class Amount>
Pipeline<T> mix_by_amount(std::initializer_list<Pipeline<T>> branches, Schedule weights, const Amount& amount,
                          std::optional<WhenExhausted> rule = {}) {
  return mix_by_amount(std::vector(branches), std::move(weights), amount, rule);
}

/// Takes one item from each branch in turn.
template <class T>
Pipeline<T> round_robin(const std::vector<Pipeline<T>>& branches, std::optional<WhenExhausted> rule = {}) {
  return detail::mixed(branches, {detail::Mixing::Order::in_turn, rule});
}
template <class T>
Pipeline<T> round_robin(std::initializer_list<Pipeline<T>> branches, std::optional<WhenExhausted> rule = {}) {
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
