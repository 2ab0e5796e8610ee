#pragma once

#include "core/fork.hpp"
#include "pipeline/distributed/agreement.hpp"
#include "pipeline/loader/running_epoch.hpp"
#include "pipeline/runtime/resources.hpp"
#include "wds/core/error.hpp"
#include "wds/pipeline/loader.hpp"

namespace wds::detail {

/// What a `Loader` does, without its type. It is made ready when it is first needed.
class Engine {
 public:
  Engine(PlanPtr plan, LoaderOptions options) : plan_(std::move(plan)), options_(std::move(options)) {
    if (options_.process.index >= options_.process.count)
      throw UsageError("a process's index must be less than their count");
    progress_.rows_move = !options_.pad_batches;
  }
  ~Engine() { leave_parents_threads(); }

  /// Finds the rank, checks and optimises the pipeline, and lists the shards.
  const Program& program();
  const RankInfo& rank();
  const LoaderOptions& options() const { return options_; }

  /// Replaces `LoaderOptions::store`, for the epochs that start from now on.
  void use_store(std::shared_ptr<Store> store) { options_.store = std::move(store); }

  /// Starts an epoch, and returns the ticket for its other calls.
  std::uint64_t start(std::uint64_t epoch);
  /// Whether `next` has its answer by the deadline.
  bool wait_until(std::uint64_t ticket, Clock::time_point deadline);
  /// After `wait_until` has returned true: the next item, or null at the end or before an error.
  const Item* peek() const { return running_ ? running_->peek() : nullptr; }
  std::optional<Item> next(std::uint64_t ticket);
  /// After `next` has shown the end: whether all ranks have begun this epoch by the deadline.
  bool wait_for_ranks(std::uint64_t ticket, Clock::time_point deadline);
  void stop(std::uint64_t ticket);
  /// Ends the running epoch, and what has been read ahead for the next one. No thread is left.
  void stop_all();

  /// As `LoaderBase::skip`. A running epoch keeps its ticket.
  std::uint64_t skip(std::uint64_t steps, std::optional<std::uint64_t> epoch);
  /// As `Loader::peek`.
  Item item_at(std::uint64_t step, const PeekOptions& options);

  /// The scope in which to look at an epoch without running it.
  Scope probe_scope(std::uint64_t epoch);
  std::optional<std::uint64_t> length(std::uint64_t epoch);
  /// The one rule for which epoch a loop runs that names none.
  std::uint64_t next_epoch();
  /// Whether the current epoch has no items left.
  bool has_given_all();

  nlohmann::json state();
  /// With `accepts_changes` it is `continue_from`, and returns what has changed.
  std::vector<std::string> resume(const nlohmann::json& states, bool accepts_changes = false);
  std::vector<SourceReport> sources();
  /// What all ranks must agree on, whatever the epoch.
  Terms identity();
  LoaderStats stats();

  const EpochProgress& progress() const { return progress_; }
  bool resumes_in(std::uint64_t epoch) const { return resumed_ && epoch == progress_.position.epoch; }
  std::size_t real_samples() const { return real_samples_; }
  double weight() const { return weight_; }

 private:
  template <class Action>
  auto run_step(std::uint64_t ticket, Action action);
  ShardLists described(const ShardLists& lists) const;
  JobIdentity job_identity(const Program& program, const ShardLists& described_lists) const;
  void use_program(Program program);
  void divide_among_processes();
  Program program_at(unsigned world_size);
  /// The shards with at least what `need` asks for, which may take a scan.
  ShardLists shards_with(Need need) const;
  Scope scope_of_run();
  void require_no_later_change(std::uint64_t epoch) const;
  bool was_only_looked_at();
  /// Whether a loop is in the current epoch, or has left it before its end.
  bool is_inside_epoch();
  void begin_progress(std::uint64_t epoch);
  void check_ranks();
  void use_shards(ShardLists lists);
  void leave_parents_threads();
  void require_own_threads();

  PlanPtr plan_;
  LoaderOptions options_;
  std::uint64_t seed_ = options_.seed;  // Processes that resample each have their own.
  unsigned sharing_processes_ = 1;      // How many share this rank's CPUs and memory.
  RankInfo rank_;
  std::optional<Program> program_;
  ShardLists listed_;   // The shards as they were found.
  ShardLists in_use_;   // The same, with the counts that a resumed state asks for.
  ShardLists counted_;  // The same, as counted for a change of size. Empty if there was none.
  std::optional<ShardIdentity> agreed_identity_;
  std::optional<JobIdentity> saved_identity_;

  EpochProgress progress_;
  nlohmann::json changed_states_;  // The states that were loaded last, if the run has been changed.
  bool resumed_ = false;           // It has been given a state, and has started no epoch since.
  struct Start {
    EpochProgress progress;
    bool resumed = false;
  };
  std::optional<Start> before_start_;  // What a look at the first item must not change.
  std::uint64_t given_ = 0;            // Since the start.
  bool has_just_skipped_ = false;      // A running epoch has given nothing since a skip.
  std::optional<EpochAgreement> agreement_;
  std::shared_ptr<Store> store_;  // Null if the ranks do not check this epoch.
  std::uint64_t ticket_ = 0;
  std::exception_ptr failure_;
  std::size_t real_samples_ = 0;
  double weight_ = 1;
  Clock::duration waited_{};

  unsigned forks_ = fork_count();
  bool is_forked_ = false;
  bool forked_while_running_ = false;
  std::unique_ptr<Resources> resources_;
  std::unique_ptr<RunningEpoch> running_;
};

}  // namespace wds::detail
