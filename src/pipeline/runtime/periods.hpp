#pragma once

#include "pipeline/runtime/stage_log.hpp"

namespace wds::detail {

/// Neighbouring outputs of a stage that have the same settings.
struct Period {
  std::uint64_t end = never;  ///< The first output that is no part of it.
  const Identity* settings = nullptr;
  std::size_t ended_by = SIZE_MAX;  ///< The number of the change that ended it.

  /// A setting that is a whole number. Throws if a damaged state has none, or one below `least`.
  std::uint64_t number(const char* name, std::uint64_t least = 1) const;
};

/// A stage's settings from its first output to its last, in one stream and pass. Unless the run has been
/// changed, there is one period.
class Periods {
 public:
  Periods(const Node& node, const Scope& scope);

  const Period& at(std::uint64_t output) const;
  const std::vector<Period>& all() const { return all_; }

 private:
  std::vector<Period> all_;
};

/// Records how far a stage has come, so that a change can leave those outputs as they were.
class ProgressLog {
 public:
  ProgressLog(const Node& node, const Scope& scope) : log_(StageLog::of_progress(node, scope)) {}

  void gave(std::uint64_t output) { log_.record(output, 1); }
  void ended(std::uint64_t outputs) { log_.record(outputs, 0); }

  /// Returns `reached`.
  std::uint64_t sought(std::uint64_t target, std::uint64_t reached) {
    log_.record(reached, 0, reached < target ? 1 : 0);
    return reached;
  }

 private:
  StageLog log_;
};

[[noreturn]] void fail_on_damaged_changes();

}  // namespace wds::detail
