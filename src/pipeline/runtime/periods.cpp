#include "pipeline/runtime/periods.hpp"

#include "wds/core/error.hpp"

namespace wds::detail {

Periods::Periods(const Node& node, const Scope& scope) {
  for (std::size_t number = 0; scope.changes && number < scope.changes->list.size(); ++number) {
    const auto& stages = scope.changes->list[number].stages;
    const auto change = stages.find(node.name());
    if (change == stages.end()) continue;
    // A period with no outputs stays in the list, since a mixture numbers its sources by all of them.
    std::uint64_t end = all_.empty() ? 0 : all_.back().end;
    if (const auto found = change->second.points.find(scope.stream); found != change->second.points.end()) {
      const Point& point = found->second;
      const auto order = std::tie(scope.epoch, scope.part) <=> std::tie(point.pass, point.part);
      if (std::is_lteq(order))
        end = std::max(end, std::is_lt(order) ? never : std::min(point.position, never));
    }
    all_.push_back({end, &change->second.before, number});
  }
  all_.push_back({never, &node.identity});
}

const Period& Periods::at(std::uint64_t output) const {
  return *std::partition_point(all_.begin(), all_.end() - 1,
                               [&](const Period& period) { return period.end <= output; });
}

std::uint64_t Period::number(const char* name, std::uint64_t least) const {
  const auto found = settings->find(name);
  if (found == settings->end() || !found->is_number_integer() || *found < least) fail_on_damaged_changes();
  return *found;
}

void fail_on_damaged_changes() {
  throw DataError("the list of changes in the loader state is damaged; use the file as it was saved");
}

}  // namespace wds::detail
