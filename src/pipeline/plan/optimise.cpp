#include <algorithm>
#include <map>

#include "core/text.hpp"
#include "pipeline/plan/program.hpp"

namespace wds::detail {
namespace {

using Rereads = Preserves::Rereads;

/// Goes forwards through the checked stages, and makes their nodes.
class NodeBuilder {
 public:
  explicit NodeBuilder(Program& program) : program_(program) {}

  Node* build(std::vector<CheckedStage>& chain) {
    Node* last = nullptr;
    for (CheckedStage& stage : chain) {
      if (stage.spec.map) {
        last = add_map(last, stage);
      } else if (stage.spec.open) {
        std::vector<Node*> inputs;
        if (last != nullptr) inputs.push_back(add_filter_if_due(last));
        for (std::vector<CheckedStage>& branch : stage.branches) inputs.push_back(build(branch));
        last = add(stage.spec, stage.facts, std::move(inputs));
      } else {
        continue;
      }
      can_fail_ = can_fail_ || stage.spec.can_fail;
      can_reject_ = can_reject_ || stage.spec.can_reject;
    }
    last = add_filter_if_due(last);
    last->facts = chain.back().facts;
    return last;
  }

  Node* add(StageSpec spec, const Facts& facts, std::vector<Node*> inputs) {
    Node& node = program_.nodes.emplace_back();
    node.salt = hash_of(spec.kind, ordinals_[spec.kind]++);
    const std::string& log_kind = spec.log_kind.empty() ? spec.kind : spec.log_kind;
    const std::uint64_t number = ++ordinals_["log " + log_kind];
    node.counts.name = number == 1 ? log_kind : cat(log_kind, "#", number);
    node.labels.name = node.counts.name + " labels";
    node.spec = std::move(spec);
    node.facts = facts;
    node.inputs = std::move(inputs);
    return &node;
  }

 private:
  Node* add_map(Node* last, CheckedStage& stage) {
    const Map& map = stage.spec.map.value();
    const Unit input = last->facts.unit;
    if (last->maps.empty()) last = add_filter_if_due(last);
    if (last->maps.empty() || last->maps.back().spec.map.value().waits != map.waits)
      last = add(maps_spec(), stage.facts, {last});
    last->facts = stage.facts;
    last->spec.prefetches = last->spec.prefetches || (!map.light && input != Unit::shard);
    last->maps.push_back(
        {stage.spec, input, hash_of(stage.spec.kind, ordinals_["map " + stage.spec.kind]++)});
    return last;
  }

  /// One filter deals with all that a reader or a run of maps has marked.
  Node* add_filter_if_due(Node* last) {
    if (!std::exchange(can_fail_, false) && !can_reject_) return last;
    StageSpec filter = filter_spec(can_reject_);
    if (last->facts.pads_gaps && !can_reject_) filter.log_kind = "gaps";
    can_reject_ = false;
    return add(std::move(filter), last->facts, {last});
  }

  Program& program_;
  std::map<std::string, std::uint64_t> ordinals_;
  bool can_fail_ = false;
  bool can_reject_ = false;
};

/// What the later stages need of a node.
struct Demand {
  std::vector<std::string> wanted_fields{};
  std::size_t batch_size = 0;
  Rereads rereads = Rereads::nothing;
  bool rereads_old_passes = false;
  bool read_to_end = true;
  unsigned workers = 1;
};

Demand demand_on_inputs(const Node& node, Demand demand) {
  const StageSpec& spec = node.spec;
  const Preserves& preserves = spec.preserves;
  const bool one_for_one = preserves.count == Preserves::Count::same;
  if (!preserves.values) demand.wanted_fields.clear();
  if (!node.maps.empty()) demand.wanted_fields = node.maps.front().spec.map.value().wanted_fields;
  if (!(preserves.values && preserves.order && one_for_one)) demand.batch_size = 0;
  if (spec.role == Role::batch) demand.batch_size = spec.number.value_or(0);
  // The last item of a stage that is not one for one may have been made from many.
  if (demand.rereads == Rereads::last_item && !one_for_one) demand.rereads = Rereads::many;
  if (spec.role == Role::repeat && demand.rereads == Rereads::many) demand.rereads_old_passes = true;
  demand.rereads = std::min(demand.rereads, preserves.rereads);
  demand.read_to_end = demand.read_to_end && preserves.reads_to_end;
  if (spec.role == Role::merge) demand.workers = static_cast<unsigned>(spec.number.value_or(1));
  return demand;
}

/// Goes backwards through the nodes.
void push_down(Node& node, const Demand& demand) {
  constexpr std::size_t long_history = 1024;
  constexpr std::size_t most_labels = 4096;
  node.wanted_fields = demand.wanted_fields;
  node.batch_size = demand.batch_size;
  node.reread_later = demand.rereads == Rereads::many;
  node.read_to_end = demand.read_to_end;
  for (LogSpec* log : {&node.counts, &node.labels}) {
    if (node.reread_later) log->history.runs = long_history;
    log->history.old_checkpoints = demand.rereads != Rereads::nothing;
    log->rereads_old_passes = demand.rereads_old_passes;
    log->merged = node.facts.partition.merged();
    log->streams_per_rank = node.facts.partition.by_rank() ? demand.workers : 0;
  }
  node.labels.history.runs += std::min(node.spec.exact_labels, most_labels);
  node.counts.counts_shards = node.spec.role == Role::read;
  node.counts.splits_shards = std::ranges::any_of(node.facts.sources, [](const auto& source) {
    return source->options.need != Need::names || source->shards.listed() != nullptr;
  });
  node.counts.outputs_per_item = node.spec.role == Role::transform ? node.spec.number.value_or(1) : 1;
  for (Node* input : node.inputs) push_down(*input, demand_on_inputs(node, demand));
}

/// Whether a thread other than the trainer's does all the work up to here.
bool is_prefetched(const Node& node) {
  const Preserves& preserves = node.spec.preserves;
  const bool only_hands_on = preserves.values && preserves.order && preserves.rereads == Rereads::nothing &&
                             (node.spec.role == Role::transform || node.spec.role == Role::merge);
  return node.spec.prefetches || (only_hands_on && is_prefetched(*node.inputs.at(0)));
}

}  // namespace

Program optimise(CheckedPlan plan) {
  Program program{.nodes = {}, .description = std::move(plan.description)};
  NodeBuilder builder(program);
  Node* last = builder.build(plan.stages);
  if (last->facts.unit != Unit::shard && !is_prefetched(*last))
    last = builder.add(prefetch_spec(), last->facts, {last});
  push_down(*last, {});
  program.epochs_continue = std::any_of(program.nodes.begin(), program.nodes.end(), [](const Node& node) {
    return node.spec.role == Role::with_epoch && node.facts.partition.method != Partition::Method::resampled;
  });
  return program;
}

}  // namespace wds::detail
