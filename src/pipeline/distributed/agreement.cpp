#include "pipeline/distributed/agreement.hpp"

#include <nlohmann/json.hpp>
#include <thread>

#include "core/text.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"

namespace wds::detail {
namespace {

/// One counter holds the ranks that agree, and above this the ranks that have failed.
constexpr std::int64_t one_failure = std::int64_t{1} << 32U;

constexpr const char* advice_on_lone_rank =
    "loop over the same loaders equally often and in the same order on all ranks, or give a loader that one "
    "rank runs alone the rank 0 and the world size 1";

}  // namespace

std::string disagreement(const std::string& name, unsigned first_rank, const std::string& first_value,
                         unsigned other_rank, const std::string& other_value) {
  return cat("the ranks disagree on the ", name, ": rank ", first_rank, " has ", first_value, " and rank ",
             other_rank, " has ", other_value, "; make it the same on all of them",
             name == "seed"
                 ? " (the loader derives each rank's randomness from one seed, so do not add the rank)"
                 : "");
}

std::weak_ptr<Store>& store_of_job() {
  static std::weak_ptr<Store> store;
  return store;
}

EpochAgreement::EpochAgreement(std::shared_ptr<Store> store, const RankInfo& rank, std::uint64_t epoch,
                               const Terms& terms)
    : store_(std::move(store)), rank_(rank), epoch_(epoch) {
  // torchrun's store outlives the processes that it restarts.
  prefix_ = cat("wds/", environment("TORCHELASTIC_RESTART_COUNT").value_or("0"), "/");
  try {
    if (!store_->is_for_one_epoch())
      prefix_ += cat(store_->add(cat(prefix_, "epochs of ", rank_.rank), 1), "/");
    nlohmann::json own{{"rank", rank_.rank}};
    for (const auto& [name, value] : terms) own[name] = printable(value);
    const auto first = nlohmann::json::parse(store_->set_if_absent(prefix_ + "terms", own.dump()));
    for (const auto& [name, value] : terms) {
      const std::string theirs = first.value(name, "");
      if (theirs.empty() || value.empty() || theirs == printable(value)) continue;
      const bool is_other_loader = name == "shards" || name == "pipeline";
      fail(cat(disagreement(name, first.at("rank"), theirs, rank_.rank, printable(value)),
               is_other_loader ? cat(". If these are two loaders, ", advice_on_lone_rank) : ""));
    }
    store_->add(cat(prefix_, "rank ", rank_.rank), 1);
    is_settled_ = store_->add(prefix_ + "begun", 1) == rank_.world_size;
  } catch (const GroupError& error) {
    if (is_settled_) throw;
    is_settled_ = true;
    warn(cat("cannot check that all ranks run epoch ", epoch_, " alike: ", error.what()));
  }
}

void EpochAgreement::fail(const std::string& message) {
  is_settled_ = true;
  store_->set_if_absent(prefix_ + "failure", message);
  store_->add(prefix_ + "begun", one_failure);
  throw GroupError(message);
}

void EpochAgreement::ask_store() {
  std::int64_t begun = 0;
  try {
    begun = store_->add(prefix_ + "begun", 0);
  } catch (const GroupError& error) {  // The rank that serves the store may have finished its work.
    is_settled_ = true;
    warn(cat("cannot check that all ranks run epoch ", epoch_, " alike: ", error.what()));
    return;
  }
  is_settled_ = begun >= rank_.world_size;
  if (begun >= one_failure)
    throw GroupError(store_->set_if_absent(prefix_ + "failure", "another rank failed"));
}

void EpochAgreement::poll() {
  constexpr auto interval = std::chrono::milliseconds(200);
  if (is_settled_ || Clock::now() < next_poll_) return;
  ask_store();
  next_poll_ = Clock::now() + interval;
}

std::string EpochAgreement::first_absent_rank() {
  for (unsigned rank = 0; rank < rank_.world_size; ++rank) {
    if (store_->add(cat(prefix_, "rank ", rank), 0) == 0) return cat("rank ", rank);
  }
  return "another rank";
}

bool EpochAgreement::wait_until(Clock::time_point deadline) {
  constexpr auto patience = std::chrono::seconds(30);
  constexpr auto interval = std::chrono::milliseconds(20);
  if (!waits_since_) waits_since_ = Clock::now();
  const Clock::time_point start = *waits_since_;
  while (true) {
    if (!is_settled_) ask_store();
    if (is_settled_) return true;
    const Clock::duration waited = Clock::now() - start;
    const auto problem = [&] {
      return cat("rank ", rank_.rank, " has ended epoch ", epoch_, ", which ", first_absent_rank(),
                 " has not begun, so it has read only its share of the data; ", advice_on_lone_rank);
    };
    if (waited > store_->timeout()) fail(problem());
    if (waited > patience && !std::exchange(has_warned_, true))
      warn("waiting for the other ranks: " + problem());
    if (Clock::now() >= deadline) return false;
    std::this_thread::sleep_for(interval);
  }
}

}  // namespace wds::detail
