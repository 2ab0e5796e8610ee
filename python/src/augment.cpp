// Augmentations, from their descriptions in Python.

#include "wds/augment.hpp"

#include "module.hpp"
#include "values/arguments.hpp"
#include "values/items.hpp"
#include "wds/core/error.hpp"

namespace wds::python {
namespace {

augment::Warp warp_in(const Arguments& given) {
  return {given.choice<int>("interpolation", {"nearest", "bilinear"}) == 1,
          given.numbers<std::uint8_t, 3>("fill")};
}

augment::Augmentation augmentation_from(const std::string& kind, const Arguments& given) {
  const auto number = [&](const char* name) { return given.get<double>(name); };
  if (kind == "rand_augment")
    return augment::rand_augment({given.get<int>("operations"), given.get<int>("magnitude"), warp_in(given)});
  if (kind == "trivial_augment") return augment::trivial_augment(warp_in(given));
  const double probability = number("probability");
  if (kind == "color_jitter")
    return augment::color_jitter(
        {number("brightness"), number("contrast"), number("saturation"), number("hue"), probability});
  if (kind == "grayscale") return augment::grayscale(probability);
  if (kind == "gaussian_blur")
    return augment::gaussian_blur({given.get<int>("kernel"), given.numbers<double, 2>("sigma"), probability});
  if (kind == "solarize") return augment::solarize(number("threshold"), probability);
  if (kind == "random_erasing") {
    return augment::random_erasing({probability, given.numbers<double, 2>("scale"),
                                    given.numbers<double, 2>("ratio"), number("value"),
                                    given.get<bool>("noise")});
  }
  const auto area = given.numbers<int, 4>("area");
  return augment::fixed({augment::kind_named(given.text("kind")),
                         number("amount"),
                         given.get<int>("kernel"),
                         warp_in(given),
                         {area[0], area[1], area[2], area[3]}},
                        probability);
}

nb::list draw_operations(nb::handle arguments) {
  const Arguments given(arguments);
  Random random(given.get<std::uint64_t>("seed"));
  nb::list drawn;
  const image::Size size(given.get<int>("width"), given.get<int>("height"));
  for (const augment::Operation& operation : augmentations_in(given).at(0).draw(size, random)) {
    const image::Rect& area = operation.area;
    drawn.append(nb::make_tuple(to_python(Value(std::string(augment::name_of(operation.kind)))),
                                operation.amount, nb::make_tuple(area.x, area.y, area.width, area.height)));
  }
  return drawn;
}

nb::object augment_picture(nb::handle object, nb::handle arguments) {
  const Arguments given(arguments);
  Fields fields{{"picture", from_python(object)}};
  adopt_arrays(fields, Unit::sample, {});
  const std::vector<augment::Augmentation> augmentations = augmentations_in(given);
  Random random(given.get<std::uint64_t>("seed"));
  const Array result = [&] {
    const Unlocked unlocked;
    return augment::apply(fields["picture"].array(), augmentations, random);
  }();
  return to_python(result);
}

}  // namespace

std::vector<augment::Augmentation> augmentations_in(const Arguments& arguments) {
  std::vector<augment::Augmentation> all;
  for (const nb::handle entry : arguments["augment"]) {
    const Arguments spec(entry);
    all.push_back(augmentation_from(spec.text("kind"), spec.nested("arguments")));
  }
  return all;
}

void bind_augment(nb::module_& module) {
  module.def("draw_operations", draw_operations).def("augment_picture", augment_picture);
}

}  // namespace wds::python
