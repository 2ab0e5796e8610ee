#include "pipeline/loader/optimiser.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "pipeline/stages/implied.hpp"
#include "pipeline/stages/map_stage.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

/// Goes forwards through the checked stages, and makes their nodes.
class NodeBuilder {
 public:
  explicit NodeBuilder(Program& program) : program_(program) {}

  Node* build(const Chain& chain, const std::string& path) {
    Node* last = nullptr;
    for (const auto& [stage, facts, branches] : chain.links) {
      const bool has_node = stage->map() == nullptr && !stage->is_remark();
      if (has_node) {
        std::vector<Node*> inputs;
        if (last != nullptr) inputs.push_back(add_filter_if_due(last));
        for (const Chain& branch : branches) inputs.push_back(build(branch, path_of(branch, path)));
        if (inputs.empty()) facts.sources.at(0)->name = cat(path, ordinals_["source " + path]++);
        last = add(stage, path, facts, std::move(inputs));
        if (facts.has_failures) marks_ = {.failures = true};
      } else if (stage->map() != nullptr) {
        last = add_map(last, stage, facts);
      }
      if (Identity identity = stage->identity(facts); !identity.is_null()) {
        program_.identities[path].push_back(std::move(identity));
        program_.nodes_of_identities[path].push_back(has_node ? last : nullptr);
      }
    }
    last = add_filter_if_due(last);
    last->facts = chain.facts();
    return last;
  }

  Node* add_after(Node* last, StagePtr stage) {
    return add(std::move(stage), last->path, last->facts, {last});
  }

  static void end_pass(Node& last, const std::string& repeat) {
    last.ends_pass_of = repeat;
    last.parts.name = repeat.empty() ? "parts" : repeat + " parts";
  }

 private:
  std::string path_of(const Chain& branch, const std::string& path) {
    const std::string& name = branch.facts().name;
    if (name.empty()) return path;
    if (ordinals_[cat("path ", path, name)]++ > 0)
      throw UsageError(cat("two sources are named ", quote(name), "; give each its own name"));
    return cat(path, name, "/");
  }

  Node* add(StagePtr stage, const std::string& path, const Facts& facts, std::vector<Node*> inputs) {
    Node& node = program_.nodes.emplace_back();
    node.stage = std::move(stage);
    node.path = path;
    node.identity = node.stage->identity(facts);
    node.facts = facts;
    node.inputs = std::move(inputs);
    node.salt = salt_of(path + node.stage->kind, "");
    node.log_kind = node.stage->kind;
    node.runs_functions = std::ranges::any_of(node.inputs, &Node::runs_functions);
    node.fills_device = std::ranges::any_of(node.inputs, &Node::fills_device);
    node.stage->configure(node);
    const std::uint64_t number = ++ordinals_[cat("log ", path, node.log_kind)];
    node.counts.name = cat(path, node.log_kind, number == 1 ? "" : cat("#", number));
    node.labels.name = node.name() + " labels";
    node.progress.name = node.name() + " progress";
    if (node.is_repeat()) end_pass(*node.inputs[0], node.name());
    return &node;
  }

  /// A named source numbers its own stages, so its random numbers do not depend on the other sources.
  std::uint64_t salt_of(const std::string& kind, const std::string& group) {
    return hash_of(kind, ordinals_[group + kind]++);
  }

  Node* add_map(Node* last, const StagePtr& stage, const Facts& facts) {
    const Map& map = *stage->map();
    const Unit input = last->facts.unit;
    // Stored bytes are batched without a copy, which takes less time than waking the pool.
    const bool is_light = map.light || (map.collates && !map.can_fail && !last->runs_functions);
    if (last->maps.empty()) last = add_filter_if_due(last);
    // The maps before a copy to a device may have an item on every thread, so the copy gets its own queue.
    const bool begins_copy = map.fills_device && !last->fills_device;
    if (last->maps.empty() || last->maps.back().stage->map()->waits != map.waits || begins_copy)
      last = add_after(last, fused_maps_stage());
    last->facts = facts;
    last->prefetches = last->prefetches || (!is_light && input != Unit::shard);
    last->fills_device = last->fills_device || map.fills_device;
    last->maps.push_back({stage, input, salt_of(last->path + stage->kind, "map ")});
    marks_.failures = marks_.failures || map.can_fail;
    marks_.rejections = marks_.rejections || map.can_reject;
    if (map.can_fail) marks_.collation_fails_last = map.collates;
    return last;
  }

