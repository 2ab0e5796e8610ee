#include "pipeline/plan/rewrite.hpp"

#include <set>

#include "core/text.hpp"
#include "pipeline/runtime/fold_members.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

bool is_endless_repeat(const StageSpec& spec) { return spec.role == Role::repeat && !spec.number; }

/// Takes the merges out of stages that are to run inside a stream, and collects their numbers of streams.
void remove_merges(std::vector<StageSpec>& chain, std::set<unsigned>& totals, unsigned world_size) {
  bool is_merged = false;
  for (StageSpec& spec : chain) {
    if (spec.global && spec.role != Role::transform)
      throw UsageError("the pipeline has one global batch inside another; keep only the last");
    if (spec.role == Role::with_epoch)
      throw UsageError("with_epoch() before a global batch has no clear size; put it after, to count steps");
    if (spec.role == Role::slice && is_merged)
      throw UsageError("slice() before a global batch would count for each stream; put it after the batch");
    if (spec.role == Role::merge) totals.insert(spec.streams);
    for (PlanPtr& branch : spec.branches) {
      std::vector<StageSpec> specs = specs_of(branch, world_size);
      remove_merges(specs, totals, world_size);
      branch = extend(nullptr, [specs = std::move(specs)](StageList& stages) { stages.specs = specs; });
    }
    is_merged = is_merged || spec.role == Role::merge || (spec.role == Role::mix && !totals.empty());
  }
  std::erase_if(chain, [](const StageSpec& spec) { return spec.role == Role::merge; });
}

unsigned number_of_streams(const std::set<unsigned>& totals, std::uint64_t batch, unsigned world_size) {
  if (totals.empty() || totals.contains(0)) {
    throw UsageError(
        "a global batch needs streams in place of workers; give each dataset() the option streams, such as "
        "64");
  }
  if (totals.size() > 1)
    throw UsageError(cat("the sources have ", join(totals, " and "), " streams; give all the same number"));
  const unsigned streams = *totals.begin();
  if (streams < world_size)
    throw UsageError(
        cat(streams, " streams cannot feed ", world_size, " ranks; use fewer ranks or more streams"));
  if (batch % streams != 0) {
    throw UsageError(cat("a global batch of ", batch, " cannot take equally from ", streams,
                         " streams; use a multiple of that, such as ", (batch / streams + 1) * streams));
  }
  return streams;
}

/// How many stages come up to the last one of which `holds`.
template <class Holds>
std::ptrdiff_t stages_up_to_last(const std::vector<StageSpec>& chain, Holds holds) {
  return chain.rend() - std::find_if(chain.rbegin(), chain.rend(), holds);
}

}  // namespace

std::vector<StageSpec> specs_of(const PlanPtr& plan, unsigned world_size) {
  if (!plan) return {};
  std::vector<StageSpec> specs = specs_of(plan->upstream, world_size);
  StageList added(world_size);
  plan->step(added);
  std::ranges::move(added.specs, std::back_inserter(specs));
  return specs;
}

void run_inside_streams(std::vector<StageSpec>& chain, unsigned world_size) {
  const std::ptrdiff_t up_to_batch =
      stages_up_to_last(chain, [](const StageSpec& spec) { return spec.global && spec.role == Role::batch; });
  if (up_to_batch == 0) return;
  std::vector<StageSpec> after(chain.begin() + up_to_batch - 1, chain.end());
  const std::uint64_t batch = after.front().number.value_or(0);
  chain.resize(up_to_batch - 1);

  // The last maps stay behind the merge, where they share one queue and decode straight into the batch.
  while (chain.back().map && chain.back().preserves.count == Preserves::Count::same) {
    after.insert(after.begin(), std::move(chain.back()));
    chain.pop_back();
  }
  // Each stream starts its next pass by itself, early enough that no row or batch is cut short for it.
  if (std::ranges::any_of(after, [](const StageSpec& spec) {
        return spec.role == Role::with_epoch || is_endless_repeat(spec);
      })) {
    const std::ptrdiff_t one_pass = stages_up_to_last(chain, [](const StageSpec& spec) {
      return spec.role == Role::merge || spec.role == Role::mix || spec.role == Role::cache ||
             spec.role == Role::slice || spec.role == Role::repeat;
    });
    chain.insert(chain.begin() + one_pass, StageSpec{.description = "repeat(in streams)",
                                                     .preserves = Preserves::everything(),
                                                     .needs = StageSpec::Needs::endless_input});
    std::erase_if(after, is_endless_repeat);
  }
  std::set<unsigned> totals;
  remove_merges(chain, totals, world_size);
  const unsigned streams = number_of_streams(totals, batch, world_size);
  if (chain.back().global) chain.back().exact_labels = sorted_steps * (batch / streams);
  chain.push_back(rounds_spec(streams));
  std::ranges::move(after, std::back_inserter(chain));
}

void split_folds_evenly(std::vector<StageSpec>& chain) {
  const auto split = std::ranges::adjacent_find(chain, [](const StageSpec& first, const StageSpec& second) {
    return first.role == Role::split_evenly && first.open && second.role == Role::read;
  });
  if (split == chain.end()) return;
  std::vector<Fold> folds;
  std::vector<std::string> names;
  for (auto spec = split + 2; spec != chain.end() && (spec->fold || keeps_samples(*spec));) {
    if (!spec->fold) {
      ++spec;
      continue;
    }
    folds.push_back(spec->fold.value());
    names.push_back(spec->description);
    spec = chain.erase(spec);
  }
  if (folds.empty()) return;
  split->members = std::make_shared<FoldMembers>(std::move(folds));
  chain.insert(split + 2, fold_spec(split->members, cat("evenly(", join(names), ")")));
}

}  // namespace wds::detail
