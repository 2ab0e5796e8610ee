// One map opens a sample's recordings and places its windows. After they have been taken apart, a second map
// reads each. So windows are decoded side by side, and only when they are wanted.

#include <algorithm>
#include <array>

#include "codec/dispatch.hpp"
#include "core/errors.hpp"
#include "core/text.hpp"
#include "pipeline/stages/map_stage.hpp"
#include "pipeline/stages/window_times.hpp"

namespace wds::detail {
namespace {

/// What the windows of one sample share.
struct OpenSample {
  Fields others;
  std::vector<Timeline> timelines;
};

/// The only value of a window until it is read.
struct UnreadWindow {
  std::shared_ptr<const OpenSample> sample;
  PlacedWindow place;
};

class Windowing {
 public:
  Windowing(std::vector<Decoder> decoders, WindowOptions options) : options_(std::move(options)) {
    for (Decoder& decoder : decoders) (decoder.open ? timed_ : others_).push_back(std::move(decoder));
    if (timed_.empty()) {
      throw UsageError(
          "windows() has no recording to read; give it a clip of a video, a waveform or a series, such as "
          "audio.waveform(\"wav\", 16000)");
    }
    std::stable_partition(timed_.begin(), timed_.end(), [](const Decoder& own) { return !own.needs_videos; });
  }

  Identity identity() const {
    constexpr std::array starts{"random", "beginning", "spread"};
    std::vector<std::string> names;
    for (const auto* decoders : {&timed_, &others_}) {
      for (const Decoder& decoder : *decoders) names.push_back(printable(decoder.name));
    }
    return {{"stage", "windows"},
            {"names", join(names)},
            {"seconds", or_null(options_.seconds)},
            {"step", or_null(options_.step)},
            {"start", starts.at(static_cast<std::size_t>(options_.start))},
            {"ranges", static_cast<bool>(options_.ranges)}};
  }

  std::vector<Item> place(Sample sample, MapContext& map) const {
    DecodeContext context{.random = map.random, .limits = map.options.io.limits, .stop = map.stop};
    // The stage names the sample's place in any error.
    Sample unplaced{.key = sample.key, .fields = std::move(sample.fields)};
    decode(unplaced, others_, context);
    sample.fields = std::move(unplaced.fields);
    const std::size_t memory = sample.fields.memory();

    const auto shared = std::make_shared<OpenSample>();
    std::vector<Recording> recordings;
    std::vector<double> frame_times;
    context.sample = &sample.fields;
    for (const Decoder& decoder : timed_) {
      Timeline& timeline =
          shared->timelines.emplace_back(decoder.open(fields_for(decoder, sample), recordings, context));
      // A frame of the slowest video is as near as any time can be to frames of all the others.
      const bool may_lead = !decoder.needs_videos || frame_times.empty();
      for (Recording& own : std::exchange(timeline.recordings, {})) {
        if (may_lead && !own.times.empty() && (frame_times.empty() || own.times.size() < frame_times.size()))
          frame_times = own.times;
        recordings.push_back(std::move(own));
      }
    }
    for (const Recording& recording : recordings) sample.fields.erase(recording.field);

    const std::vector<PlacedWindow> places =
        place_windows(sample, recordings, frame_times, options_, map.random);
    shared->others = std::exchange(sample.fields, {});
    std::vector<Item> windows(places.size());
    for (std::size_t i = 0; i < places.size(); ++i) {
      sample.fields.set("window", Value::of_object(UnreadWindow{shared, places[i]}, memory / places.size()));
      windows[i].put(sample);
    }
    return windows;
  }

  void read(Sample& sample, MapContext& map) const {
    const auto [shared, place] = std::any_cast<UnreadWindow>(sample["window"].object());
    const auto allocate = [&map](DType dtype, Shape shape) {
      return map.memory.row(map.position, map.columns++, dtype, std::move(shape));
    };
    DecodeContext context{.limits = map.options.io.limits, .allocate = allocate, .stop = map.stop};
    sample.fields = {{"__start__", place.window.range.start}, {"__end__", place.window.range.end}};
    if (options_.ranges) sample.fields.set("__range__", place.range);
    for (const Timeline& timeline : shared->timelines) {
      context.random = map.random;
      for (Field& field : timeline.read(place.window, context))
        sample.fields.set(std::move(field.name), std::move(field.value));
      map.random = context.random;
    }
    for (Field& field : shared->others.clone()) {
      if (!sample.fields.contains(field.name))
        sample.fields.set(std::move(field.name), std::move(field.value));
    }
  }

 private:
  Fields fields_for(const Decoder& decoder, const Sample& sample) const {
    Fields own;
    for (const std::string& name : fields_of(decoder, timed_, sample.fields)) own.set(name, sample[name]);
    if (!own.empty()) return own;
    for (const Field& field : sample.fields) {
      if (!decoder.applies_to(field.name)) continue;
      throw UsageError(cat("two decoders want the field ", quote(field.name),
                           "; name it in one, and for the sound of a video give its clip the option sound"));
    }
    throw DataError(cat(decoder.name, " finds no field ", quote(join(decoder.extensions, ";")),
                        "; name one of the sample's fields: ", printable(join(sample.fields.names()))));
  }

  std::vector<Decoder> timed_;
  std::vector<Decoder> others_;
  WindowOptions options_;
};

}  // namespace

Step windows_step(std::vector<Decoder> decoders, WindowOptions options) {
  check_window_options(options);
  std::optional<std::size_t> count = options.count;
  if (!count && !options.ranges && !options.step) count = 1;
  const auto windowing = std::make_shared<const Windowing>(std::move(decoders), std::move(options));

  MapStage place = function_stage("windows", Unit::other, [windowing](Item& item, MapContext& context) {
    item.memory = item.as<Sample>().fields.memory();
    item.put(windowing->place(item.take<Sample>(), context));
  });
  place.settings = windowing->identity();
  MapStage read = function_stage("window", Unit::sample, [windowing](Item& item, MapContext& context) {
    windowing->read(item.as<Sample>(), context);
  });
  read.settings = nullptr;
  const auto scatter = [](const Item& whole) { return std::move(whole.as<std::vector<Item>>()); };
  const Step part = count ? fixed_ratio_step(Unit::sample, scatter, *count)
                          : flatten_step("windows", Unit::sample, scatter);
  return [=](StageList& list) {
    list.add(place);
    part(list);
    list.add(read);
  };
}

}  // namespace wds::detail
