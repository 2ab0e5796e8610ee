#include "pipeline/loader/source_reports.hpp"

#include <algorithm>

#include "pipeline/runtime/mix_schedule.hpp"

namespace wds::detail {
namespace {

/// Whether the items of `node` are the samples of one source, one for one.
bool gives_each_sample(const Node& node) {
  if (node.spec.role == Role::read) return true;
  const bool keeps = node.spec.preserves.count == Preserves::Count::same || node.spec.role == Role::merge ||
                     node.spec.role == Role::repeat;
  return keeps && node.inputs.size() == 1 && gives_each_sample(*node.inputs[0]);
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
  while (repeat->spec.role != Role::repeat && repeat->inputs.size() == 1) repeat = repeat->inputs[0];
  const auto later = logs.by_id.lower_bound({&repeat->counts, stream + 1});
  const auto newest = later == logs.by_id.begin() ? logs.by_id.end() : std::prev(later);
  if (repeat->spec.role != Role::repeat || newest == logs.by_id.end() ||
      newest->first.stage != &repeat->counts || newest->first.stream != stream)
    return share > 0 ? static_cast<double>(taken) / share : 0;
  const CheckpointLog& log = newest->second;
  const Boundary end = log.boundary_before(never);
  if (share == 0 && end.input > 0) share = static_cast<double>(log.count_of(end.input - 1).value_or(0));
  const bool counts_alike = repeat == &branch || gives_each_sample(branch);
  const auto under_way = static_cast<double>(taken - std::min(taken, end.output));
  return static_cast<double>(end.input) + (counts_alike && share > 0 ? std::min(1.0, under_way / share) : 0);
}

}  // namespace

std::vector<SourceReport> report_sources(const Program& program, const Scope& scope) {
  std::vector<SourceReport> reports;
  for (const Node& mix : program.nodes) {
    if (mix.spec.role != Role::mix) continue;
    const std::size_t first = reports.size();
    for (const std::string& name : mix.spec.mixing.names) reports.push_back({mix.spec.path + name});
    std::vector<std::uint64_t> samples;
    for (const Node* branch : mix.inputs) samples.push_back(samples_of_branch(*branch));

    const auto streams = scope.saved->newest_of(mix.progress);
    const Partition& partition = program.facts().partition;
    const std::size_t all_streams = !mix.facts.partition.by_rank() ? 1
                                    : partition.streams > 0 && !mix.facts.partition.merged()
                                        ? partition.streams
                                        : streams.size() * scope.world_size;
    for (const auto& [stream, newest] : streams) {
      Scope own = scope;
      std::tie(own.stream, own.epoch, own.part) = std::tie(stream, newest.first.pass, newest.first.part);
      const MixSchedule schedule(mix, own);
      MixCheckpoint latest = schedule.latest(own);
      for (std::size_t i = 0; i < mix.inputs.size(); ++i) {
        const std::size_t slot = schedule.current_branches()[i].slot;
        const double share = static_cast<double>(samples[i]) / static_cast<double>(all_streams);
        SourceReport& report = reports[first + i];
        report.items += latest.taken(slot);
        report.amount += mix.spec.mixing.amount_of ? latest.amount(slot) : latest.taken(slot);
        report.passes += passes_of(*mix.inputs[i], *scope.saved, stream, latest.taken(slot), share) /
                         static_cast<double>(streams.size());
      }
    }
  }
  return reports;
}

}  // namespace wds::detail
