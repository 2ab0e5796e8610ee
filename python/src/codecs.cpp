// Decoders, and the functions that decode or collate outside a pipeline.

#include <algorithm>

#include "core/field_names.hpp"
#include "core/shared_library.hpp"
#include "core/text.hpp"
#include "module.hpp"
#include "values/arguments.hpp"
#include "values/exceptions.hpp"
#include "values/items.hpp"
#include "wds/audio.hpp"
#include "wds/core/error.hpp"
#include "wds/image.hpp"
#include "wds/video.hpp"

namespace wds::python {
namespace {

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
  options.check_whole_file = given.get<bool>("check_whole_file");
  options.masks = given.texts("masks");
  options.photos = given.texts("photos");
  options.box = given.get<bool>("box");
  options.augment = augmentations_in(given);
  options.into = given.text("into");
  if (!given.has("normalize")) return options;
  const Arguments levels = given.nested("normalize");
  const auto channels = static_cast<std::size_t>(std::min(3, options.format.channels));
  const image::Normalization neutral;
  options.normalize = {levels.numbers("mean", channels, neutral.mean),
                       levels.numbers("deviation", channels, neutral.deviation)};
  return options;
}

image::Size size_in(const Arguments& given) { return {given.get<int>("width"), given.get<int>("height")}; }

image::CropOptions crop_options_in(const Arguments& given) {
  return {given.numbers<double, 2>("scale"), given.numbers<double, 2>("ratio"), given.get<double>("flip"),
          resize_options_in(given)};
}

image::NativeOptions native_options_in(const Arguments& given) {
  return {given.get<int>("multiple"), given.optional<std::int64_t>("min_pixels"),
          given.get<std::int64_t>("max_pixels"), resize_options_in(given)};
}

TimeRange range_in(const Arguments& given) {
  return {given.get<double>("start"), given.optional<double>("end").value_or(TimeRange().end)};
}

/// Runs `work` on a file's bytes and the limits, while other Python threads go on.
template <class Work>
nb::object read_file(nb::handle file, const Arguments& given, const Work& work) {
  const Bytes bytes = borrowed_bytes(file);
  const Limits limits = limits_from(given.nested("limits"));
  const Value value = [&]() -> Value {
    const Unlocked unlocked;
    return work(bytes, limits);
  }();
  return to_python(value);
}

audio::Conversion conversion_in(const Arguments& given) {
  return {given.optional<int>("rate"), given.optional<int>("channels")};
}

#ifdef WDS_HAS_VIDEO
std::optional<audio::Conversion> sound_in(const Arguments& given) {
  return given.has("sound") ? std::optional(conversion_in(given.nested("sound"))) : std::nullopt;
}

Decoder video_decoder(const std::string& kind, const Arguments& given) {
  if (kind == "video.decoder") return video::decoder(format_in(given), sound_in(given));
  const Arguments own = given.nested("clip");
  const video::ClipOptions clip{
      own.get<int>("frames"),
      own.get<int>("stride"),
      own.optional<double>("rate"),
      own.choice<video::Start>("start", {"random", "beginning", "middle", "spread"}),
      own.choice<video::WhenShort>("when_short", {"repeat_last", "loop", "fail"}),
      sound_in(own)};
  const std::string field = given.text("field");
  if (kind == "video.clip") return video::clip(field, clip, format_in(given));
  if (kind == "video.random_resized_crop")
    return video::random_resized_crop(field, clip, size_in(given.nested("size")), crop_options_in(given));
  return video::resize_center_crop(field, clip, given.get<int>("shorter_side"), size_in(given.nested("size")),
                                   resize_options_in(given));
}

nb::object decode_video(nb::handle file, nb::handle arguments) {
  const Arguments given(arguments);
  return read_file(file, given,
                   [range = range_in(given), rate = given.optional<double>("rate"),
                    format = format_in(given)](const Bytes& bytes, const Limits& limits) {
                     return video::decode(bytes, range, rate, format, limits);
                   });
}

nb::object video_duration(nb::handle file, nb::handle arguments) {
  return read_file(file, Arguments(arguments), video::duration);
}
#else
[[noreturn]] void refuse_video() {
  refuse_format_left_out("video", "FFmpeg's development files (./dev packages lists them)");
}

Decoder video_decoder(const std::string& /*kind*/, const Arguments& /*given*/) { refuse_video(); }
nb::object decode_video(nb::handle /*file*/, nb::handle /*arguments*/) { refuse_video(); }
nb::object video_duration(nb::handle /*file*/, nb::handle /*arguments*/) { refuse_video(); }
#endif

nb::object decode_sound(nb::handle file, nb::handle arguments) {
  const Arguments given(arguments);
  return read_file(
      file, given,
      [range = range_in(given), conversion = conversion_in(given)](const Bytes& bytes, const Limits& limits) {
        return audio::decode(bytes, range, conversion, limits);
      });
}

nb::object sound_duration(nb::handle file, nb::handle arguments) {
  return read_file(file, Arguments(arguments), audio::duration);
}

Decoder python_decoder(const Arguments& given) {
  Decoder made = decoder(given.text("extensions"), {});
  made.into = given.text("into");
  if (!made.into.empty()) made.name += " into " + made.into;
  made.decode = [function = SeededFunction(given.function("function"))](const Bytes& bytes,
                                                                        DecodeContext& context) {
    return with_python([&] { return from_python(function(context.random, to_python(Value(bytes)))); });
  };
  return made;
}

Decoder decoder_from(const Arguments& spec) {
  const std::string kind = spec.text("kind");
  const Arguments given = spec.nested("arguments");
  if (kind == "decoder") return python_decoder(given);
  if (kind == "tensors") return tensors();
  if (kind == "audio.decoder") return audio::decoder(conversion_in(given));
  if (kind == "image.format") return format_in(given);
  if (kind.starts_with("video.")) return video_decoder(kind, given);
  const std::string field = given.text("field");
  if (kind == "audio.waveform") {
    return audio::waveform(
        field, given.get<int>("rate"),
        {given.get<int>("channels"), given.optional<double>("seconds"),
         given.choice<audio::Start>("start", {"random", "beginning", "middle"}), given.get<bool>("pad")});
  }
  if (kind == "series")
    return series(field, {given.optional<double>("rate"), given.text("times"), given.optional<int>("count")});
  if (kind == "image.native") return image::native(field, native_options_in(given));
  if (kind == "image.multi_crop") {
    std::vector<image::Views> views;
    for (const nb::handle entry : given["views"]) {
      const Arguments own(entry);
      views.push_back(
          {own.text("field"), size_in(own.nested("size")), crop_options_in(own), own.optional<int>("count")});
    }
    return image::multi_crop(field, std::move(views));
  }
  if (kind == "image.resize_to_bucket") {
    std::vector<image::Size> sizes;
    for (const nb::handle size : given["sizes"]) sizes.push_back(size_in(Arguments(size)));
    return image::resize_to_bucket(field, std::move(sizes), resize_options_in(given));
  }
  const image::Size size = size_in(given.nested("size"));
  if (kind == "image.resize_center_crop")
    return image::resize_center_crop(field, given.get<int>("shorter_side"), size, resize_options_in(given));
  return image::random_resized_crop(field, size, crop_options_in(given));
}

nb::tuple image_dimensions(nb::handle file, bool upright) {
  const image::Size size = image::dimensions(borrowed_bytes(file), upright);
  return nb::make_tuple(size.height, size.width);
}

nb::tuple native_size(nb::handle arguments) {
  const Arguments given(arguments);
  const image::Size size = image::native_size(size_in(given.nested("size")), native_options_in(given));
  return nb::make_tuple(size.height, size.width);
}

nb::list native_sizes(nb::handle sample, nb::handle arguments) {
  const Arguments given(arguments);
  nb::list sizes;
  for (const image::Size size :
       image::native_sizes(sample_from(sample), given.text("field"), native_options_in(given)))
    sizes.append(nb::make_tuple(size.height, size.width));
  return sizes;
}

nb::object decode_image(nb::handle file, nb::handle arguments) {
  const Arguments given(arguments);
  if (!given.has("crop")) {
    return read_file(file, given, [format = format_in(given)](const Bytes& bytes, const Limits& limits) {
      return image::decode(bytes, format, limits);
    });
  }
  return read_file(file, given,
                   [box = given.numbers<int, 4>("crop"), size = size_in(given),
                    options = resize_options_in(given)](const Bytes& bytes, const Limits& limits) {
                     return image::decode_resized(bytes, {box[0], box[1], box[2], box[3]}, size.width,
                                                  size.height, options, limits);
                   });
}

nb::object prepare_jpeg(nb::handle file, nb::handle arguments) {
  const Arguments given(arguments);
  const image::PrepareOptions options{given.get<bool>("restart_markers"), given.optional<int>("max_side"),
                                      given.optional<int>("quality"), given.get<bool>("convert")};
  return read_file(file, given, [&](const Bytes& bytes, const Limits& limits) {
    return image::prepare_jpeg(bytes, options, limits);
  });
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
  for (const nb::handle object : objects) {
    adopt_sequences(samples.emplace_back(sample_from(object)).fields, padding.fields);
    adopt_arrays(samples.back().fields, Unit::sample);
  }
  return to_python(collate(std::move(samples), padding));
}

nb::object gallery(nb::handle objects, std::size_t left_out) {
  std::vector<Sample> samples;
  for (const nb::handle object : objects)
    adopt_arrays(samples.emplace_back(sample_from(object)).fields, Unit::sample);
  return to_str(image::gallery(samples, left_out));
}

}  // namespace

std::vector<Decoder> decoders_from(nb::handle list) {
  std::vector<Decoder> decoders;
  for (const nb::handle spec : list) decoders.push_back(decoder_from(Arguments(spec)));
  return decoders;
}

void bind_codecs(nb::module_& module) {
  module.def("decode", decode_sample).def("decode_image", decode_image).def("collate", collate_samples);
  module.def("image_dimensions", image_dimensions).def("prepare_jpeg", prepare_jpeg).def("gallery", gallery);
  module.def("native_size", native_size).def("native_sizes", native_sizes);
  module.def("decode_sound", decode_sound).def("sound_duration", sound_duration);
  module.def("decode_video", decode_video).def("video_duration", video_duration);
  module.def("field_spellings", [](nb::handle names) {
    return to_str(join(with_other_spellings(field_alternatives({text_of(names)})), ";"));
  });
}

}  // namespace wds::python