  /// One filter deals with all that a reader or a run of maps has marked.
  Node* add_filter_if_due(Node* last) {
    const Marks marks = std::exchange(marks_, {});
    return marks.failures || marks.rejections ? add_after(last, filter_stage(marks)) : last;
  }

  Program& program_;
  std::map<std::string, std::uint64_t> ordinals_;
  Marks marks_;
};

/// Goes backwards through the nodes.
void push_down(Node& node, Demand demand) {
  constexpr std::size_t long_history = 1024;
  constexpr std::size_t most_labels = 4096;
  using Rereads = Preserves::Rereads;
  const Partition& partition = node.facts.partition;
  node.demand = demand;
  for (LogSpec* log : {&node.counts, &node.labels, &node.progress, &node.parts}) {
    // The even split knows every shard's count, so its reader needs no history to find an old sample.
    if (demand.rereads_many() && !(log->counts_shards && partition.method == Partition::Method::even))
      log->history.runs = long_history;
    log->history.old_checkpoints = demand.rereads != Rereads::nothing;
    log->rereads_old_passes = demand.rereads_old_passes;
    log->merged = partition.merged();
    // Streams that read the same samples may part ways at another world size, so each keeps its own logs.
    log->by_rank = partition.by_rank() || (demand.inside_streams && node.facts.unit != Unit::shard);
    log->shared_by_workers = !partition.by_worker() && !demand.inside_streams && demand.workers > 1;
  }
  node.labels.history.runs += std::min(node.exact_labels, most_labels);
  node.progress.history.runs += std::min(node.exact_labels, most_labels);

  const Preserves& preserves = node.stage->preserves;
  const bool one_for_one = preserves.count == Preserves::Count::same;
  if (!preserves.values) demand.wanted_fields.clear();
  if (!(preserves.values && preserves.order && one_for_one)) demand.batch_size = 0;
  // The last item of a stage that is not one for one may have been made from many.
  if (demand.rereads == Rereads::last_item && !one_for_one) demand.rereads = Rereads::many;
  demand.rereads = std::min(demand.rereads, preserves.rereads);
  demand.read_to_end = demand.read_to_end && preserves.reads_to_end;
  demand.only_mapped = demand.only_mapped && one_for_one && preserves.order;
  node.stage->demand(node, demand);
  for (Node* input : node.inputs) push_down(*input, demand);
}

/// Whether a thread other than the trainer's does all the work up to here.
bool is_prefetched(const Node& node) {
  const Preserves& preserves = node.stage->preserves;
  const bool only_hands_on = preserves.values && preserves.order &&
                             preserves.count != Preserves::Count::ratio &&
                             preserves.rereads == Preserves::Rereads::nothing;
  return node.prefetches || (only_hands_on && is_prefetched(*node.inputs.at(0)));
}

/// Whether these are single samples of whole passes, among which may be padding that no other rank needs.
bool may_have_surplus(const Facts& facts) {
  return facts.pads_gaps && facts.steps == Steps::equal && !facts.batched && facts.partition.streams == 0 &&
         facts.epoch_lengths == 0;
}

}  // namespace

Program optimise(const Chain& chain, const RankInfo& rank) {
  Program program;
  NodeBuilder builder(program);
  Node* last = builder.build(chain, "");
  if (last->facts.unit != Unit::shard && !is_prefetched(*last))
    last = builder.add_after(last, prefetch_stage());
  if (may_have_surplus(last->facts)) last = builder.add_after(last, without_surplus_stage());
  if (const Division& division = chain.setup.division; division.way == Division::Way::ranges) {
    last = builder.add_after(last, range_of_process_stage(division.process));
    program.identities[""].push_back(last->identity);
    program.nodes_of_identities[""].push_back(last);
  }
  NodeBuilder::end_pass(*last, "");
  push_down(*last, {.rank = rank, .all_streams = rank.world_size});
  return program;
}

}  // namespace wds::detail
