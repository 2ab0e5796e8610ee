#include "pipeline/resume/continuation.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "pipeline/resume/shard_listing.hpp"

namespace wds::detail {
namespace {

bool agree(const Identity& saved, const Identity& own, const std::set<std::string>& ignored = {}) {
  const auto settings = saved.items();
  return std::all_of(settings.begin(), settings.end(), [&](const auto& setting) {
    return ignored.contains(setting.key()) || own.value(setting.key(), Identity()) == setting.value();
  });
}

std::string in_words(std::span<const Identity> stages) {
  std::vector<std::string> words;
  for (const Identity& stage : stages) words.push_back(describe(stage));
  return join(words, " ");
}

/// Names the stages between the first and the last that `matches(saved, own)` refuses.
template <class Matches>
std::string difference_in(const std::vector<Identity>& before, const std::vector<Identity>& now,
                          Matches matches) {
  const auto [first_before, first_now] = std::ranges::mismatch(before, now, matches);
  const auto [last_before, last_now] =
      std::mismatch(before.rbegin(), std::make_reverse_iterator(first_before), now.rbegin(),
                    std::make_reverse_iterator(first_now), matches);
  const std::string had = in_words({first_before, last_before.base()});
  const std::string has = in_words({first_now, last_now.base()});
  if (had.empty()) return has.empty() ? "" : cat("this loader has ", has, ", which the state lacks");
  return has.empty() ? cat("it has ", had, ", which this loader lacks")
                     : cat("it has ", had, " where this loader has ", has);
}

/// The saved job's outline, with the sources that earlier changes have removed.
Outline outline_with_retired(const std::vector<State>& states) {
  // Gathered states hold long listings only once.
  const auto found = std::ranges::find_if(states, [](const State& state) {
    return std::ranges::none_of(state.job.outline.sources,
                                [](const auto& source) { return source.second.listing.empty(); });
  });
  const State& state = found != states.end() ? *found : states[0];
  Outline outline = state.job.outline;
  if (!state.progress.changes) return outline;
  const Outline& retired = state.progress.changes->retired;
  outline.pipeline.insert(retired.pipeline.begin(), retired.pipeline.end());
  outline.sources.insert(retired.sources.begin(), retired.sources.end());
  return outline;
}

}  // namespace

Outline outline_of(const Program& program, const ShardLists& lists) {
  Outline outline{program.identities};
  for (std::size_t i = 0; i < lists.size(); ++i) {
    ShardIdentity& source = outline.sources[program.facts().sources[i]->name] = identify({lists[i]});
    source.each_count = source.each_size = {};  // The state has them for all sources together.
    source.listing = listing_of(*lists[i]);
  }
  return outline;
}

// A mixture's identity names its sources, so a path that only one of the two has shows there.
std::string difference_between(const Identities& saved, const Identities& own) {
  for (const auto& [path, stages] : own) {
    if (!saved.contains(path)) continue;
    const auto matches = [](const Identity& old, const Identity& now) { return agree(old, now); };
    if (std::string found = difference_in(saved.at(path), stages, matches); !found.empty()) return found;
  }
  return "";
}

Continuation::Continuation(const std::vector<State>& saved_states, const JobIdentity& job,
                           const Program& own_program, const ShardLists& lists)
    : states(saved_states), program(own_program), job_(job), retired_(outline_with_retired(states)) {
  const JobIdentity& old = states[0].job;
  change = {.epoch = states[0].progress.position.epoch,
            .fixed_world_size_reason = old.fixed_world_size_reason};
  compare_stages(retired_.pipeline);
  const bool has_same_names = old.shards.agrees_on("names", job.shards);
  if (retired_.sources.empty() && !has_same_names)
    refuse_state(
        "the state is of an older version; resume the old job from it, take a step, and save it anew");
  const bool ends_a_mixture = std::ranges::any_of(
      changed_, [](const Node* node) { return node->inputs.size() > 1 && !node->facts.endless(); });
  const bool changes_settings = !changed_.empty();
  for (std::size_t i = 0; i < lists.size() && (changes_settings || !has_same_names); ++i) {
    const Source& source = *program.facts().sources[i];
    if (retired_.sources.contains(source.name))
      compare_shards(source, retired_.sources[source.name], *lists[i]);
  }
  fix_world_size_for_added_shards();
  if (changes_settings && epoch_had_ended() && (!lengthens_epoch || ends_a_mixture))
    sentences.push_back(
        cat("epoch ", change.epoch, " had ended, so new settings and sources hold from the next one"));
  std::erase_if(retired_.pipeline, [&](const auto& own) { return job.outline.pipeline.contains(own.first); });
  std::erase_if(retired_.sources, [&](const auto& own) { return job.outline.sources.contains(own.first); });
}

void Continuation::compare_stages(const Identities& saved) {
  for (const auto& [path, stages] : program.identities) {
    if (!saved.contains(path)) continue;
    const std::vector<const Node*>& nodes = program.nodes_of_identities.at(path);
    const auto matches = [&, first = stages.data()](const Identity& old, const Identity& own) {
      const Node* node = nodes[&own - first];
      return agree(old, own, node != nullptr ? node->stage->changeable() : std::set<std::string>());
    };
    if (const std::string found = difference_in(saved.at(path), stages, matches); !found.empty())
      refuse_state(
          cat("the state was saved with another pipeline: ", found, "; undo that change, or start afresh"));
    for (std::size_t i = 0; i < stages.size(); ++i) {
      const Identity& old = saved.at(path)[i];
      if (!agree(old, stages[i])) nodes[i]->stage->accept_change(old, *nodes[i], *this);
    }
  }
}

void Continuation::compare_shards(const Source& source, const ShardIdentity& saved, const ShardList& shards) {
  const ShardIdentity& own = job_.outline.sources.at(source.name);
  if (saved.agrees_with(own)) return;
  const std::size_t slash = source.name.rfind('/');  // A source's name is its path and a number.
  const std::string name = job_.outline.sources.size() == 1 ? "the dataset"
                           : slash == std::string::npos     ? "the source " + source.name
                                                        : "the source " + quote(source.name.substr(0, slash));
  const auto runs = find_listed(saved.listing, shards);
  std::optional<ShardList> old = runs ? part_of(shards, *runs, false) : std::nullopt;
  const std::size_t added = old ? shards.size() - old->size() : 0;
  if (!runs || !old || old->empty() ||
      !saved.agrees_with(identify({std::make_shared<const ShardList>(std::move(*old))}))) {
    refuse_state(cat("some shards of ", name, " have been removed, reordered or rewritten: it had ",
                     saved.describe("names"), ", and now has ", own.describe("names"),
                     "; shards may only be added; undo that change, or start afresh"));
  }
  sentences.push_back(cat(name, " has gained ", added, added == 1 ? " shard" : " shards"));
  add_shards(source, *runs);
}

void Continuation::add_shards(const Source& source, const std::vector<std::uint64_t>& runs) {
  if (source.draws)
    refuse_state("shards cannot be added to a YAML spec that draws them; add a named source instead");
  const Node* taker = std::ranges::find_if(program.nodes, [&](const Node& node) {
                        return node.inputs.empty() && node.facts.sources.at(0).get() == &source;
                      })->demand.takes_new_shards;
  ShardChange& added = change.sources[source.name] = {runs};
  const auto pass = taker != nullptr ? taker->stage->accept_shards(*taker, *this) : change.epoch;
  if (!pass) return;
  const Node& end = taker != nullptr ? *taker->inputs.at(0) : program.last();
  if (!end.facts.is_whole_pass) {
    refuse_state(
        "shards cannot be added to a pass that has slice, cached, or another source's repeat or resample in "
        "it; finish the epoch with the old shards, or add a named source instead");
  }
  added.pass_of = end.ends_pass_of.value();
  added.pass = *pass;
  lengthens_epoch = lengthens_epoch || taker == nullptr;
}

// Each rank begins the added shards when its own streams have ended, so its steps depend on which it has.
void Continuation::fix_world_size_for_added_shards() {
  const Changes* earlier = states[0].progress.changes.get();
  if (in_lockstep(program.facts(), earlier) && !leaves_streams_unequal) return;
  const auto adds_part = [&](const Change& own) {
    return std::ranges::any_of(own.sources, [&](const auto& source) {
      return source.second.pass_of.empty() && source.second.pass == change.epoch;
    });
  };
  if (!adds_part(change) && (earlier == nullptr || std::ranges::none_of(earlier->list, adds_part))) return;
  if (states[0].job.world_size != job_.world_size) {
    refuse_state(
        "where ranks run different numbers of steps, the world size cannot change in an epoch with added "
        "shards; finish the epoch, or change the world size first, take a step, and then add them");
  }
  change.fixed_world_size_reason =
      "shards were added in this epoch, and its ranks reach them at different steps";
}

void Continuation::keep_old_outputs(const Node& node, const Identity& before) {
  if (change.stages.emplace(node.name(), StageChange{before}).second) changed_.push_back(&node);
}

std::map<unsigned, Point> Continuation::points_of(const Node& node, const State& state) {
  std::map<unsigned, Point> points;
  for (const auto& [stream, newest] : state.progress.logs.newest_of(node.progress)) {
    const auto& [id, log] = newest;
    // Any label above zero stands for an output, and a zero for the end.
    const bool has_ended = log->passed() > 0 && log->count_of(log->passed() - 1) == 0;
    points[stream] = {id.pass, id.part, has_ended ? never : log->passed()};
  }
  return points;
}

bool Continuation::epoch_had_ended() const {
  return std::ranges::all_of(states, [](const State& state) { return state.progress.position.finished; });
}

void Continuation::apply(State& state) const {
  if (!has_change()) return;
  EpochProgress& progress = state.progress;
  if (lengthens_epoch) progress.position.finished = false;
  const bool needs_logs = !changed_.empty() || !change.sources.empty();
  if (needs_logs && !progress.logs_are_complete &&
      (!progress.position.finished || program.facts().epochs_continue)) {
    refuse_state(
        "the state was saved before the first step after a start or a resume, so it does not say how far "
        "each source had come; pass the state that that run began with, or one from a later step");
  }
  Changes changes = progress.changes ? *progress.changes : Changes();
  changes.retired = retired_;
  changes.streams_are_unequal = changes.streams_are_unequal || leaves_streams_unequal;
  Change& own = changes.list.emplace_back(change);
  for (const Node* node : changed_) own.stages[node->name()].points = points_of(*node, state);
  progress.changes = std::make_shared<const Changes>(std::move(changes));
  state.job.outline = job_.outline;
  if (!state.job.shards.agrees_on("names", job_.shards)) state.job.shards = job_.shards;
}

}  // namespace wds::detail
