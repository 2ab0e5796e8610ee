#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "pipeline/resume/continuation.hpp"
#include "pipeline/stages/implied.hpp"
#include "pipeline/stages/mix_history.hpp"
#include "pipeline/stages/mixture.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

void check_weights(std::size_t branches, const Schedule& schedule) {
  std::optional<std::uint64_t> last;
  for (const auto& [from, weights] : schedule.phases) {
    if (last ? from <= *last : from != 0)
      throw UsageError(cat("a schedule must start at 0 and ascend, but has ", from,
                           last ? cat(" after ", *last) : " first", "; correct its counts"));
    last = from;
    if (weights.size() != branches)
      throw UsageError(
          cat("mix() has ", branches, " branches and ", weights.size(), " weights; give one for each"));
    if (std::ranges::any_of(weights, [](double weight) { return !std::isfinite(weight) || weight < 0; }) ||
        std::ranges::max(weights) == 0)
      throw UsageError(
          cat("mix() has the weights ", join(weights), "; give finite ones of 0 or more, not all 0"));
  }
}

/// The weight of each source in a mixture's identity. A mixture that has none gives 1 to each.
std::map<std::string, double> weights_in(const Identity& mixture) {
  std::map<std::string, double> weights;
  for (const std::string name : mixture.at("sources"))
    weights.emplace(name,
                    mixture.at("weights").empty() ? 1 : mixture["weights"].at(weights.size()).get<double>());
  return weights;
}

class Mixture final : public Stage {
 public:
  Mixture(std::vector<PlanPtr> branches, Mixing mixing)
      : Stage("mix", {.seeds = true,
                      .values = !mixing.amount_of,
                      .rows = true,
                      .reads_to_end = mixing.rule != WhenExhausted::stop,
                      .rereads = Preserves::Rereads::nothing}),
        branches_(std::move(branches)),
        mixing_(std::move(mixing)) {}

  // The later stages depend on the last three facts, so another source must not change them.
  Identity identity(const Facts& own) const override {
    constexpr std::array orders{"mix", "round_robin", "concat", "mix_by_amount"};
    constexpr std::array rules{"stop", "drop", "repeat"};
    const std::vector<Schedule::Phase>& phases = mixing_.weights.phases;
    Identity later = Identity::array();
    for (std::size_t i = 1; i < phases.size(); ++i) later.push_back({phases[i].from, phases[i].weights});
    return {{"stage", orders.at(static_cast<std::size_t>(mixing_.order))},
            {"rule", rules.at(static_cast<std::size_t>(mixing_.rule))},
            {"sources", names_},
            {"weights", phases.empty() ? std::vector<double>() : phases[0].weights},
            {"schedule", later},
            {"endless", own.endless()},
            {"resampled", own.partition.method == Partition::Method::resampled},
            {"padded", own.pads_gaps}};
  }

  void add_to(Chain& chain, std::span<const StagePtr> /*earlier*/) const override {
    const auto named = std::make_shared<Mixture>(*this);
    std::vector<Chain> branches;
    std::vector<Facts> inputs;
    std::size_t unnamed = 0;
    for (const PlanPtr& plan : branches_) {
      Chain& branch = branches.emplace_back(plan, chain.setup, chain.stream_totals);
      if (mixing_.rule == WhenExhausted::repeat) make_endless(branch);
      inputs.push_back(branch.facts());
      named->names_.push_back(inputs.back().name.empty() ? cat(unnamed++) : inputs.back().name);
      chain.has_lost_merge = chain.has_lost_merge || branch.has_lost_merge;
      chain.warnings.insert(chain.warnings.end(), branch.warnings.begin(), branch.warnings.end());
    }
    chain.links.push_back({named, facts_of_mixture(inputs, mixing_), std::move(branches)});
    chain.end_of_pass = chain.links.size();
  }

