#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

namespace wds {

/// The weights of a mixture's branches: fixed ones, as in `{0.9, 0.1}`, or ones that change on the way, as in
/// `Schedule{{0, {0.9, 0.1}}, {1'000'000, {0.5, 0.5}}}`. Those need branches with no end.
struct Schedule {
  struct Phase {
    /// The weights hold once the whole job has mixed so many items, or such an amount in `mix_by_amount`.
    std::uint64_t from;
    std::vector<double> weights;
  };

  /// All branches have the same weight.
  Schedule() = default;
  Schedule(std::vector<double> weights) {
    if (!weights.empty()) phases.push_back({0, std::move(weights)});
  }
  Schedule(std::initializer_list<double> weights) : Schedule(std::vector(weights)) {}
  Schedule(std::initializer_list<Phase> all) : phases(all) {}

  std::vector<Phase> phases;  ///< In ascending order, from 0.
};

}  // namespace wds
