#include "pipeline/resume/continuation.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "pipeline/resume/differences.hpp"
#include "pipeline/runtime/periods.hpp"

namespace wds::detail {
namespace {

/// Whether `node`, or a stage before it, has one of the roles.
bool has_role(const Node& node, std::initializer_list<Role> roles) {
  return std::ranges::count(roles, node.spec.role) > 0 ||
         std::ranges::any_of(node.inputs, [&](const Node* input) { return has_role(*input, roles); });
}

/// Works out the `Change` that all states share, and then each one's own points.
class ChangeMaker {
 public:
  ChangeMaker(const std::vector<State>& states, const Program& program, const Outline& saved)
      : states_(states), program_(program), saved_(saved), change_{states[0].progress.position.epoch} {
    change_.fixed_world_size_reason = states[0].job.fixed_world_size_reason;
    for (const Node& node : program.nodes) {
      for (const Node* input : node.inputs) next_[input] = &node;
    }
  }

  void change_settings(const Node& node, const Settings& now) {
    const Settings& before = saved_.stages.at(node.name());
    if (node.spec.role == Role::with_epoch && later(node, {Role::repeat, Role::mix, Role::cache}) != nullptr)
      refuse_state(
          "only the last with_epoch of a pipeline may change its length; give the others their old ones");
    if (node.spec.role == Role::mix && !node.facts.endless() && later(node, {Role::repeat}) == nullptr)
      check_finite_mixture(node, before, now);
    if (node.spec.role == Role::with_epoch && node.is_only_mapped && now.number > before.number)
      lengthens_epoch_ = true;
    change_.stages[node.name()] = {before};
    stages_.push_back(&node);
  }

  void add_shards(const Source& source, const std::vector<std::uint64_t>& runs, bool is_resized) {
    const Node& first = *std::ranges::find_if(program_.nodes, [&](const Node& node) {
      return node.inputs.empty() && node.facts.sources.at(0).get() == &source;
    });
    if (source.draws)
      refuse_state("shards cannot be added to a YAML spec that draws them; add a named source instead");
    ShardChange& added = change_.sources[source.name] = {runs};
    if (const Node* resample = later(first, {Role::resample})) {
      if (change_.stages.emplace(resample->name(), StageChange()).second) stages_.push_back(resample);
      return;
    }
    const Node* repeat = later(first, {Role::repeat});
    const Node& pass = repeat != nullptr ? *repeat->inputs.at(0) : program_.last();
    if (has_role(pass, {Role::slice, Role::cache, Role::with_epoch, Role::repeat, Role::resample})) {
      refuse_state(
          "shards cannot be added to a pass that has slice, cached, or another source's repeat or resample "
          "in it; "
          "finish the epoch with the old shards, or add a named source instead");
    }
    added.pass_of = pass.ends_pass_of.value();
    added.pass = repeat != nullptr ? furthest_pass(*repeat) : change_.epoch;
    lengthens_epoch_ = lengthens_epoch_ || repeat == nullptr;
    const bool is_even = in_lockstep(program_.facts(), states_[0].progress.changes.get());
    if (repeat != nullptr || (is_even && !leaves_streams_unequal_)) return;
    if (is_resized) {
      refuse_state(
          "where ranks run different numbers of steps, shards cannot be added while the world size changes; "
          "change the world size first, take a step, and then add them");
    }
    change_.fixed_world_size_reason =
        "shards were added in this epoch, and its ranks reach them at different steps";
  }

  /// Adds the change to a state.
  void apply(State& state, const Outline& retired) const {
    EpochProgress& progress = state.progress;
    if (lengthens_epoch_) progress.position.finished = false;
    if (!progress.logs_are_complete && (!progress.position.finished || program_.epochs_continue)) {
      refuse_state(
          "the state was saved before the first step after a start or a resume, so it does not say how far "
          "each "
          "source had come; pass the state that that run began with, or one from a later step");
    }
    Changes changes = progress.changes ? *progress.changes : Changes();
    changes.retired = retired;
    changes.streams_are_unequal = changes.streams_are_unequal || leaves_streams_unequal_;
    Change& own = changes.list.emplace_back(change_);
    for (const Node* node : stages_) own.stages[node->name()].points = points_of(*node, state);
    progress.changes = std::make_shared<const Changes>(std::move(changes));
  }

 private:
  /// The nearest stage after `node` that has one of the roles.
  const Node* later(const Node& node, std::initializer_list<Role> roles) const {
    const auto next = next_.find(&node);
    if (next == next_.end()) return nullptr;
    return std::ranges::count(roles, next->second->spec.role) > 0 ? next->second
                                                                  : later(*next->second, roles);
  }

  static std::map<unsigned, Point> points_of(const Node& node, const State& state) {
    std::map<unsigned, Point> points;
    for (const auto& [stream, newest] : state.progress.logs.newest_of(node.progress)) {
      const auto& [id, log] = newest;
      points[stream] = {id.pass, id.part, ProgressLog::first_free(*log)};
    }
    return points;
  }

