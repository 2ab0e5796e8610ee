#include "pipeline/plan/check.hpp"

#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "pipeline/plan/rewrite.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

using Method = Partition::Method;
using Ranks = Partition::Ranks;

/// Walks a plan and its branches, and collects their description.
class Checker {
 public:
  Checker(unsigned world_size, bool splits_folds) : world_size_(world_size), splits_folds_(splits_folds) {}

  CheckedPlan check_plan(const PlanPtr& plan) {
    CheckedPlan checked{.stages = check_chain(specs_of(plan, world_size_)), .warnings = warnings_};
    // Under `streams` it is the total over all ranks that must match, so that the world size can change.
    const bool has_streams = checked.stages.back().facts.partition.streams > 0;
    std::vector<std::string> parts;
    for (const auto& [text, per_rank, outline, path] : described_) {
      parts.push_back(!per_rank     ? text
                      : has_streams ? cat(text, "(", *per_rank * world_size_, " over all ranks)")
                                    : cat(text, "(", *per_rank, ")"));
      std::string& chain = checked.outlines[path];
      chain += cat(chain.empty() ? "" : " ", outline.empty() ? parts.back() : outline);
    }
    checked.description = join(parts, " ");
    return checked;
  }

 private:
  struct Described {
    std::string text;
    std::optional<std::uint64_t> per_rank{};
    std::string outline{};
    std::string path{};
  };

  std::vector<CheckedStage> check_chain(std::vector<StageSpec> specs) {
    if (splits_folds_) split_folds_evenly(specs);
    run_inside_streams(specs, world_size_);
    std::vector<CheckedStage> chain;
    for (StageSpec& spec : specs) add(chain, std::move(spec));
    return chain;
  }

  void add(std::vector<CheckedStage>& chain, StageSpec spec) {
    if (spec.role == Role::mix) return add_mixture(chain, std::move(spec));
    if (spec.role == Role::source) spec.source->name = cat(path_, sources_[path_]++);
    if (spec.needs == StageSpec::Needs::endless_input) make_endless(chain);
    const Facts before = chain.empty() ? Facts() : chain.back().facts;
    const bool splits = spec.role == Role::split_by_node || spec.role == Role::split_by_worker;
    if (splits && before.partition.method == Method::resampled) return;  // Each stream has its own draws.
    describe(spec, before);

    // Counting on across passes would move items between ranks, so a split goes inside a repeat.
    std::vector<StageSpec> postponed;
    while (splits && before.repeated &&
           (chain.back().spec.role == Role::repeat || is_remark(chain.back().spec))) {
      postponed.insert(postponed.begin(), std::move(chain.back().spec));
      chain.pop_back();
    }
    append(chain, std::move(spec));
    for (StageSpec& later : postponed) append(chain, std::move(later));
  }

  static bool is_remark(const StageSpec& spec) {
    return spec.role == Role::replicated || spec.role == Role::uneven_steps || spec.role == Role::name;
  }

  void append(std::vector<CheckedStage>& chain, StageSpec spec) const {
    spec.path = path_;
    Facts facts = facts_after(spec, chain.empty() ? Facts() : chain.back().facts, world_size_);
    chain.push_back({std::move(spec), std::move(facts)});
  }

  void make_endless(std::vector<CheckedStage>& chain) {
    if (chain.back().facts.endless()) return;
    if (chain.back().facts.batched && std::ranges::any_of(chain, [](const CheckedStage& stage) {
          return stage.spec.kind == "bucketed" && stage.spec.last == LastBatch::keep;
        })) {
      warnings_.emplace_back(
          "bucketed() empties its buckets at the end of each pass, which puts short batches in the middle of "
          "an epoch; put repeat() before it, or use a global batch size");
    }
    append(chain, repeat_spec(std::nullopt));
  }

