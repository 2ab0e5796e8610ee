#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>

#include "pipeline/program.hpp"
#include "pipeline/run.hpp"
#include "wds/pipeline/rank.hpp"

namespace wds::detail {

/// Where a trainer stands.
struct Position {
  std::uint64_t epoch = 0;
  std::uint64_t items = 0;
  bool finished = false;
};

/// Digests of a job's shards. Each is empty if it is not known for all of them.
struct ShardDigests {
  std::string names;
  std::string counts;
  std::string sizes;
  std::string contents;
};

/// A pipeline compiled for one rank, with its shards resolved.
struct Job {
  Job(const PlanPtr& plan, const LoaderOptions& options);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  ~Job() { run.clear_parked(); }

  Stream open(std::uint64_t epoch, bool probe);
  const ShardDigests& digests();

  RankInfo rank;
  Program program;
  Run run;

 private:
  std::optional<ShardDigests> digests_;
};

/// What a `Loader` does, without its type.
class Engine {
 public:
  Engine(PlanPtr plan, LoaderOptions options) : plan_(std::move(plan)), options_(std::move(options)) {}

  Job& job();

  /// Starts an epoch, and returns the ticket for its other calls.
  std::uint64_t start(std::uint64_t epoch);
  std::optional<Item> next(std::uint64_t ticket);
  void stop(std::uint64_t ticket);

  void resume(const nlohmann::json& states);
  LoaderStats stats();

  const Position& position() const { return position_; }
  std::uint64_t next_epoch() const { return position_.epoch + (position_.finished && !resumed_ ? 1 : 0); }
  bool resumes_in(std::uint64_t epoch) const { return resumed_ && epoch == position_.epoch; }
  std::size_t real_samples() const { return real_samples_; }

 private:
  std::optional<Item> pull();

  PlanPtr plan_;
  LoaderOptions options_;
  std::optional<Job> job_;
  std::optional<Stream> stream_;
  std::exception_ptr failure_;
  std::uint64_t ticket_ = 0;
  Position position_;
  bool resumed_ = false;  // and not yet started
  std::size_t real_samples_ = 0;
  Clock::duration waited_{};
};

nlohmann::json save_state(Job& job, const Position& position);

/// Checks saved states against a job, hands their landmarks to it, and returns where this rank goes on.
Position load_state(Job& job, const nlohmann::json& states);

}  // namespace wds::detail
