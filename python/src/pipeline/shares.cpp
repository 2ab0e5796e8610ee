// Divides a rank's items among the worker processes of a torch DataLoader.
//
// The DataLoader asks for the length before it knows of any workers, so no way of dividing may change the
// number of steps. docs/python.md lists the four ways.

#include <algorithm>

#include "core/machine_share.hpp"
#include "core/text.hpp"
#include "pipeline/loader/engine.hpp"
#include "pipeline/plan.hpp"
#include "pipeline/runtime/memory_plan.hpp"
#include "pipeline/runtime/skip_policy.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"

namespace wds::python {
namespace {

using namespace detail;
using Count = Preserves::Count;

struct Share {
  std::uint64_t index;
  std::uint64_t count;

  /// Where the part of process `process` begins. The first processes take one more item than the others.
  std::uint64_t start(std::uint64_t process, std::uint64_t items) const {
    return process * (items / count) + std::min(process, items % count);
  }
};

/// Gives one run of the input's items.
class RangeCursor final : public Stage {
 public:
  RangeCursor(const Node& own, const Scope& where, Share share) : Stage(own, where) {
    Scope probe = scope;  // Only a probe works out a length whatever that costs.
    probe.journal = nullptr;
    const std::optional<std::uint64_t> length = Input(*node.inputs[0], probe).length().known();
    if (!length)
      throw UsageError(
          "this epoch has no length to divide among the DataLoader's workers; use num_workers=0");
    const std::uint64_t items = *length;
    first_ = share.start(share.index, items);
    size_ = share.start(share.index + 1, items) - first_;
  }

  std::optional<Item> next(Access access) override {
    if (position() == size_) return std::nullopt;
    input.return_to(first_ + position(), access);
    return input.next(access);
  }
  std::uint64_t seek(std::uint64_t target, Access /*access*/) override { return std::min(target, size_); }
  Length length() override { return Length::exactly(size_); }

 private:
  std::uint64_t first_ = 0;
  std::uint64_t size_ = 0;
};

/// Gives every n-th shard. Each stream starts with another process, so that few shards still spread out.
class ShardShareCursor final : public Stage {
 public:
  ShardShareCursor(const Node& own, const Scope& where, Share share) : Stage(own, where), share_(share) {}

  std::optional<Item> next(Access access) override {
    input.seek(position() * share_.count + (share_.index + scope.stream) % share_.count, access);
    return input.next(access);
  }

