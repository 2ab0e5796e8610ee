// Decoders, and the functions that decode or collate outside a pipeline.

#include <algorithm>

#include "core/text.hpp"
#include "exceptions.hpp"
#include "plan.hpp"
#include "wds/audio.hpp"
#include "wds/core/error.hpp"
#include "wds/image.hpp"

namespace wds::python {
namespace {

template <class Number, std::size_t Size>
std::array<Number, Size> numbers_in(const Arguments& given, const char* name, std::size_t least,
                                    std::array<Number, Size> all) {
  const auto numbers = given.get<std::vector<Number>>(name);
  if (numbers.size() < least || numbers.size() > Size)
    throw UsageError(
        cat(name, " has ", numbers.size(), " numbers; give ", least, least < Size ? cat(" to ", Size) : ""));
  std::ranges::copy(numbers, all.begin());
  return all;
}

image::Format format_in(const Arguments& given) {
  const Arguments format = given.nested("format");
  const image::Format named = image::format_named(format.text("name"));
  return format.get<bool>("exif_rotation") ? named.upright() : named;
}

image::ResizeOptions resize_options_in(const Arguments& given) {
  image::ResizeOptions options{
      .format = format_in(given),
      .interpolation = given.choice<image::Interpolation>("interpolation", {"bilinear", "bicubic"}),
      .dct_scaling = given.get<bool>("dct_scaling")};
  if (!given.has("normalize")) return options;
  const Arguments levels = given.nested("normalize");
  const auto channels = static_cast<std::size_t>(std::min(3, options.format.channels));
  const image::Normalization neutral;
  options.normalize = {numbers_in(levels, "mean", channels, neutral.mean),
                       numbers_in(levels, "deviation", channels, neutral.deviation)};
  return options;
}

Decoder python_decoder(const Arguments& given) {
  Decoder made = decoder(given.text("extensions"), {});
  made.decode = [function = given.function("function")](const Bytes& bytes, DecodeContext& context) {
    return with_python(
        [&] { return from_python(call(function.get(), context.random.bits(), to_python(Value(bytes)))); });
  };
  return made;
}

Decoder decoder_from(const Arguments& spec) {
  const std::string kind = spec.text("kind");
  const Arguments given = spec.nested("arguments");
  if (kind == "decoder") return python_decoder(given);
  if (kind == "audio.decoder") return audio::decoder();
  if (kind == "image.format") return format_in(given);
  const int size = given.get<int>("size");
  if (kind == "image.resize_center_crop")
    return image::resize_center_crop(given.text("field"), given.get<int>("shorter_side"), size,
                                     resize_options_in(given));
  return image::random_resized_crop(
      given.text("field"), size,
      {numbers_in<double, 2>(given, "scale", 2, {}), numbers_in<double, 2>(given, "ratio", 2, {}),
       given.get<double>("flip"), resize_options_in(given)});
}

nb::object decode_image(nb::handle file, nb::handle arguments) {
  const Arguments given(arguments);
  const Bytes bytes = bytes_from(file);
  const Limits limits = limits_from(given.nested("limits"));
  std::function<Array()> work = [&, format = format_in(given)] {
    return image::decode(bytes, format, limits);
  };
  if (given.has("crop")) {
    const auto box = numbers_in<int, 4>(given, "crop", 4, {});
    work = [&, box, width = given.get<int>("width"), height = given.get<int>("height"),
            options = resize_options_in(given)] {
      return image::decode_resized(bytes, {box[0], box[1], box[2], box[3]}, width, height, options, limits);
    };
  }
  const Array picture = [&] {
    const Unlocked unlocked;
    return work();
  }();
  return to_python(picture);
}

nb::object decode_sample(nb::handle object, nb::handle arguments) {
  const Arguments given(arguments);
  const std::vector<Decoder> decoders = decoders_from(given["decoders"]);
  const DecodeContext context{Random(given.get<std::uint64_t>("seed")), limits_from(given.nested("limits"))};
  Sample sample = sample_from(object);
  {
    const Unlocked unlocked;
    decode(sample, decoders, context);
  }
  return to_python(sample);
}

nb::object collate_samples(nb::handle objects, nb::handle arguments) {
  const Padding padding = padding_from(Arguments(arguments));
  std::vector<Sample> samples;
  for (const nb::handle object : objects)
    adopt_arrays(samples.emplace_back(sample_from(object)).fields, Unit::sample, padding.fields);
  return to_python(collate(std::move(samples), padding));
}

}  // namespace

std::vector<Decoder> decoders_from(nb::handle list) {
  std::vector<Decoder> decoders;
  for (const nb::handle spec : list) decoders.push_back(decoder_from(Arguments(spec)));
  return decoders;
}

void bind_codecs(nb::module_& module) {
  module.def("decode", decode_sample).def("decode_image", decode_image).def("collate", collate_samples);
}

}  // namespace wds::python
