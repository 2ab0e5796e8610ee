#pragma once

#include "pipeline/runtime/journal.hpp"
#include "wds/pipeline/loader_options.hpp"

namespace wds::detail {

/// The stage that samples with a `__bad__` field are counted under. They are no errors, and spend no budget.
inline constexpr const char* marked_as_bad = "__bad__";

inline bool may_skip(const LoaderOptions& options) {
  return options.on_error == OnError::skip || options.error_handler;
}

/// Rethrows `error` unless it is bad data and the loader may skip that. Stages call it on any thread, and
/// then go on as if the error were skipped.
void rethrow_unless_skippable(const std::exception_ptr& error, const LoaderOptions& options);

/// Has the last word on a loss, on the trainer's thread, just before the first item that depends on it: asks
/// the user's handler, counts and warns. Throws if the handler says so or the budget is spent.
void accept_loss(const LossReport& report, const LoaderOptions& options, SkipCounts& skipped);

}  // namespace wds::detail
