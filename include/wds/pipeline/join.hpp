#pragma once

#include <cstdint>
#include <exception>
#include <map>
#include <optional>
#include <span>

#include "wds/pipeline/loader.hpp"

namespace wds {

/// The ranks of a job. `TorchGroup` is one; an adapter for MPI would be a call to `MPI_Allreduce`.
class Group {
 public:
  virtual ~Group() = default;
  virtual unsigned rank() const = 0;
  virtual unsigned size() const = 0;
  /// Replaces each value with its sum over all ranks. Throws `GroupError` if a rank does not answer.
  virtual void sum(std::span<std::int64_t> values) = 0;
};

/// Checks that all ranks have the same seed, epoch, position, shards and pipeline, and that the
/// loaders' ranks cover the world size equally. All ranks must call it. If they differ, all get a
/// `GroupError` that names the difference. Several processes may load as one rank, as
/// `LoaderOptions::replicas` says.
void check_agreement(const LoaderBase& loader, std::uint64_t epoch, Group& group);

/// Every rank's loader state, on every rank, as an array for `resume`. All ranks must call it. Processes that
/// load as one rank give one state.
nlohmann::json gather_states(const LoaderBase& loader, Group& group);

/// Sums of named numbers, such as the loss and the right answers.
using Metrics = std::map<std::string, double>;

/// Each metric's sum over all ranks. All ranks must call it: after the loop, or in every step of a `Join`.
/// A rank that had no batch may lack some names, or all.
Metrics sum_metrics(const Metrics& own, Group& group);

/// When an epoch under `Join` ends.
enum class JoinUntil {
  last,  ///< When every rank has run out, so that each sample is seen.
  first  ///< When any rank has.
};

/// One step that all ranks take together.
template <class T>
struct JoinStep {
  std::optional<T> batch;         ///< Nothing on a rank that has run out.
  std::size_t samples = 0;        ///< The real samples on this rank.
  std::size_t total_samples = 0;  ///< The real samples on all ranks.

  /// This rank's share of the step: the factor that turns its mean loss into its part of the global mean.
  double weight() const {
    return samples == 0 ? 0 : static_cast<double>(samples) / static_cast<double>(total_samples);
  }
};

namespace detail {

/// As `gather_states`, for a state that was taken earlier.
nlohmann::json gather_given_states(nlohmann::json own, Group& group);

/// Tells the other ranks what this one holds, or that it failed. Returns their total, or nothing to stop.
std::optional<std::size_t> agree_on_step(Group& group, JoinUntil until, std::optional<std::size_t> samples,
                                         const std::exception_ptr& failure);

}  // namespace detail

/// One epoch, in step with the other ranks, as an input range of `JoinStep`. A rank that runs out goes on
/// stepping with no batch, so that no collective is left waiting. It starts with `check_agreement`.
template <class T>
class Join {
 public:
  Join(Loader<T>& loader, std::uint64_t epoch, Group& group, JoinUntil until = JoinUntil::last)
      : loader_(loader), group_(group), until_(until), number_(epoch) {
    check_agreement(loader, epoch, group);
  }

  /// The next step, or nothing at the end. If any rank's loader fails, it throws on all of them.
  std::optional<JoinStep<T>> next() {
    std::optional<std::size_t> samples;
    std::exception_ptr failure;
    try {
      if (!epoch_) epoch_.emplace(loader_.epoch(number_));
      samples = epoch_->next_real_samples();
    } catch (...) {
      failure = std::current_exception();
    }
    const auto total = detail::agree_on_step(group_, until_, samples, failure);
    if (!total || !epoch_) return std::nullopt;
    // The batch is taken only now, so that a state never counts one of a step that did not happen.
    return JoinStep<T>{epoch_->next(), samples.value_or(0), *total};
  }

  auto begin() { return detail::InputIterator<JoinStep<T>, Join>(*this); }
  std::default_sentinel_t end() const { return {}; }

 private:
  Loader<T>& loader_;
  Group& group_;
  JoinUntil until_;
  std::uint64_t number_;
  std::optional<Epoch<T>> epoch_;
};

}  // namespace wds
