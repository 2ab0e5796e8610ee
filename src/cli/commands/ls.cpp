#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/commands/chosen.hpp"
#include "core/elements.hpp"
#include "core/json_tree.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"

namespace wds::cli {
namespace {

using Description = nlohmann::ordered_json;

/// Carries the stored sizes past the decoder. No member's field has a slash.
constexpr const char* sizes_field = "/sizes";

double element_of(const Array& array, std::size_t i) {
  const std::byte* element = array.bytes().data() + i * size_of(array.dtype());
  const Value value = element_value(array.dtype(), element);
  if (value.kind() == Value::Kind::real) return value.real();
  return array.dtype() == DType::uint64 ? static_cast<double>(static_cast<std::uint64_t>(value.integer()))
                                        : static_cast<double>(value.integer());
}

enum class Channels { none, last, first };

/// An image has a mean for each channel, and so have the frames of a video, which have one more dimension.
Description describe_array(const Array& array, Channels channels, std::size_t leading = 0) {
  const Shape& shape = array.shape();
  if (is_complex(array.dtype())) return {{"dtype", name_of(array.dtype())}, {"shape", shape}};
  const bool has_channels = channels != Channels::none && shape.size() == leading + 3;
  const auto count =
      static_cast<std::size_t>(has_channels ? shape[leading + (channels == Channels::first ? 0 : 2)] : 1);
  const auto run = static_cast<std::size_t>(
      has_channels && channels == Channels::first ? shape[leading + 1] * shape[leading + 2] : 1);
  const std::size_t each = array.size() / count;
  std::vector<double> means(count);
  for (std::size_t i = 0; i < array.size(); ++i) means[i / run % count] += element_of(array, i);
  for (double& mean : means) mean /= static_cast<double>(each);
  return {{"dtype", name_of(array.dtype())},
          {"shape", shape},
          {"mean", channels == Channels::none ? Description(means[0]) : Description(means)}};
}

/// What a decoded value adds to its field's description.
Description describe_value(const Value& value, Channels channels = Channels::none) {
  const auto nested = [](const Value& part) {
    Description described = describe_value(part);
    return described.contains("value") ? described["value"] : described;
  };
  Description parts = value.kind() == Value::Kind::list ? Description::array() : Description::object();
  switch (value.kind()) {
    case Value::Kind::text:
      return {{"value", value.text()}};
    case Value::Kind::integer:
      return {{"value", value.integer()}};
    case Value::Kind::real:
      return {{"value", value.real()}};
    case Value::Kind::json:
      return {{"value", with_digits_as_text(value.ordered_json())}};
    case Value::Kind::array:
      return describe_array(value.array(), channels);
    case Value::Kind::numpy:
      return {{"dtype", printable(value.numpy().descr)}, {"shape", value.numpy().shape}};
    case Value::Kind::list:
      for (const Value& part : value.list()) parts.push_back(nested(part));
      return {{"value", parts}};
    case Value::Kind::named:
      for (const Field& part : value.named()) parts[part.name] = nested(part.value);
      return {{"value", parts}};
    default:
      return parts;
  }
}

Description describe_video(Fields video, Channels channels) {
  const std::span<const double> times = video["times"].array().values<double>();
  Description described{{"frames", describe_array(video["frames"].array(), channels, 1)},
                        {"times", std::vector(times.begin(), times.end())}};
  video.erase("frames");
  video.erase("times");
  described.update(describe_value(video)["value"]);
  return {{"value", described}};
}

Description describe_sample(const Sample& sample, const std::vector<Decoder>& decoders) {
  const Value* sizes = sample.fields.find(sizes_field);
  Description fields = Description::object();
  for (const auto& [name, value] : sample.fields) {
    if (name == sizes_field) continue;
    Description& field = fields[name];
    field["size"] =
        sizes != nullptr ? static_cast<std::size_t>(sizes->named()[name].integer()) : value.bytes().size();
    const Channels channels =
        !decoders.empty() && decoders[0].name.starts_with("torch") ? Channels::first : Channels::last;
    const bool is_video = is_video_field(name) && value.kind() == Value::Kind::named;
    field.update(is_video ? describe_video(value.named(), channels)
                          : describe_value(value, is_image_field(name) ? channels : Channels::none));
  }
  Description described{{"key", sample.key}, {"url", sample.url}, {"fields", std::move(fields)}};
  if (sample.padding) described["padding"] = true;
  return described;
}

std::string as_text(const Description& sample) {
  std::vector<std::string> fields;
  for (const auto& [name, field] : sample["fields"].items()) {
    std::string text = cat(printable(name), ":", field["size"].get<std::size_t>());
    if (field.contains("dtype")) text += cat("=", field["dtype"].get<std::string>(), field["shape"].dump());
    if (field.contains("value")) {
      const std::string value = field["value"].dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
      text += cat("=", printable(value.substr(0, 60)), value.size() > 60 ? "..." : "");
    }
    fields.push_back(text);
  }
  return cat(printable(sample["key"].get<std::string>()), "\t", printable(sample["url"].get<std::string>()),
             "\t", join(fields, " "), sample.contains("padding") ? "\tpadding" : "",
             sample.contains("step") ? "\tstep " + sample["step"].dump() : "");
}

void report_skips(const LoaderBase& loader) {
  const SkipCounts skipped = loader.skipped();
  if (skipped.samples + skipped.shards == 0) return;
  warn(cat("skipped ", skipped.samples, " samples and the rest of ", skipped.shards, " shards",
           skipped.samples_in_shards > 0
               ? cat(", with ", skipped.samples_in_shards, " counted samples in them")
               : ""));
}

}  // namespace

int ls(const LsFlags& flags) {
  Pipeline<Sample> samples = flags.pipeline.samples();
  std::vector<Decoder> decoders;
  if (!flags.decode.spec.empty()) {
    decoders = all_decoders(flags.decode);
    const auto note_sizes = [](Sample& sample) {
      Fields sizes;
      for (const Field& field : sample.fields) sizes.set(field.name, field.value.bytes().size());
      sample.fields.set(sizes_field, sizes);
    };
    samples = samples.map(note_sizes).decode(decoders);
  }
  const auto list = [&](const Sample& sample, std::optional<std::uint64_t> step) {
    Description described = describe_sample(sample, decoders);
    if (step) described["step"] = *step;
    flags.pipeline.json ? print_json(described) : print(as_text(described));
    return 1;
  };
  if (flags.pipeline.step || flags.pipeline.key) {
    for (const auto& [sample, step] : chosen_samples(flags.pipeline, samples)) list(sample, step);
    return 0;
  }
  if (flags.pipeline.step_size)
    throw UsageError("--batch only tells --step and --key how to count; give one of those");
  if (!flags.pipeline.global_batch) {
    Loader loader(flags.pipeline.bounded(samples), flags.pipeline.loader_options());
    run_loader(flags.pipeline, loader, [&](const Sample& sample) { return list(sample, std::nullopt); });
    report_skips(loader);
    return 0;
  }
  Loader loader(flags.pipeline.in_steps(samples), flags.pipeline.loader_options());
  run_loader(flags.pipeline, loader, [&](const std::vector<Sample>& batch) {
    for (const Sample& sample : batch) list(sample, loader.position() - 1);
    return batch.size();
  });
  report_skips(loader);
  return 0;
}

}  // namespace wds::cli
