// The stages that pack samples into rows, or cut recordings into windows.

#include "core/field_names.hpp"
#include "pipeline/plan.hpp"
#include "values/exceptions.hpp"

namespace wds::python {
namespace {

std::vector<AlignedField> aligned_in(const Arguments& given) {
  std::vector<AlignedField> aligned;
  for (const nb::handle entry : given["aligned"]) {
    const Arguments field(entry);
    aligned.push_back(
        {field.text("name"), field.optional<double>("fill"), field.optional<double>("separator")});
  }
  return aligned;
}

/// The fields in which lists of numbers stand for arrays.
std::vector<std::string> token_fields_in(const Arguments& given) {
  std::vector<std::string> names{given.text("field")};
  for (const AlignedField& field : aligned_in(given)) names.push_back(field.name);
  return names;
}

/// A list or an array of ranges, as Python holds it.
std::vector<TimeRange> ranges_from(nb::handle object) {
  const bool is_lazy = PyIter_Check(object.ptr()) != 0;
  Value ranges = storable_from(is_lazy ? nb::list(object) : object);
  if (ranges.kind() == Value::Kind::list)  // Its pairs are arrays.
    ranges = storable_from(nb::module_::import_("numpy").attr("asarray")(to_python(ranges)));
  return time_ranges(ranges);
}

RangesOf ranges_function_in(const Arguments& given) {
  if (!given.has("ranges")) return {};
  if (!nb::isinstance<nb::str>(given["ranges"])) {
    return [function = given.function("ranges")](const Sample& sample) {
      return with_python([&] { return ranges_from(function.get()(to_python(sample))); });
    };
  }
  return [field = given.text("ranges")](const Sample& sample) {
    const Value& value = sample[stored_name(sample.fields, field)];
    if (value.kind() != Value::Kind::object) return ranges_in(field)(sample);
    return with_python([&] { return ranges_from(object_in(value)); });
  };
}

}  // namespace

Plan add_packed(const Plan& plan, const Arguments& given) {
  const PackOptions options{given.optional<double>("separator"), given.get<double>("fill"),
                            given.choice<LastBatch>("last", {"keep", "drop"}), aligned_in(given)};
  return plan.with_own_arrays(token_fields_in(given))
      .then(detail::packed_step(given.text("field"), given.get<std::size_t>("length"), options));
}

Plan add_packed_samples(const Plan& plan, const Arguments& given) {
  SamplePackOptions options{given.optional<double>("separator"), given.get<double>("fill"), aligned_in(given),
                            given.get<std::size_t>("window")};
  if (given.has("length_of")) {
    options.length_of = [function = given.function("length_of")](const Sample& sample) {
      return with_python([&] {
        nb::dict result;
        result["the length"] = function.get()(to_python(sample));
        return Arguments(result).get<std::uint64_t>("the length");
      });
    };
  }
  return plan.with_own_arrays(token_fields_in(given), Plan::Others::stay)
      .then(detail::packed_samples_step(given.text("field"), given.get<std::size_t>("length"), options));
}

Plan add_windows(const Plan& plan, const Arguments& given) {
  const WindowOptions options{given.optional<double>("seconds"),
                              given.optional<std::size_t>("count"),
                              given.choice<WindowStart>("start", {"random", "beginning", "spread"}),
                              given.optional<double>("step"),
                              ranges_function_in(given),
                              given.get<double>("tolerance")};
  const std::vector<Decoder> decoders = decoders_from(given["decoders"]);
  std::vector<std::string> arrays;
  bool calls_python = false;
  for (const nb::handle entry : given["decoders"]) {
    const Arguments decoder(entry);
    calls_python = calls_python || decoder.text("kind") == "decoder";
    if (decoder.text("kind") != "series") continue;
    const Arguments own = decoder.nested("arguments");
    for (const std::string& name : field_alternatives({own.text("field"), own.text("times")}))
      arrays.push_back(is_field_pattern(name) ? name : "*." + name);
  }
  Plan longer = plan.with_own_arrays(arrays).then(detail::windows_step(decoders, options));
  longer.holds_objects = longer.holds_objects || calls_python;
  return longer;
}

}  // namespace wds::python
