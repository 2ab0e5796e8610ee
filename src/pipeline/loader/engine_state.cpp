// The part of the engine that saves and loads states.

#include "core/text.hpp"
#include "pipeline/loader/engine.hpp"
#include "pipeline/loader/optimiser.hpp"
#include "pipeline/loader/resize.hpp"
#include "pipeline/resume/continuation.hpp"
#include "pipeline/resume/restore.hpp"
#include "pipeline/runtime/skip_policy.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"

namespace wds::detail {

Terms Engine::identity() {
  // Only the even split lets counts decide who reads what; elsewhere a rank may simply lack a sidecar.
  const bool even = program().facts().partition.method == Partition::Method::even;
  const ShardIdentity& shards =
      agreed_identity_ ? *agreed_identity_ : agreed_identity_.emplace(identify(in_use_));
  std::vector<std::string> stages;
  for (const auto& [path, identities] : program_->identities)
    std::ranges::transform(identities, std::back_inserter(stages), describe);
  return {{"seed", cat(seed_)},
          {"shards", shards.describe("names")},
          {"pipeline", join(stages, " ")},
          {"sample counts", even ? shards.describe("counts") : ""},
          {"order of the shards that share a file name", shards.describe("places")},
          {"view, or the begins and ends of the shards", shards.describe("ranges")},
          {"option pad_batches", options_.pad_batches ? "it on" : "it off"}};
}

ShardLists Engine::described(const ShardLists& lists) const {
  const bool uses_sidecars = std::ranges::all_of(program_->facts().sources, [](const auto& source) {
    return source->shards.uses_sidecars() && !source->options.read.rename;
  });
  return uses_sidecars ? with_remote_indexes(lists, options_.io) : lists;
}

JobIdentity Engine::job_identity(const Program& program, const ShardLists& described_lists) const {
  return {.seed = cat(seed_),  // It is text, since many JSON tools round large numbers.
          .shards = identify(described_lists),
          .fixed_world_size_reason = program.facts().fixed_world_size_reason,
          .skips = may_skip(options_),
          .rank = rank_.rank,
          .world_size = program.last().demand.rank.world_size,
          .outline = outline_of(program, described_lists)};
}

nlohmann::json Engine::state() {
  program();
  if (!saved_identity_) saved_identity_ = job_identity(*program_, described(in_use_));
  return state_to_json(*saved_identity_, progress_);
}

ShardLists Engine::shards_with(Need need) const {
  ShardLists lists = listed_;
  for (std::size_t i = 0; i < lists.size(); ++i) {
    const Source& source = *program_->facts().sources[i];
    if (source.is_resampled || source.options.need >= need) continue;
    CatalogOptions options = source.options;
    options.need = need;
    lists[i] = std::make_shared<const ShardList>(catalog_shards(source.shards, options, options_.io));
  }
  return lists;
}

Program Engine::program_at(unsigned world_size) {
  try {
    return optimise(check(plan_, {.world_size = world_size}), {.world_size = world_size});
  } catch (const UsageError& error) {
    refuse_state(cat("the state was saved at world size ", world_size,
                     ", where this pipeline would not run: ", error.what()));
  }
}

std::vector<std::string> Engine::resume(const nlohmann::json& saved, bool accepts_changes) {
  const Facts& facts = program().facts();
  nlohmann::json newest = newest_states(saved);
  require_own_threads();
  running_.reset();
  ++ticket_;
  resources_->drop(Resources::Until::next_resume);
  resources_->forget_shared();

  // To change its size, a run first takes all other changes at its old size.
  const unsigned old_size = std::max(1U, newest[0]["world_size"].get<unsigned>());
  const bool resizes = accepts_changes && old_size != rank_.world_size && !facts.partition.global &&
                       options_.process.count == 1;
  const std::optional<Program> at_old_size = resizes ? std::optional(program_at(old_size)) : std::nullopt;
  const Program& old = at_old_size ? *at_old_size : *program_;
  std::vector<State> states = states_from_json(newest, old);

  Need need = states[0].progress.restart() != nullptr ? Need::counts : Need::names;
  if (resizes) {
    for (const auto& source : old.facts().sources) need = std::max(need, source->options.need);
  }
  const ShardIdentity old_shards = states[0].job.shards;
  const auto as_saved = [&](const ShardLists& found) {
    const bool same_shards = !accepts_changes || old_shards.agrees_on("names", identify(found));
    return may_skip(options_) && same_shards ? with_saved_counts(found, old_shards) : found;
  };
  ShardLists lists = as_saved(shards_with(need));
  const ShardLists described_lists = described(lists);
  JobIdentity job = job_identity(old, described_lists);
  for (const State& state : states) require_fixed_steps(state.job, job, facts);
  std::vector<std::string> sentences;
  bool restarts = resizes;
  std::optional<std::uint64_t> changed_in = states[0].progress.changed_in;
  if (accepts_changes) {
    const Continuation continuation(states, job, old, described_lists);
    for (State& state : states) continuation.apply(state);
    sentences = continuation.sentences;
    restarts = restarts || continuation.divides_anew;
    if (restarts || continuation.has_change()) changed_in = continuation.change.epoch;
  }
  require_same_job(states, job, old, described_lists);
  if (old_size != rank_.world_size)
    sentences.push_back(cat("the world size has changed from ", old_size, " to ", rank_.world_size));

  if (restarts) {
    const auto has_more = [](const State& state) { return !state.progress.position.finished; };
    if (need < Need::counts && (facts.epochs_continue || std::ranges::any_of(states, has_more)))
      lists = as_saved(shards_with(Need::counts));
    for (std::size_t i = 0; i < lists.size(); ++i) {
      old.facts().sources[i]->list = lists[i];
      old.facts().sources[i]->draws = facts.sources[i]->draws;
    }
    use_shards(lists);
    Scope scope = probe_scope(0);
    scope.changes = nullptr;
    progress_ = restart_from(states, old, *program_, scope);
  } else {
    progress_ = progress_of(rank_.rank, rank_.world_size, states, old);
  }
  progress_.changed_in = changed_in;
  const SkipCounts& skipped = progress_.skipped;
  if (skipped.samples + skipped.shards > 0 && !progress_.position.finished) {
    warn(cat("the resumed epoch has skipped ", skipped.samples, " samples and the rest of ", skipped.shards,
             " shards so far; they stay skipped, even if they have been mended"));
  }
  resumed_ = true;
  before_start_.reset();
  changed_states_ = progress_.changes ? std::move(newest) : nlohmann::json();
  // Between epochs no position depends on the saved counts, so a shard that has been mended can come back.
  const bool starts_afresh = progress_.position.finished && !facts.epochs_continue &&
                             (facts.in_lockstep() || (restarts && progress_.restart() == nullptr));
  counted_ = progress_.restart() != nullptr ? lists : ShardLists();
  use_shards(starts_afresh ? listed_ : lists);
  if (!starts_afresh && !restarts) saved_identity_ = std::move(job);
  return sentences;
}

}  // namespace wds::detail