  void configure(Node& node) const override { node.exact_labels = MixHistory::outputs_between_checkpoints; }
  void demand(const Node& /*node*/, Demand& demand) const override { demand.once_per_epoch = false; }

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return open_mixture(node, scope, mixing_);
  }

  void report(const Node& node, const Scope& scope, std::vector<SourceReport>& reports) const override {
    report_branches(node, mixing_, scope, reports);
  }

  std::set<std::string> changeable() const override { return {"sources", "weights", "schedule"}; }

  void accept_change(const Identity& saved, const Node& node, Continuation& run) const override {
    Identity before = node.identity;
    before.update(saved);
    const auto had = weights_in(before);
    const auto has = weights_in(node.identity);
    const std::size_t known = run.sentences.size();
    bool gains = false;
    bool loses = false;
    for (const std::string& source : names_) {
      const double old = had.contains(source) ? had.at(source) : 0;
      gains = gains || (old == 0 && has.at(source) > 0);
      if (!had.contains(source)) {
        run.sentences.push_back(cat("the source ", quote(source), " has been added"));
      } else if (old != has.at(source)) {
        run.sentences.push_back(cat("the weight of the source ", quote(source), " has changed from ", old,
                                    " to ", has.at(source)));
      }
    }
    for (const auto& [source, weight] : had) {
      loses = loses || (weight > 0 && (!has.contains(source) || has.at(source) == 0));
      if (!has.contains(source))
        run.sentences.push_back(cat("the source ", quote(source), " has been removed"));
    }
    if (before["schedule"] != node.identity["schedule"])
      run.sentences.emplace_back("the schedule of a mixture has changed");
    if (run.sentences.size() == known)
      run.sentences.emplace_back("the sources of a mixture are in another order");
    run.keep_old_outputs(node, before);
    if (node.facts.endless() || node.demand.is_repeated || run.epoch_had_ended()) return;
    if (loses && mixing_.rule == WhenExhausted::drop) accept_loss_of_source(run);
    if (gains) accept_new_source(node, run);
  }

 private:
  // A mixture whose end is the epoch's end cannot always lose or gain a source on the way.

  static void accept_loss_of_source(Continuation& run) {
    const Facts& facts = run.program.facts();
    if (!facts.in_lockstep() || (run.states[0].job.world_size == 1 && facts.partition.streams == 0)) return;
    if (!facts.uneven_steps_accepted) {
      refuse_state(
          "the ranks have unequal amounts left of the source that is to go, so they would end apart and "
          "hang; finish the epoch with it, or add uneven_steps() and train under Join");
    }
    run.leaves_streams_unequal = run.leaves_streams_unequal || !facts.endless();
  }

  static void accept_new_source(const Node& node, const Continuation& run) {
    for (const State& state : run.states) {
      for (const auto& [stream, point] : Continuation::points_of(node, state)) {
        if (point.position == never || point.part > 0)
          refuse_state(
              "the mixture has reached its end in this epoch; finish the epoch, and add the source then");
      }
    }
  }

  std::vector<PlanPtr> branches_;
  Mixing mixing_;
  std::vector<std::string> names_;  // Of the branches, once they have been checked.
};

}  // namespace

std::uint64_t amount_in(const Sample& sample, const std::string& field) {
  const Value* value = sample.fields.find(field);
  const std::optional<Value::Kind> kind = value != nullptr ? std::optional(value->kind()) : std::nullopt;
  if (kind == Value::Kind::bytes) return value->bytes().size();
  if (kind == Value::Kind::text) return value->text().size();
  if (kind == Value::Kind::list) return value->list().size();
  if (kind == Value::Kind::array) return length_of(sample, field);
  throw UsageError(cat(sample.place(), ": mix_by_amount needs an array, a list or a text in ", quote(field),
                       ", and the sample has the fields ", printable(join(sample.fields.names())),
                       "; make that field in each source, before the mixture"));
}

Step mix_step(std::vector<PlanPtr> branches, Mixing mixing) {
  if (branches.empty()) throw UsageError("there is nothing to mix; give at least one pipeline");
  const bool has_weights = mixing.order == Mixing::Order::random || mixing.order == Mixing::Order::by_amount;
  if (has_weights && mixing.weights.phases.empty()) mixing.weights = std::vector<double>(branches.size(), 1);
  check_weights(branches.size(), mixing.weights);
  return step_of(Mixture(std::move(branches), std::move(mixing)));
}

}  // namespace wds::detail