  /// The last pass that any stream has begun. All ranks must agree on it, or they would split unlike lists.
  std::uint64_t furthest_pass(const Node& repeat) const {
    if (states_.size() < states_[0].job.world_size &&
        !is_alike_on_all_ranks(repeat, states_[0].job, program_))
      refuse_state("adding shards takes the states of all the old ranks; pass them all to each rank");
    std::optional<std::uint64_t> furthest;
    for (const State& state : states_) {
      for (const auto& [stream, newest] : state.progress.logs.newest_of(repeat.counts)) {
        const auto& [id, log] = newest;
        furthest = std::max(furthest.value_or(0), number_of_pass(repeat, id.pass, log->passed()));
      }
    }
    return furthest.value_or(never);
  }

  static std::set<std::string> sources_in_use(const Settings& settings) {
    std::set<std::string> names;
    for (std::size_t i = 0; i < settings.names.size(); ++i) {
      if (i >= settings.weights.size() || settings.weights[i] > 0) names.insert(settings.names[i]);
    }
    return names;
  }

  /// A mixture whose end is the epoch's end cannot always gain or lose a source on the way.
  void check_finite_mixture(const Node& node, const Settings& before, const Settings& now) {
    if (std::ranges::all_of(states_, [](const State& state) { return state.progress.position.finished; }))
      return;
    const std::set<std::string> had = sources_in_use(before);
    const std::set<std::string> has = sources_in_use(now);
    const Facts& facts = program_.facts();
    const bool has_one_stream = states_[0].job.world_size == 1 && facts.partition.streams == 0;
    const bool ends_apart = !std::ranges::includes(has, had) &&
                            node.spec.mixing.rule == WhenExhausted::drop && facts.in_lockstep() &&
                            !has_one_stream;
    if (ends_apart && !facts.uneven_steps_accepted) {
      refuse_state(
          "the ranks have unequal amounts left of the source that is to go, so they would end apart and "
          "hang; "
          "finish the epoch with it, or add uneven_steps() and train under Join");
    }
    if (ends_apart && !facts.endless()) {
      leaves_streams_unequal_ = true;
      if (!facts.partition.global)
        change_.fixed_world_size_reason =
            "a source was removed in this epoch, so its streams end at different times";
    }
    for (const State& state : states_) {
      for (const auto& [stream, point] : points_of(node, state)) {
        if (!std::ranges::includes(had, has) && (point.position == never || point.part > 0))
          refuse_state(
              "the mixture has reached its end in this epoch; finish the epoch, and add the source then");
      }
    }
  }

  const std::vector<State>& states_;
  const Program& program_;
  const Outline& saved_;
  Change change_;
  std::map<const Node*, const Node*> next_;
  std::vector<const Node*> stages_;
  bool lengthens_epoch_ = false;
  bool leaves_streams_unequal_ = false;
};

template <class Value>
void erase_keys(std::map<std::string, Value>& map, const std::map<std::string, Value>& keys) {
  std::erase_if(map, [&](const auto& entry) { return keys.contains(entry.first); });
}

}  // namespace

std::vector<std::string> record_changes(std::vector<State>& states, const JobIdentity& job,
                                        const Program& program, const ShardLists& lists) {
  const JobIdentity old = states[0].job;
  for (const State& state : states) {
    if (state.job.pipeline != old.pipeline || state.job.shards.names != old.shards.names)
      refuse_state("the states are of different jobs; pass those of one checkpoint");
  }
  std::vector<std::string> sentences;
  const bool was_finished =
      std::ranges::all_of(states, [](const State& state) { return state.progress.position.finished; });
  const bool is_same = old.pipeline == job.pipeline && old.shards.names == job.shards.names;
  if (!is_same && old.outline.chains.empty())
    refuse_state(
        "the state is of an older version; resume the old job from it, take a step, and save it anew");
  if (!is_same) {
    Outline saved = outline_with_retired(states);
    Differences found = differences_from(saved, job, program, lists);
    if (!found.obstacle.empty()) refuse_state(found.obstacle + "; undo that change, or start afresh");
    ChangeMaker maker(states, program, saved);
    for (const Node* node : found.stages) maker.change_settings(*node, job.outline.stages.at(node->name()));
    for (const auto& source : program.facts().sources) {
      if (const auto runs = found.added_shards.find(source->name); runs != found.added_shards.end())
        maker.add_shards(*source, runs->second, old.world_size != job.world_size);
    }
    Outline retired = saved;
    erase_keys(retired.chains, job.outline.chains);
    erase_keys(retired.stages, job.outline.stages);
    erase_keys(retired.sources, job.outline.sources);
    for (State& state : states) {
      maker.apply(state, retired);
      state.job.pipeline = job.pipeline;
      state.job.shards = job.shards;
    }
    sentences = std::move(found.sentences);
    if (was_finished && std::ranges::any_of(found.stages, [&](const Node* node) {
          return states[0].progress.position.finished ||
                 (node->spec.role == Role::mix && !node->facts.endless());
        }))
      sentences.push_back(cat("epoch ", states[0].progress.position.epoch,
                              " had ended, so new settings and sources hold from the next one"));
  }
  if (old.world_size != job.world_size)
    sentences.push_back(cat("the world size has changed from ", old.world_size, " to ", job.world_size));
  return sentences;
}

}  // namespace wds::detail
