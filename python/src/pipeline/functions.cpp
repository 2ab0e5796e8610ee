// The stages that call a Python function on each item, or that hold Python's objects.

#include <algorithm>

#include "core/cancel.hpp"
#include "core/field_names.hpp"
#include "core/graph_capture.hpp"
#include "core/text.hpp"
#include "pipeline/plan.hpp"
#include "pipeline/runtime/memory_plan.hpp"
#include "pipeline/stages/map_stage.hpp"
#include "values/exceptions.hpp"
#include "values/objects.hpp"
#include "wds/core/error.hpp"
#include "wds/pipeline/adapters.hpp"

namespace wds::python {
namespace {

using namespace detail;

Fields& fields_of(const Item& item, Unit unit) {
  return unit == Unit::sample ? item.as<Sample>().fields : item.as<Batch>().fields;
}

bool has_objects(const Fields& fields) {
  return std::ranges::any_of(fields,
                             [](const Field& field) { return field.value.kind() == Value::Kind::object; });
}

/// A map whose work runs with the interpreter's lock.
MapStage python_stage(const std::string& name, std::optional<Unit> output, Work work) {
  return function_stage(name, output, [work = std::move(work)](Item& item, MapContext& context) {
    throw_if_stopped(context.stop);
    with_python([&] { work(item, context.random); });
  });
}

Plan then_python(const Plan& plan, Step step, std::optional<Unit> output = {}) {
  Plan longer = plan.then(std::move(step), output);
  longer.holds_objects = true;
  return longer;
}

/// The items in a list. Each takes its key from `whole`, if that has the same unit.
std::vector<Item> items_in(nb::handle list, Unit unit, const Item* whole) {
  if (nb::isinstance<nb::dict>(list) || nb::isinstance<nb::str>(list) || !nb::iterable::check_(list))
    nb::raise_type_error("expected a list of items, not %s", nb::inst_name(list).c_str());
  std::vector<Item> items;
  for (const nb::handle element : list) assign(items.emplace_back(), unit, element, whole);
  return items;
}

/// Groups items into a batch whose value is what `collate` makes of their list.
Plan add_group(const Plan& plan, BatchSize size, LastBatch last, const Object& collate) {
  auto gather = [collate, unit = plan.unit](const std::vector<Item>& parts, Item& whole, const Allocator&) {
    Batch labels;
    for (std::size_t i = 0; unit == Unit::sample && i < parts.size(); ++i) {
      const auto& sample = parts[i].as<Sample>();
      labels.keys.push_back(sample.key);
      labels.urls.push_back(sample.url);
      labels.offsets.push_back(sample.offset);
      labels.mask.push_back(!sample.padding);
    }
    Item origin;
    origin.put(std::move(labels));
    with_python([&] {
      nb::list items;
      for (const Item& part : parts) items.append(to_python(part, unit));
      const nb::object result = collate.get() ? collate.get()(Random::key(whole.seed), items) : items;
      assign(whole, Unit::batch, result, &origin);
    });
  };
  Plan longer =
      then_python(plan, group_step(size, last, Unit::batch, std::move(gather), !collate.get()), Unit::batch);
  longer.listed_unit = plan.unit;
  return longer;
}

}  // namespace

// It has no identity, so a state is the same with it and without.
Plan Plan::with_own_arrays(std::vector<std::string> sequences, Others others) const {
  if (!holds_objects) return *this;
  auto work = [sequences = std::move(sequences), others](Item& item, MapContext& context) {
    Fields& fields = fields_of(item, context.input);
    const auto row_of_batch = [&](DType dtype, Shape shape) {
      return context.memory.row(context.position, context.columns++, dtype, std::move(shape));
    };
    if (!has_objects(fields)) return;
    with_python([&] {
      adopt_sequences(fields, sequences);
      if (others == Others::adopted) adopt_arrays(fields, context.input, row_of_batch);
    });
  };
  MapStage stage("arrays from Python", {.work = std::move(work), .light = true});
  stage.settings = nullptr;
  stage.preserves.rows = true;
  return then(step_of(std::move(stage)));
}

Plan add_map(const Plan& plan, const Arguments& arguments) {
  auto work = [function = SeededFunction(arguments.function("function")), unit = plan.unit](Item& item,
                                                                                            Random& random) {
    assign(item, unit, function(random, to_python(item, unit)), &item);
  };
  return then_python(plan, step_of(python_stage("map", plan.unit, std::move(work))));
}

Plan add_select(const Plan& plan, const Arguments& arguments) {
  auto work = [keep = SeededFunction(arguments.function("keep")), unit = plan.unit](Item& item,
                                                                                    Random& random) {
    if (!with_python([&] { return static_cast<bool>(nb::bool_(keep(random, to_python(item, unit)))); }))
      item.status = Item::Status::rejected;
  };
  return plan.then(select_step("select", std::move(work)));
}

Plan add_flat_map(const Plan& plan, const Arguments& arguments) {
  auto work = [function = SeededFunction(arguments.function("function")), unit = plan.unit](Item& item,
                                                                                            Random& random) {
    std::vector<Item> parts = items_in(function(random, to_python(item, unit)), unit, &item);
    item.memory = 0;
    for (const Item& part : parts) item.memory += detail::memory_of(part, unit);
    item.put(std::move(parts));
  };
  const auto scatter = [](const Item& whole) { return std::move(whole.as<std::vector<Item>>()); };
  const auto ratio = arguments.optional<std::size_t>("ratio");
  return then_python(plan, step_of(python_stage("map", Unit::other, std::move(work))))
      .then(ratio ? fixed_ratio_step(plan.unit, scatter, *ratio)
                  : flatten_step("flat_map", plan.unit, scatter));
}

Plan add_map_dict(const Plan& plan, const Arguments& arguments) {
  std::vector<std::pair<std::string, SeededFunction>> functions;
  for (const nb::handle field : arguments["functions"]) {
    const std::string name = text_of(field);
    functions.emplace_back(name, arguments.nested("functions").function(name.c_str()));
  }
  MapStage stage =
      python_stage("map_dict", plan.unit, [functions, unit = plan.unit](Item& item, Random& random) {
        Fields& fields = fields_of(item, unit);
        Random own = random;
        for (const auto& [written, function] : functions) {
          const std::string name = stored_name(fields, written);
          Random next = own;
          own.bits();  // Each function has a seed of its own, whether or not it takes it.
          fields.set(name, from_python(function(next, to_python(fields[name]))));
          if (function.draws()) random = next;
        }
      });
  stage.preserves.rows = true;
  stage.preserves.keys = true;
  return then_python(plan, step_of(std::move(stage)));
}

Plan add_lookup(const Plan& plan, const Arguments& arguments) {
  auto work = [lookup = SeededFunction(arguments.function("lookup"))](Item& item, Random& random) {
    auto& sample = item.as<Sample>();
    const nb::object found = lookup(random, to_str(sample.key));
    if (found.is_none()) throw DataError("the lookup has nothing for this key; add it, or skip such samples");
    if (!nb::hasattr(found, "keys"))
      nb::raise_type_error("the lookup must return a dict of fields, not %s", nb::inst_name(found).c_str());
    // Later functions may write into what the lookup keeps.
    const nb::object own = unshared(found);
    for (Field& field : sample_from(own).fields) sample.fields.set(field.name, std::move(field.value));
  };
  MapStage stage = python_stage("associate", Unit::sample, std::move(work));
  stage.work.waits = arguments.get<bool>("waits");
  return then_python(plan, step_of(std::move(stage)));
}

Plan add_to_tuple(const Plan& plan, const Arguments& arguments) {
  const std::vector<std::string> names = arguments.texts("names");
  if (names.empty())
    throw UsageError(R"(to_tuple() needs the names of fields, as in to_tuple("jpg", "cls"))");
  Plan longer = plan.then(map_step("to_tuple", plan.unit, [names, unit = plan.unit](Item& item, Random&) {
    Fields elements;
    for (const std::string& name : names) {
      Value value = unit == Unit::sample ? pick(item.as<Sample>(), name) : pick(item.as<Batch>(), name);
      if (unit == Unit::sample && name == "__mask__")
        value = with_python([&] { return kept_object(nb::bool_(value.integer() != 0)); });
      elements.set(element_name(elements.size()), std::move(value));
    }
    fields_of(item, unit) = std::move(elements);
    item.wraps_other = true;
  }));
  longer.holds_objects = plan.holds_objects || std::ranges::count(names, "__mask__") > 0;
  return longer;
}

Plan add_collate(const Plan& plan, const Arguments& arguments, LastBatch last) {
  if (arguments.has("padding"))
    throw UsageError("padding is for the built-in collation; pad in your collate function");
  return add_group(plan, batch_size_in(arguments), last, arguments.function("collate"));
}

Plan add_listed(const Plan& plan, const Arguments& arguments, LastBatch last) {
  return add_group(plan, batch_size_in(arguments), last, {});
}

Plan add_unlisted(const Plan& plan, const Arguments& /*arguments*/) {
  auto scatter = [from = plan.unit, to = plan.listed_unit](const Item& whole) {
    return with_python(
        [&] { return items_in(to_python(whole, from), to, from == Unit::sample ? &whole : nullptr); });
  };
  return then_python(plan, flatten_step("unlisted", plan.listed_unit, std::move(scatter)), plan.listed_unit);
}

Plan add_cached(const Plan& plan, const Arguments& arguments) {
  return plan.then(cached_step(plan.unit == Unit::shard    ? unshare<Shard>
                               : plan.unit == Unit::sample ? unshare<Sample>
                                                           : unshare<Batch>,
                               arguments.choice<Draws>("draws", {"refuse", "keep"})));
}

Plan add_finish(const Plan& plan, const Arguments& arguments) {
  auto work = [finish = arguments.function("finish")](Item& item, MapContext& context) {
    item.memory = detail::memory_of(item, context.input);
    const OutsideGraphCapture outside_capture;
    with_python([&] { item.put(Object(finish.get()(to_python(item, context.input)))); });
  };
  MapStage stage("to_device", {.work = std::move(work), .fills_device = true}, Unit::other);
  stage.settings = nullptr;
  return plan.then(step_of(std::move(stage)), Unit::other);
}

}  // namespace wds::python
