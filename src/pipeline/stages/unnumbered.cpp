#include "pipeline/stages/unnumbered.hpp"

#include "pipeline/runtime/resources.hpp"
#include "pipeline/runtime/skip_policy.hpp"

namespace wds::detail {

void report_unnumbered(const Node& node, const Scope& scope, bool warns_of_links, std::uint64_t input,
                       const std::vector<UnnumberedSample>& samples) {
  for (const UnnumberedSample& sample : samples) {
    Failure failure{.stage = marked_as_bad};
    if (sample.is_link && !warns_of_links) {
      failure = {std::make_exception_ptr(DataError(sample.message))};
      rethrow_unless_skippable(failure.error, scope.resources->options);
    } else {
      if (!scope.is_probe()) {
        scope.resources->warn_once(sample.is_link ? "links" : "marked as bad",
                                   "leaving out this sample and any others like it: " + sample.message);
      }
      if (sample.is_link) continue;
    }
    // A loss counts only if it leaves less than the last one at its input. So a replay counts none twice, and
    // the state holds one entry for each input.
    const Loss loss{.kind = Loss::Kind::sample, .readable = never - sample.offset};
    StageLog::of_labels(node, scope).record_loss(input, loss, std::move(failure));
  }
}

}  // namespace wds::detail
