#pragma once

#include <memory>
#include <vector>

#include "pipeline/runtime/meter.hpp"
#include "wds/pipeline/rank.hpp"
#include "wds/pipeline/store.hpp"

namespace wds::detail {

/// What all ranks must agree on, as pairs of a name and a value.
using Terms = std::vector<std::pair<std::string, std::string>>;

/// The message for two ranks that differ in the term `name`.
std::string disagreement(const std::string& name, unsigned first_rank, const std::string& first_value,
                         unsigned other_rank, const std::string& other_value);

/// The store of the process group that this process has joined last, for as long as that group lives.
std::weak_ptr<Store>& store_of_job();

/// Checks through a store that all ranks run one epoch on the same terms. Each rank numbers the epochs that
/// its loaders run. The first rank to reach a number leaves its terms there, and the others compare theirs.
class EpochAgreement {
 public:
  /// Publishes this rank's terms, and throws `GroupError` if they differ. An empty value agrees with any.
  EpochAgreement(std::shared_ptr<Store> store, const RankInfo& rank, std::uint64_t epoch, const Terms& terms);

  /// Throws if another rank has found a difference. It asks the store only now and then.
  void poll();

  /// Whether all ranks have begun the epoch by the deadline. Throws once the store's timeout has passed.
  bool wait_until(Clock::time_point deadline);

 private:
  void ask_store();
  [[noreturn]] void fail(const std::string& message);
  std::string first_absent_rank();

  std::shared_ptr<Store> store_;
  RankInfo rank_;
  std::uint64_t epoch_;
  std::string prefix_;
  bool is_settled_ = false;
  bool has_warned_ = false;
  Clock::time_point next_poll_{};
  std::optional<Clock::time_point> waits_since_;
};

}  // namespace wds::detail
