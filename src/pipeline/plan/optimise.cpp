#include <algorithm>
#include <map>

#include "core/text.hpp"
#include "pipeline/plan/program.hpp"
#include "pipeline/runtime/fold_members.hpp"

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
      if (stage.spec.can_fail) only_collate_fails_ = stage.spec.collates;
      can_reject_ = can_reject_ || stage.spec.can_reject;
    }
    last = add_filter_if_due(last);
    last->facts = chain.back().facts;
    return last;
  }

  Node* add(StageSpec spec, const Facts& facts, std::vector<Node*> inputs) {
    Node& node = program_.nodes.emplace_back();
    if (spec.path.empty() && spec.branches.empty() && !inputs.empty()) spec.path = inputs[0]->spec.path;
    node.salt = salt_of(spec, "");
    const std::string log_kind = spec.path + (spec.log_kind.empty() ? spec.kind : spec.log_kind);
    const std::uint64_t number = ++ordinals_["log " + log_kind];
    node.counts.name = number == 1 ? log_kind : cat(log_kind, "#", number);
    node.labels.name = node.name() + " labels";
    node.progress.name = node.name() + " progress";
    if (spec.role == Role::repeat) end_pass(*inputs[0], node.name());
    node.spec = std::move(spec);
    node.facts = facts;
    node.inputs = std::move(inputs);
    node.runs_functions = node.spec.runs_functions || std::ranges::any_of(node.inputs, &Node::runs_functions);
    return &node;
  }

  static void end_pass(Node& last, const std::string& repeat) {
    last.ends_pass_of = repeat;
    last.parts.name = repeat.empty() ? "parts" : repeat + " parts";
  }

 private:
  /// A named source numbers its own stages, so its random numbers do not depend on the other sources.
  std::uint64_t salt_of(const StageSpec& spec, const std::string& group) {
    return hash_of(spec.path + spec.kind, ordinals_[group + spec.path + spec.kind]++);
  }

  Node* add_map(Node* last, CheckedStage& stage) {
    const Map& map = stage.spec.map.value();
    const Unit input = last->facts.unit;
    if (last->maps.empty()) last = add_filter_if_due(last);
    if (last->maps.empty() || last->maps.back().spec.map.value().waits != map.waits)
      last = add(maps_spec(), stage.facts, {last});
    last->facts = stage.facts;
    last->spec.prefetches = last->spec.prefetches || (!map.light && input != Unit::shard);
    last->maps.push_back({stage.spec, input, salt_of(stage.spec, "map ")});
    return last;
  }

  /// One filter deals with all that a reader or a run of maps has marked.
  Node* add_filter_if_due(Node* last) {
    if (!std::exchange(can_fail_, false) && !can_reject_) return last;
    StageSpec filter = filter_spec(can_reject_);
    if (last->facts.pads_gaps && !can_reject_) filter.log_kind = "gaps";
    // States number the logs of one kind, and those of earlier releases have none at this place.
    if (only_collate_fails_ && !can_reject_) filter.log_kind = "collated";
    Node* added = add(std::move(filter), last->facts, {last});
    if (std::exchange(can_reject_, false)) added->members = folds_among(last->maps);
    return added;
  }

  /// The folds, if nothing else among the maps rejects samples or changes their keys before them.
  static std::shared_ptr<FoldMembers> folds_among(const std::vector<FusedMap>& maps) {
    std::vector<Fold> folds;
    bool has_old_keys = true;
    for (const FusedMap& map : maps) {
      if (map.spec.can_reject && !(map.spec.fold && has_old_keys)) return nullptr;
      if (map.spec.fold) folds.push_back(map.spec.fold.value());
      has_old_keys = has_old_keys && (map.spec.fold || keeps_samples(map.spec));
    }
    return std::make_shared<FoldMembers>(std::move(folds));
  }

  Program& program_;
  std::map<std::string, std::uint64_t> ordinals_;
  bool can_fail_ = false;
  bool can_reject_ = false;
  bool only_collate_fails_ = false;
};

/// What the later stages need of a node.
struct Demand {
  std::vector<std::string> wanted_fields{};
  std::size_t batch_size = 0;
  Rereads rereads = Rereads::nothing;
  bool rereads_old_passes = false;
  bool read_to_end = true;
  bool only_mapped = true;
  bool has_workers = false;
  bool draws_are_cached = false;
  std::vector<Parting> partings{};  ///< Of the later stages that take batches apart. The nearest is the last.
  bool inside_streams = false;      ///< It comes before the merge of a global batch.
};

Demand demand_on_inputs(const Node& node, Demand demand, const RankInfo& rank) {
  const StageSpec& spec = node.spec;
  const Preserves& preserves = spec.preserves;
  const bool one_for_one = preserves.count == Preserves::Count::same;
  if (!preserves.values) demand.wanted_fields.clear();
  if (!node.maps.empty()) demand.wanted_fields = node.maps.front().spec.map.value().wanted_fields;
  if (!(preserves.values && preserves.order && one_for_one)) demand.batch_size = 0;
  if (spec.role == Role::batch)
    demand.batch_size = own_batch_size(node, spec.number.value_or(0), rank.rank, rank.world_size);
  // The last item of a stage that is not one for one may have been made from many.
  if (demand.rereads == Rereads::last_item && !one_for_one) demand.rereads = Rereads::many;
  if (spec.role == Role::repeat && demand.rereads == Rereads::many) demand.rereads_old_passes = true;
  demand.rereads = std::min(demand.rereads, preserves.rereads);
  demand.read_to_end = demand.read_to_end && preserves.reads_to_end;
  demand.only_mapped = demand.only_mapped && one_for_one && preserves.order && spec.role == Role::transform;
  demand.has_workers = demand.has_workers || (spec.role == Role::merge && spec.number > 1);
  if (spec.role == Role::cache) demand.draws_are_cached = !spec.keeps_draws;
  if (spec.makes_batches && !demand.partings.empty()) demand.partings.pop_back();
  if ((spec.role == Role::unbatch || spec.role == Role::multiply) && node.input_facts().batched) {
    const bool has_marked_rows = node.input_facts().rows != Rows::unknown && node.facts.unit != Unit::other;
    demand.partings.push_back(spec.reads_mask || has_marked_rows ? Parting::with_mask : Parting::unmarked);
  }
  demand.inside_streams = demand.inside_streams || (spec.role == Role::merge && spec.global);
  return demand;
}