  void add_mixture(std::vector<CheckedStage>& chain, StageSpec spec) {
    CheckedStage mixture{std::move(spec), {}};
    Mixing& mixing = mixture.spec.mixing;
    const std::string own_path = mixture.spec.path = path_;
    std::vector<Facts> inputs;
    std::size_t unnamed = 0;
    for (const PlanPtr& plan : mixture.spec.branches) {
      std::vector<StageSpec> specs = specs_of(plan, world_size_);
      const auto named = std::find_if(specs.rbegin(), specs.rend(),
                                      [](const StageSpec& stage) { return stage.role == Role::name; });
      mixing.names.push_back(named == specs.rend() ? cat(unnamed++) : named->kind);
      if (named != specs.rend()) enter(mixing.names.back());
      described_.push_back({.text = "[", .path = path_});
      std::vector<CheckedStage>& branch = mixture.branches.emplace_back(check_chain(std::move(specs)));
      if (mixing.rule == WhenExhausted::repeat) make_endless(branch);
      described_.push_back({.text = "]", .path = path_});
      path_ = own_path;
      inputs.push_back(branch.back().facts);
    }
    const Facts& facts = mixture.facts = facts_of_mixture(inputs, mixing);
    // The later stages depend on these facts, so another source must not change them.
    const std::string outline = cat(mixture.spec.outline, facts.endless() ? "(endless)" : "",
                                    facts.partition.method == Method::resampled ? "(resampled)" : "",
                                    facts.pads_gaps ? "(padded)" : "");
    described_.push_back({.text = mixture.spec.description, .outline = outline, .path = path_});
    chain.push_back(std::move(mixture));
  }

  void enter(const std::string& name) {
    path_ += name + "/";
    if (!paths_.insert(path_).second)
      throw UsageError(cat("two sources are named ", quote(name), "; give each its own name"));
  }

  void describe(StageSpec& spec, const Facts& before) {
    if (spec.description.empty()) return;
    Described& described =
        described_.emplace_back(Described{.text = spec.description, .outline = spec.outline, .path = path_});
    if (!spec.describes_number) return;
    spec.grows_with_streams =
        before.one_item_per_stream || (spec.role == Role::with_epoch && !before.partition.merged());
    if (spec.grows_with_streams) described.per_rank = spec.number;
    if (!spec.grows_with_streams) described.text += cat("(", spec.number.value_or(0), ")");
  }

  unsigned world_size_;
  bool splits_folds_;
  std::vector<Described> described_;
  std::vector<std::string> warnings_;
  std::string path_;
  std::set<std::string> paths_;
  std::map<std::string, std::size_t> sources_;  // How many each path has had so far.
};

bool has_broken_steps(const CheckedPlan& plan) {
  const Facts& facts = plan.stages.back().facts;
  return facts.steps == Steps::broken && !facts.uneven_steps_accepted;
}

}  // namespace

CheckedPlan check(const PlanPtr& plan, unsigned world_size) {
  CheckedPlan checked = Checker(world_size, false).check_plan(plan);
  // Splitting a fold evenly changes its order, so that is done only for pipelines that have no other order.
  if (has_broken_steps(checked) && (world_size > 1 || checked.stages.back().facts.partition.global)) {
    CheckedPlan with_folds = Checker(world_size, true).check_plan(plan);
    if (!has_broken_steps(with_folds)) checked = std::move(with_folds);
  }
  const Facts& facts = checked.stages.back().facts;
  const Ranks ranks = facts.partition.ranks;
  if (world_size > 1 && (ranks == Ranks::same || ranks == Ranks::partly_split)) {
    throw UsageError(cat(
        ranks == Ranks::partly_split ? "a branch of " : "", "the pipeline has no split, so all ", world_size,
        " ranks would read the same data; add "
        "split_evenly(), split_by_node() or resample(), or replicated() if that is what you want"));
  }
  if (!facts.cached_order_of.empty()) refuse_cached_draws(facts.cached_order_of);
  if (!facts.lacks_rule.empty()) {
    throw UsageError(
        cat(facts.lacks_rule,
            " would end with its first branch to run out, and leave the rest of the others unseen; "
            "give it a rule: drop to see every item once, repeat with with_epoch(n) to keep the "
            "proportions, or stop to end there"));
  }
  if (world_size > 1 && ranks == Ranks::split && has_broken_steps(checked)) {
    throw UsageError(cat(facts.steps_broken_by,
                         " makes the number of steps depend on the data, so ranks could end apart and hang; "
                         "follow it with with_epoch(n), or add uneven_steps() and, if the loop has "
                         "collectives, run it under Join"));
  }
  if (facts.partition.streams > 0 && !facts.fixed_world_size_reason.empty()) {
    checked.warnings.push_back(
        cat("this pipeline has streams, but its states will resume only at world size ", world_size,
            ", because ", facts.fixed_world_size_reason, "; ", advice_on_fixed_world_size(facts)));
  }
  return checked;
}

std::string advice_on_fixed_world_size(const Facts& facts) {
  return facts.partition.global
             ? "to change that, leave only maps, repeat and with_epoch after the global batch"
             : "a job that starts with streams and batched(global_batch(n)) can resume at any size";
}

void require_positive(const char* stage, std::uint64_t number) {
  if (number == 0) throw UsageError(cat(stage, "(0) would give nothing; pass 1 or more"));
}

}  // namespace wds::detail
