#include "pipeline/program.hpp"

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {

void Program::run_steps(const PlanPtr& plan) {
  if (!plan) return;
  run_steps(plan->upstream);
  plan->step(*this);
}

void Program::compile(const PlanPtr& plan) {
  run_steps(plan);
  settle();
  fill_holes();
  if (!last_->runs_ahead && flow.unit != Unit::shard) add_prefetch(*this);
  if (world_size_ == 1) return;
  if ((!flow.by_rank && !flow.replicated) || flow.unsplit_branch) {
    throw UsageError(
        cat(flow.unsplit_branch ? "a branch of " : "", "the pipeline has no split, so all ", world_size_,
            " ranks would read the same data; add "
            "split_evenly(), split_by_node() or resample(), or replicated() if that is what you want"));
  }
  if (!flow.unequal_because.empty() && !flow.uneven_is_fine && flow.by_rank) {
    throw UsageError(cat(flow.unequal_because,
                         " makes the number of steps depend on the data, so ranks could end apart and hang; "
                         "follow it with with_epoch(n), or add uneven_steps() and train under Join"));
  }
}

std::shared_ptr<const Node> Program::branch(const PlanPtr& plan) {
  describe("[");
  run_steps(plan);
  settle();
  describe("]");
  last_->flow = std::exchange(flow, {});
  return std::exchange(last_, nullptr);
}

Node& Program::add(const std::string& kind, Node::Open open) {
  settle();
  auto node = std::make_shared<Node>();
  const std::uint64_t number = ordinal(kind);
  node->name = number == 0 ? kind : cat(kind, "#", number + 1);
  node->salt = hash_of(kind, number);
  node->upstream = last_;
  node->flow = flow;
  node->open = std::move(open);
  nodes_.push_back(node);
  last_ = node;
  return *node;
}

void Program::pop() {
  nodes_.pop_back();
  last_ = nodes_.back();
  flow = last_->flow;
}

void Program::may_fail() {
  if (flow.keeps_slots) {
    flow.holes = flow.holes || skips();
    return;
  }
  // Even a loader that fails keeps landmarks here, so that its state resumes quickly in one that skips.
  may_drop(skips() ? Dropping::rarely : Dropping::only_if_skipping);
  flow.data_dependent = flow.data_dependent || skips();
}

void Program::settle() {
  if (dropping_ == Dropping::no) return;
  // The step that calls this may have changed the facts already; the drop comes before that change.
  Flow later = std::exchange(flow, last_->flow);
  add_drop(*this, std::exchange(dropping_, Dropping::no));
  flow = std::move(later);
}

void Program::fill_holes() {
  if (!std::exchange(flow.holes, false)) return;
  add_fill(*this);
}

void Program::describe(std::string text, std::optional<std::uint64_t> per_rank) {
  described_.emplace_back(std::move(text), per_rank);
}

std::string Program::description() const {
  std::vector<std::string> parts;
  for (const auto& [text, per_rank] : described_) {
    parts.push_back(!per_rank          ? text
                    : flow.streams > 0 ? cat(text, "(", *per_rank * world_size_, " over all ranks)")
                                       : cat(text, "(", *per_rank, ")"));
  }
  return join(parts, " ");
}

std::shared_ptr<Catalog> Program::add_catalog(Catalog catalog) {
  flow.catalogs = {catalogs.emplace_back(std::make_shared<Catalog>(std::move(catalog)))};
  return catalogs.back();
}

void require_positive(const char* stage, std::uint64_t number) {
  if (number == 0) throw UsageError(cat(stage, "(0) would give nothing; pass 1 or more"));
}

}  // namespace wds::detail