/// Goes backwards through the nodes.
void push_down(Node& node, const Demand& demand, const RankInfo& rank) {
  constexpr std::size_t long_history = 1024;
  constexpr std::size_t most_labels = 4096;
  node.wanted_fields = demand.wanted_fields;
  node.batch_size = demand.batch_size;
  node.reread_later = demand.rereads == Rereads::many;
  node.read_to_end = demand.read_to_end;
  node.is_only_mapped = demand.only_mapped;
  node.draws_are_cached = demand.draws_are_cached;
  node.parting = demand.partings.empty() ? Parting::none : demand.partings.back();
  for (LogSpec* log : {&node.counts, &node.labels, &node.progress, &node.parts}) {
    if (node.reread_later) log->history.runs = long_history;
    log->history.old_checkpoints = demand.rereads != Rereads::nothing;
    log->rereads_old_passes = demand.rereads_old_passes;
    log->merged = node.facts.partition.merged();
    // Streams that read the same samples may part ways at another world size, so each keeps its own logs.
    log->by_rank =
        node.facts.partition.by_rank() || (demand.inside_streams && node.facts.unit != Unit::shard);
    log->shared_by_workers =
        !node.facts.partition.by_worker() && !demand.inside_streams && demand.has_workers;
  }
  node.labels.history.runs += std::min(node.spec.exact_labels, most_labels);
  node.progress.history.runs += std::min(node.spec.exact_labels, most_labels);
  node.counts.counts_shards = node.spec.role == Role::read;
  node.counts.splits_shards = std::ranges::any_of(node.facts.sources, [](const auto& source) {
    return source->options.need != Need::names || source->shards.listed() != nullptr;
  });
  // The even split knows every shard's count, so its reader needs no history to find an old sample.
  if (node.counts.counts_shards && node.facts.partition.method == Partition::Method::even)
    node.counts.history.runs = CheckpointLog::History().runs;
  node.counts.outputs_per_item = node.spec.role == Role::transform ? node.spec.number.value_or(1) : 1;
  for (Node* input : node.inputs) push_down(*input, demand_on_inputs(node, demand, rank), rank);
}

/// A merge has a queue for each of its workers, and each of those has its own copy of the stages before.
void count_queues(const Node& node, std::size_t copies, const RankInfo& rank, Program& program) {
  const StageSpec& spec = node.spec;
  if (spec.role == Role::merge)
    copies *=
        spec.global ? StreamShare(spec.streams, rank.rank, rank.world_size).count : spec.number.value_or(1);
  if (spec.prefetches) (node.facts.batched ? program.batch_queues : program.other_queues) += copies;
  for (const Node* input : node.inputs) count_queues(*input, copies, rank, program);
}

/// Whether a thread other than the trainer's does all the work up to here.
bool is_prefetched(const Node& node) {
  const Preserves& preserves = node.spec.preserves;
  const bool only_hands_on = preserves.values && preserves.order && preserves.rereads == Rereads::nothing &&
                             (node.spec.role == Role::transform || node.spec.role == Role::merge);
  return node.spec.prefetches || (only_hands_on && is_prefetched(*node.inputs.at(0)));
}

/// Whether it gives single samples of whole passes, among which may be padding that no other rank needs.
bool may_have_surplus(const Program& program) {
  const Facts& facts = program.facts();
  return facts.pads_gaps && facts.steps == Steps::equal && !facts.batched && facts.partition.streams == 0 &&
         std::ranges::none_of(program.nodes,
                              [](const Node& node) { return node.spec.role == Role::with_epoch; });
}

}  // namespace

std::size_t own_batch_size(const Node& batch, std::uint64_t size, unsigned rank, unsigned world_size) {
  if (!batch.spec.global) return size;
  const unsigned streams = batch.facts.partition.streams;
  return size / streams * StreamShare(streams, rank, world_size).count;
}

Program optimise(CheckedPlan plan, const RankInfo& rank) {
  Program program{.description = std::move(plan.description), .outlines = std::move(plan.outlines)};
  NodeBuilder builder(program);
  Node* last = builder.build(plan.stages);
  if (last->facts.unit != Unit::shard && !is_prefetched(*last))
    last = builder.add(prefetch_spec(), last->facts, {last});
  if (may_have_surplus(program)) last = builder.add(without_surplus_spec(), last->facts, {last});
  NodeBuilder::end_pass(*last, "");
  push_down(*last, {}, rank);
  count_queues(*last, 1, rank, program);
  for (Node& node : program.nodes)
    node.number_is_shared_out = node.spec.grows_with_streams && program.facts().partition.streams > 0;
  program.epochs_continue = std::any_of(program.nodes.begin(), program.nodes.end(), [](const Node& node) {
    return node.spec.role == Role::with_epoch && node.facts.partition.method != Partition::Method::resampled;
  });
  return program;
}

}  // namespace wds::detail
