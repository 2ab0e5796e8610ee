// The table of all stages, by the names that Python and C++ share.

#include "pipeline/plan.hpp"

#include <nanobind/stl/string.h>

#include <map>

#include "core/text.hpp"
#include "values/exceptions.hpp"
#include "values/shards.hpp"
#include "wds/core/error.hpp"
#include "wds/format/indexed_dataset.hpp"
#include "wds/pipeline/mix.hpp"
#include "wds/pipeline/sources.hpp"

namespace wds::python {
namespace {

using namespace detail;
using Given = const Arguments&;

LastBatch last_in(Given given) { return given.choice<LastBatch>("last", {"keep", "drop"}); }
Remainder remainder_in(Given given) { return given.choice<Remainder>("remainder", {"pad", "drop", "keep"}); }

Plan start_dataset(const Plan& /*nothing*/, Given given) {
  const DatasetOptions options{
      given.get<std::size_t>("shuffle"),
      given.choice<Split>("split", {"automatic", "shards", "even", "resample", "none"}),
      remainder_in(given),
      given.optional<unsigned>("workers"),
      given.optional<unsigned>("streams"),
      read_options_from(given)};
  return {dataset(shards_from(given.nested("shards")), options).plan(), Unit::sample, Unit::sample};
}

Plan start_global_shuffle(const Plan& /*nothing*/, Given given) {
  const GlobalShuffleOptions options{remainder_in(given), read_options_from(given)};
  return {global_shuffle(shards_from(given.nested("shards")), options).plan(), Unit::sample, Unit::sample};
}

std::function<std::uint64_t(const Item&)> amount_function_in(Given given, Unit unit) {
  if (nb::isinstance<nb::str>(given["amount"])) {
    if (unit != Unit::sample) throw UsageError("only samples are measured by a field; give a function");
    return [field = given.text("amount")](const Item& item) {
      const Value* value = item.as<Sample>().fields.find(field);
      if (value == nullptr || value->kind() != Value::Kind::object)
        return amount_in(item.as<Sample>(), field);
      return with_python([&]() -> std::uint64_t { return nb::len(to_python(*value)); });
    };
  }
  return [amount_of = given.function("amount"), unit](const Item& item) {
    return with_python([&] {
      nb::dict result;
      result["the amount"] = amount_of.get()(to_python(item, unit));
      return Arguments(result).get<std::uint64_t>("the amount");
    });
  };
}

Schedule schedule_in(Given given) {
  Schedule schedule;
  if (!nb::isinstance<nb::dict>(given["weights"])) {
    schedule.phases.push_back({0, given.get<std::vector<double>>("weights")});
    return schedule;
  }
  for (const auto [count, weights] : nb::cast<nb::dict>(given.nested("weights")["phases"])) {
    nb::dict phase;
    phase["a schedule's count"] = count;
    phase["weights"] = weights;
    schedule.phases.push_back({Arguments(phase).get<std::uint64_t>("a schedule's count"),
                               Arguments(phase).get<std::vector<double>>("weights")});
  }
  return schedule;
}

template <Mixing::Order Order>
Plan start_mixture(const Plan& /*nothing*/, Given given) {
  const auto branches = given.get<std::vector<Plan>>("branches");
  std::optional<WhenExhausted> rule;
  if (Order == Mixing::Order::one_after_another) rule = WhenExhausted::drop;
  if (given.has("rule")) rule = given.choice<WhenExhausted>("rule", {"stop", "drop", "repeat"});
  Mixing mixing(Order, rule);
  if (given.has("weights")) mixing.weights = schedule_in(given);
  Plan mixture = branches.empty() ? Plan() : branches[0];
  if (Order == Mixing::Order::by_amount) mixing.amount_of = amount_function_in(given, mixture.unit);
  std::vector<PlanPtr> steps;
  for (const Plan& branch : branches) {
    if (branch.unit != mixture.unit)
      throw UsageError(
          "the branches give different kinds of items; make all give shards, samples or batches");
    mixture.holds_objects = mixture.holds_objects || branch.holds_objects;
    steps.push_back(branch.steps);
  }
  mixture.steps = extend(nullptr, mix_step(std::move(steps), std::move(mixing)));
  return mixture;
}

Plan add_resample(const Plan& plan, Given given) {
  if (!given.has("weight")) return plan.then(resample_step({}));
  return plan.then(resample_step([weight = given.function("weight")](const Shard& shard) {
    return with_python([&] { return static_cast<double>(nb::float_(weight.get()(to_python(shard)))); });
  }));
}

Plan add_shuffle(const Plan& plan, Given given) {
  if (given.has("buffer")) return plan.then(shuffle_step(given.get<std::size_t>("buffer")));
  if (plan.unit == Unit::shard) return plan.then(shuffle_shards_step());
  throw UsageError("only shards are shuffled whole; give a buffer size, as in shuffle(5000)");
}

Plan add_decode(const Plan& plan, Given given) {
  Plan longer = plan.then(decode_step(decoders_from(given["decoders"])));
  for (const nb::handle decoder : given["decoders"])
    longer.holds_objects = longer.holds_objects || Arguments(decoder).text("kind") == "decoder";
  return longer;
}

Plan add_rename(const Plan& plan, Given given) {
  std::vector<Rename> renames;
  for (const nb::handle to : given["renames"])
    renames.push_back({text_of(to), text_of(given["renames"][to])});
  return plan.then(rename_step(plan.unit, std::move(renames)));
}

Plan add_associate(const Plan& plan, Given given) {
  if (!nb::isinstance<IndexedDataset>(given["lookup"])) return add_lookup(plan, given);
  return plan.then(associate_step(nb::cast<const IndexedDataset&>(given["lookup"])));
}

template <bool Held>
Plan add_held_out(const Plan& plan, Given given) {
  return plan.then(held_out_step(given.get<double>("share"), given.get<std::uint64_t>("salt"), Held));
}

Plan add_batched(const Plan& plan, Given given) {
  if (given.has("collate")) return add_collate(plan, given, last_in(given));
  if (plan.unit != Unit::sample)
    throw UsageError("batched(n) takes samples; put it after read_samples(), or give it a collate function");
  return plan.with_own_arrays(padding_from(given).fields)
      .then(batched_step(batch_size_in(given), padding_from(given), last_in(given)), Unit::batch);
}

BucketOf bucket_function_in(Given given) {
  if (nb::isinstance<nb::dict>(given["bucket_of"])) {
    const Arguments rule = given.nested("bucket_of");
    if (!rule.has("limits")) return by_shape(rule.text("field"));
    const auto limits = rule.get<std::vector<double>>("limits");
    return rule.has("axis") ? by_length(rule.text("field"), limits, rule.get<std::size_t>("axis"))
                            : by_aspect_ratio(rule.text("field"), limits);
  }
  return [bucket_of = given.function("bucket_of")](const Sample& sample) {
    return with_python([&] {
      nb::dict result;
      result["the bucket"] = bucket_of.get()(to_python(sample));
      return Arguments(result).get<std::size_t>("the bucket");
    });
  };
}

Plan add_bucketed(const Plan& plan, Given given) {
  return plan.with_own_arrays(padding_from(given).fields)
      .then(
          bucketed_step(bucket_function_in(given), batch_size_in(given), padding_from(given), last_in(given)),
          Unit::batch);
}

Plan add_token_batches(const Plan& plan, Given given) {
  const TokenBatchOptions options{given.get<std::size_t>("window"), padding_from(given),
                                  given.optional<std::size_t>("axis")};
  std::vector<std::string> sequences = options.padding.fields;
  sequences.push_back(given.text("field"));
  return plan.with_own_arrays(sequences).then(
      token_batches_step(given.text("field"), given.get<std::size_t>("tokens"), options), Unit::batch);
}

Plan add_mixup(const Plan& plan, Given given) {
  const MixupOptions options{given.get<double>("mixup_alpha"), given.get<double>("cutmix_alpha"),
                             given.get<double>("probability"), given.get<double>("cutmix_probability"),
                             given.get<double>("label_smoothing")};
  return plan.with_own_arrays().then(
      mixup_step(given.text("pictures"), given.text("labels"), given.get<std::size_t>("classes"), options));
}

Plan add_repeat_each(const Plan& plan, Given given) {
  return plan.with_own_arrays().then(repeat_each_step(given.get<std::size_t>("times")));
}

enum class Takes { anything, shards, samples, batches, samples_or_batches };

struct StageEntry {
  StageEntry(Takes input, Plan (*add_stage)(const Plan&, Given)) : takes(input), add(add_stage) {}