 private:
  Share share_;
};

template <class ShareCursor>
StageSpec share_spec(Share share) {
  return {.kind = "share",
          .description = cat("share(", share.index, " of ", share.count, ")"),
          .preserves = Preserves::all_but_count(),
          .open = open_with<ShareCursor>(share)};
}

/// The same plan, with each stage passed through `add`, which adds it or others to the list.
PlanPtr with_each_stage(const PlanPtr& plan, const std::function<void(StageSpec, StageList&)>& add) {
  if (!plan) return plan;
  return extend(with_each_stage(plan->upstream, add), [step = plan->step, add](StageList& stages) {
    StageList own(stages.world_size);
    step(own);
    for (StageSpec& spec : own.specs) add(std::move(spec), stages);
  });
}

/// For resampled shards: how many items at the `with_epoch` make one step. Nothing if the pipeline is
/// otherwise.
std::optional<std::uint64_t> resampled_step_size(const Program& program) {
  if (program.facts().partition.method != Partition::Method::resampled) return std::nullopt;
  if (program.facts().endless()) return 1;
  std::uint64_t size = 1;
  bool before_merge = false;
  for (const Node* node = &program.last(); !node->inputs.empty(); node = node->inputs[0]) {
    const StageSpec& spec = node->spec;
    if (spec.role == Role::with_epoch) return size;
    if (spec.role == Role::batch && !before_merge) {
      size *= spec.number.value_or(1);
    } else if (spec.role == Role::merge) {
      before_merge = true;
    } else if (spec.preserves.count != Count::same) {
      break;
    }
  }
  return std::nullopt;
}

PlanPtr with_shorter_epochs(const PlanPtr& plan, Share share, std::uint64_t step_size) {
  return with_each_stage(plan, [=](StageSpec spec, StageList& stages) {
    if (spec.role == Role::with_epoch) {
      const std::uint64_t items = spec.number.value_or(0);
      const auto start = [&](std::uint64_t process) {
        return std::min(items, share.start(process, (items + step_size - 1) / step_size) * step_size);
      };
      spec.number = start(share.index + 1) - start(share.index);
    }
    stages.add(std::move(spec));
  });
}

/// Whether any item can be reached without reading those before it.
bool seeks_by_arithmetic(const Program& program, const LoaderOptions& options) {
  const auto has_counts = [](const auto& source) {
    return std::ranges::all_of(*source->list, [](const Shard& shard) { return shard.count.has_value(); });
  };
  return std::ranges::all_of(program.facts().sources, has_counts) &&
         std::ranges::all_of(program.nodes, [&](const Node& node) {
           const StageSpec& spec = node.spec;
           if (node.inputs.empty() || node.facts.unit == Unit::shard || spec.role == Role::mix) return true;
           return spec.preserves.count != Count::unknown && spec.role != Role::unbatch &&
                  spec.role != Role::cache && !spec.kind.starts_with("stage ") &&
                  (!may_skip(options) || node.facts.pads_gaps);
         });
}

/// Whether each process can take some of the shards, and still all samples come.
bool can_divide_shards(const Program& program) {
  return !program.facts().in_lockstep() && std::ranges::none_of(program.nodes, [](const Node& node) {
    const StageSpec& spec = node.spec;
    return spec.role == Role::slice || spec.role == Role::with_epoch || spec.kind == "global_shuffle" ||
           (spec.role == Role::mix && spec.mixing.rule == WhenExhausted::stop);
  });
}

PlanPtr with_fewer_shards(const PlanPtr& plan, Share share) {
  return with_each_stage(plan, [=](StageSpec spec, StageList& stages) {
    for (PlanPtr& branch : spec.branches) branch = with_fewer_shards(branch, share);
    if (spec.role == Role::read) {
      stages.add(share_spec<ShardShareCursor>(share));
      spec.log_kind = spec.kind;
      spec.kind += cat(" in process ", share.index);  // The kind seeds the samples' random numbers.
    }
    stages.add(std::move(spec));
  });
}

}  // namespace

PlanPtr share_of(const PlanPtr& steps, LoaderOptions& options, unsigned index, unsigned count) {
  const Share share{index, count};
  Engine whole(steps, options);
  const Program& program = whole.program();
  const Length length = Input(program.last(), whole.probe_scope(0)).length();
  const auto epochs =
      std::ranges::count(program.nodes, Role::with_epoch, [](const Node& node) { return node.spec.role; });

  PlanPtr own;
  if (const auto step_size = resampled_step_size(program);
      step_size && epochs == (program.facts().endless() ? 0 : 1)) {
    options.seed = Random::key(options.seed, index);
    own = with_shorter_epochs(steps, share, *step_size);
  } else if (length.known() && program.facts().unit != Unit::shard && seeks_by_arithmetic(program, options)) {
    StageSpec range = share_spec<RangeCursor>(share);
    range.preserves.reads_to_end = false;
    // The ranges must not hold padding that the rank does not deliver.
    own = program.last().spec.kind == without_surplus_spec().kind
              ? extend(steps, step_of(without_surplus_spec()))
              : steps;
    own = extend(own, step_of(std::move(range)));
  } else if (!length.count && program.facts().unit != Unit::shard && can_divide_shards(program)) {
    own = with_fewer_shards(steps, share);
  } else {
    if (index == 0) {
      warn(cat(
          "this pipeline cannot be divided among ", count,
          " DataLoader workers without changing its steps, so the first one reads it all; use num_workers=0, "
          "and processes= for slow Python functions"));
    }
    return index == 0 ? steps : extend(steps, slice_step(0, 0, 1));
  }
  const MachineShare of_rank = machine_share(whole.rank().local_size);
  if (options.threads == 0) options.threads = std::max(1U, of_rank.cpus / count);
  if (options.memory_budget == 0) options.memory_budget = MemoryPlan::default_budget(of_rank.memory / count);
  return own;
}

}  // namespace wds::python
