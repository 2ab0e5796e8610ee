#include <algorithm>

#include "pipeline/stages/mix_history.hpp"
#include "pipeline/stages/mixture.hpp"

namespace wds::detail {
namespace {

/// Whether the items of `node` are the samples of one source, one for one.
bool gives_each_sample(const Node& node) {
  return node.facts.origin != Origin::unknown && !node.facts.folds && !node.facts.sources.at(0)->folds;
}

/// How many samples the shards of a branch have, or zero if that is unknown or is not what it gives.
std::uint64_t samples_of_branch(const Node& branch) {
  if (!gives_each_sample(branch)) return 0;
  std::uint64_t total = 0;
  for (const auto& source : branch.facts.sources) {
    for (const Shard& shard : *source->list) {
      if (!shard.count) return 0;
      total += shard.end.value_or(*shard.count) - shard.begin;
    }
  }
  return total;
}

/// The passes of one stream that has taken `taken` items. `share` is its part of a pass, or zero if unknown.
double passes_of(const Node& branch, const Logs& logs, unsigned stream, std::uint64_t taken, double share) {
  const Node* repeat = &branch;
  while (!repeat->is_repeat() && repeat->inputs.size() == 1) repeat = repeat->inputs[0];
  const auto later = logs.by_id.lower_bound({&repeat->counts, stream + 1});
  const auto newest = later == logs.by_id.begin() ? logs.by_id.end() : std::prev(later);
  if (!repeat->is_repeat() || newest == logs.by_id.end() || newest->first.stage != &repeat->counts ||
      newest->first.stream != stream)
    return share > 0 ? static_cast<double>(taken) / share : 0;
  const CheckpointLog& log = newest->second;
  const Boundary end = log.boundary_before(never);
  if (share == 0 && end.input > 0) share = static_cast<double>(log.count_of(end.input - 1).value_or(0));
  const bool counts_alike = repeat == &branch || gives_each_sample(branch);
  const auto under_way = static_cast<double>(taken - std::min(taken, end.output));
  return static_cast<double>(end.input) + (counts_alike && share > 0 ? std::min(1.0, under_way / share) : 0);
}

}  // namespace

void report_branches(const Node& mix, const Mixing& mixing, const Scope& scope,
                     std::vector<SourceReport>& reports) {
  const auto streams = scope.saved->newest_of(mix.progress);
  const std::size_t copies = !mix.facts.partition.by_rank() ? 1 : mix.demand.all_streams;
  for (std::size_t i = 0; i < mix.inputs.size(); ++i) {
    SourceReport report{mix.path + mix.identity["sources"][i].get<std::string>()};
    const double share = static_cast<double>(samples_of_branch(*mix.inputs[i])) / static_cast<double>(copies);
    for (const auto& [stream, newest] : streams) {
      Scope own = scope;
      std::tie(own.stream, own.epoch, own.part) = std::tie(stream, newest.first.pass, newest.first.part);
      const MixHistory history(mix, own, mixing.order);
      MixCheckpoint latest = history.latest(own);
      const std::size_t slot = history.current_branches()[i].slot;
      report.items += latest.taken(slot);
      report.amount += mixing.amount_of ? latest.amount(slot) : latest.taken(slot);
      report.passes += passes_of(*mix.inputs[i], *scope.saved, stream, latest.taken(slot), share) /
                       static_cast<double>(streams.size());
    }
    reports.push_back(std::move(report));
  }
}

}  // namespace wds::detail
