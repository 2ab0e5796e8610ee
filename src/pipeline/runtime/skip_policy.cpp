#include "pipeline/runtime/skip_policy.hpp"

#include "core/text.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"

namespace wds::detail {
namespace {

/// Whether the user has listed the exception, or one that is nested in it.
bool is_listed(const std::exception& error, const LoaderOptions& options) {
  try {
    std::rethrow_if_nested(error);
  } catch (const std::exception& inner) {
    return is_listed(inner, options);
  }
  return options.skip_exceptions && options.skip_exceptions(error);
}

}  // namespace

void rethrow_unless_skippable(const std::exception_ptr& error, const LoaderOptions& options) {
  try {
    std::rethrow_exception(error);
  } catch (const FunctionError& caught) {
    if (!may_skip(options) || !is_listed(caught, options)) throw;
  } catch (const ResourceError&) {
    throw;
  } catch (const DataError&) {
    if (!may_skip(options)) throw;
  } catch (const IoError&) {
    if (!may_skip(options)) throw;
  }
}

void accept_loss(const LossReport& report, const LoaderOptions& options, SkipCounts& skipped) {
  if (report.loss.kind == Loss::Kind::gap || report.failure.samples == 0) return;
  if (report.loss.kind == Loss::Kind::sample_in_shard) {
    ++skipped.samples_in_shards;
    return;
  }
  if (report.failure.stage == marked_as_bad) {
    ++skipped.samples;
    ++skipped.by_stage[marked_as_bad];
    return;
  }
  const std::exception_ptr error =
      report.failure.error
          ? report.failure.error
          : std::make_exception_ptr(DataError("it was skipped before the loader's state was saved"));
  Fault fault{report.failure.stage, report.loss.kind == Loss::Kind::shard, ""};
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& caught) {
    fault.message = caught.what();
  }
  if (options.error_handler && options.error_handler(fault) == OnError::fail) std::rethrow_exception(error);

  std::uint64_t& count = fault.loses_shard ? skipped.shards : skipped.samples;
  const bool has_marked = !fault.loses_shard && skipped.by_stage.contains(marked_as_bad);
  const std::uint64_t spent = count - (has_marked ? skipped.by_stage.at(marked_as_bad) : 0);
  const std::uint64_t budget = fault.loses_shard ? options.skip_budget.shards : options.skip_budget.samples;
  const std::uint64_t lost = fault.loses_shard ? 1 : report.failure.samples;
  if (spent + lost > budget) {
    throw DataError(cat(
        "the budget of ", budget, " skipped ", fault.loses_shard ? "shards" : "samples",
        " in one epoch is spent; mend the data or raise the skip budget. The next error: ", fault.message));
  }
  count += lost;
  skipped.by_stage[fault.stage] += lost;
  const std::string what = fault.loses_shard ? "the rest of a shard"
                           : lost == 1       ? "a sample"
                                             : cat("a batch of ", lost, " samples");
  if (!options.error_handler) warn(cat("skipping ", what, ": ", fault.message));
}

}  // namespace wds::detail