  /// For a stage that gives the unit that it takes.
  StageEntry(Takes input, Step (*step)(Given))
      : takes(input), add([step](const Plan& plan, Given given) { return plan.then(step(given)); }) {}

  Takes takes;
  std::function<Plan(const Plan&, Given)> add;
};

const std::map<std::string, StageEntry>& stage_table() {
  using enum Takes;
  using Count = std::uint64_t;
  static const std::map<std::string, StageEntry> table{
      {"shard_list",
       {anything, [](Given given) { return shard_list_step(shards_from(given.nested("shards"))); }}},
      {"dataset", {anything, start_dataset}},
      {"global_shuffle", {anything, start_global_shuffle}},
      {"mix", {anything, start_mixture<Mixing::Order::random>}},
      {"mix_by_amount", {anything, start_mixture<Mixing::Order::by_amount>}},
      {"named", {anything, [](Given given) { return named_step(given.text("name")); }}},
      {"round_robin", {anything, start_mixture<Mixing::Order::in_turn>}},
      {"concat", {anything, start_mixture<Mixing::Order::one_after_another>}},
      {"split_by_node", {anything, [](Given) { return split_by_node_step(); }}},
      {"split_by_worker", {anything, [](Given) { return split_by_worker_step(); }}},
      {"split_evenly", {shards, [](Given given) { return split_evenly_step(remainder_in(given)); }}},
      {"resample", {shards, add_resample}},
      {"replicated", {anything, [](Given) { return replicated_step(); }}},
      {"uneven_steps", {anything, [](Given) { return uneven_steps_step(); }}},
      {"workers",
       {samples_or_batches, [](Given given) { return workers_step(given.get<unsigned>("count")); }}},
      {"streams",
       {samples_or_batches, [](Given given) { return streams_step(given.get<unsigned>("count")); }}},
      {"shuffle", {anything, add_shuffle}},
      {"read_samples",
       {shards,
        [](const Plan& plan, Given given) {
          return plan.then(read_samples_step(read_options_from(given)), Unit::sample);
        }}},
      {"fields", {samples, [](Given given) { return fields_step(given.texts("names")); }}},
      {"decode", {samples, add_decode}},
      {"map", {anything, add_map}},
      {"flat_map", {anything, add_flat_map}},
      {"repeat_each", {samples, add_repeat_each}},
      {"rename", {samples_or_batches, add_rename}},
      {"map_dict", {samples_or_batches, add_map_dict}},
      {"associate", {samples, add_associate}},
      {"to_tuple", {samples_or_batches, add_to_tuple}},
      {"select", {anything, add_select}},
      {"rsample", {anything, [](Given given) { return rsample_step(given.get<double>("probability")); }}},
      {"held_out", {samples, add_held_out<true>}},
      {"not_held_out", {samples, add_held_out<false>}},
      {"slice",
       {anything,
        [](Given given) {
          return slice_step(given.get<Count>("start"), given.optional<Count>("stop"),
                            given.get<Count>("step"));
        }}},
      {"batched", {anything, add_batched}},
      {"bucketed", {samples, add_bucketed}},
      {"batched_by_tokens", {samples, add_token_batches}},
      {"packed", {samples, add_packed}},
      {"packed_samples", {samples, add_packed_samples}},
      {"windows", {samples, add_windows}},
      {"mixup", {batches, add_mixup}},
      {"listed",
       {anything, [](const Plan& plan, Given given) { return add_listed(plan, given, last_in(given)); }}},
      {"unlisted", {samples_or_batches, add_unlisted}},
      {"unbatched",
       {batches,
        [](const Plan& plan, Given) { return plan.with_own_arrays().then(unbatched_step(), Unit::sample); }}},
      {"repeat", {anything, [](Given given) { return repeat_step(given.optional<Count>("times")); }}},
      {"with_epoch", {anything, [](Given given) { return with_epoch_step(given.get<Count>("items")); }}},
      {"with_length", {anything, [](Given given) { return with_length_step(given.get<Count>("length")); }}},
      {"cached", {anything, add_cached}},
      {"stage", {anything, add_generator}}};
  return table;
}

void require_unit(const std::string& stage, Takes takes, Unit unit) {
  const bool fits =
      takes == Takes::anything || (unit == Unit::shard    ? takes == Takes::shards
                                   : unit == Unit::sample ? takes != Takes::shards && takes != Takes::batches
                                                          : takes >= Takes::batches);
  if (fits) return;
  constexpr std::array wanted{
      "", "shards; put it before read_samples()", "samples; put it after read_samples() and before batched()",
      "batches; put it after batched()", "samples or batches; put it after read_samples()"};
  throw UsageError(cat(stage, "() takes ", wanted.at(static_cast<std::size_t>(takes))));
}

}  // namespace

BatchSize batch_size_in(const Arguments& arguments) {
  if (nb::isinstance<nb::dict>(arguments["size"]) && arguments.nested("size").has("items"))
    return global_batch(arguments.nested("size").get<std::size_t>("items"));
  return arguments.get<std::size_t>("size");
}

Plan Plan::then(Step step, std::optional<Unit> output) const {
  Plan longer = *this;
  longer.steps = extend(steps, std::move(step));
  longer.unit = output.value_or(unit);
  if (longer.unit == Unit::sample) longer.listed_unit = Unit::sample;
  return longer;
}

void bind_plan(nb::module_& module) {
  nb::class_<Plan>(module, "Plan")
      .def(nb::init())
      .def_prop_ro("gives_shards", [](const Plan& plan) { return plan.unit == Unit::shard; })
      .def_prop_ro("gives_batches", [](const Plan& plan) { return plan.unit == Unit::batch; })
      .def("then", [](const Plan& plan, const std::string& name, nb::handle given) {
        const StageEntry& stage = stage_table().at(name);
        require_unit(name, stage.takes, plan.unit);
        return stage.add(plan, Arguments(given));
      });
}

}  // namespace wds::python
