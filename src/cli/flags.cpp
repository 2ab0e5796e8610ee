#include "cli/flags.hpp"

#include <array>
#include <csignal>
#include <cstdio>
#include <nlohmann/json.hpp>

#include <set>

#include "core/shared_library.hpp"
#include "core/text.hpp"
#include "io/spec/spec.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"
#include "wds/image.hpp"

#ifdef WDS_HAS_AUDIO
#include "wds/audio.hpp"
#endif
#ifdef WDS_HAS_VIDEO
#include "video/verifier.hpp"
#include "wds/video.hpp"
#endif

namespace wds::cli {
namespace {

volatile std::sig_atomic_t stop_asked = 0;

#ifdef WDS_HAS_VIDEO
Decoder video_decoder(const DecodeFlags& flags) {
  const image::Format named = image::format_named(flags.spec);
  const image::Format format = named.as_stored ? image::rgb8 : named;
  if (flags.frames == DecodeFlags::Frames::none) return video::verifier();
  const bool wants_sound = flags.audio_rate || flags.audio_channels;
  if (flags.frames == DecodeFlags::Frames::all)
    return video::decoder(
        format, wants_sound ? std::optional(audio::Conversion{flags.audio_rate, flags.audio_channels})
                            : std::nullopt);
  Decoder middle =
      video::clip(join(video_extensions(), ";"), {.frames = 1, .start = video::Start::middle}, format);
  middle.required = false;
  return middle;
}
#else
Decoder video_decoder(const DecodeFlags& /*flags*/) {
  return decoder(join(video_extensions(), ";"), [](const Bytes& /*bytes*/) -> Value { refuse_video(); });
}
#endif

}  // namespace

Shards SourceFlags::shards() const {
  Shards named = Shards(specs).with_index(index);
  if (allow_unfinished) named = named.allow_unfinished();
  return no_sidecars ? named.without_sidecars() : named;
}

void SourceFlags::add_headers_to_io() {
  if (headers.empty()) return;
  Headers parsed;
  for (const std::string& line : headers) {
    const std::size_t colon = line.find(':');
    if (colon == std::string::npos) throw UsageError("a --header has no colon; write 'Name: value'");
    parsed[line.substr(0, colon)] = line.substr(colon + 1);
  }
  std::set<std::string> origins;
  Opener opener(io);
  for (const std::string& spec : specs) {
    for (const std::string& url : expand_spec(spec, opener)) {
      if (is_web(url)) origins.insert(origin_of(url));
    }
  }
  if (origins.empty())
    throw UsageError("--header is for http: and https: specs, and none is named; leave it out");
  for (const std::string& origin : origins) io.headers.push_back({origin, parsed});
}

Pipeline<Sample> PipelineFlags::samples(const std::vector<std::string>& default_fields) const {
  DatasetOptions options = dataset;
  options.read.allow_missing_end_marker = source.allow_missing_end_marker;
  options.read.warn_of_lone_links = true;
  Pipeline<Sample> pipeline = wds::dataset(source.shards(), options);
  if (global_shuffle) {
    pipeline = wds::global_shuffle(source.shards(), {options.remainder, options.read});
    pipeline =
        options.streams ? pipeline.streams(*options.streams) : pipeline.workers(options.workers.value_or(4));
  }
  const std::vector<std::string>& kept = fields.empty() ? default_fields : fields;
  return kept.empty() ? pipeline : pipeline.fields(kept);
}

Pipeline<std::vector<Sample>> PipelineFlags::in_steps(const Pipeline<Sample>& pipeline) const {
  const std::uint64_t size = global_batch.value_or(1);
  const Pipeline<std::vector<Sample>> all = pipeline.listed(wds::global_batch(size));
  if (with_epoch && *with_epoch % size != 0) {
    throw UsageError(cat(
        "with --global-batch, --with-epoch counts the samples of all ranks; make it a multiple of ", size));
  }
  return with_epoch ? all.with_epoch(*with_epoch / size) : all;
}

LoaderOptions PipelineFlags::loader_options() const {
  LoaderOptions options = loader;
  options.threads = source.threads;
  options.io = source.io;
  return options;
}

std::uint64_t starting_epoch(const PipelineFlags& flags, LoaderBase& loader) {
  if (!flags.save_state.empty()) {
    struct sigaction action {};
    action.sa_handler = [](int) { stop_asked = 1; };
    action.sa_flags =
        static_cast<int>(SA_RESETHAND | SA_RESTART);  // a second signal ends the program at once
    for (const int signal : {SIGINT, SIGTERM}) ::sigaction(signal, &action, nullptr);
  }
  if (!flags.continue_from.empty()) {
    for (const std::string& change :
         loader.continue_from_files({flags.continue_from.begin(), flags.continue_from.end()}))
      warn("continuing, though " + change);
  } else if (!flags.resume.empty()) {
    loader.resume_from({flags.resume.begin(), flags.resume.end()});
  } else {
    return flags.epoch;
  }
  if (flags.epoch != 0 && flags.epoch != loader.current_epoch()) {
    throw UsageError(cat("the state was saved in epoch ", loader.current_epoch(), ", not ", flags.epoch,
                         "; leave out --epoch or --resume"));
  }
  return loader.current_epoch();
}

bool interrupted() { return stop_asked != 0; }

void refuse_images() {
  throw UsageError(
      "this wds was built without wds::image; install its packages (./dev packages) and rebuild");
}

void refuse_video() {
  refuse_format_left_out("video", "FFmpeg's development files (./dev packages lists them)");
}

std::vector<Decoder> all_decoders(const DecodeFlags& flags) {
  std::vector<Decoder> decoders;
#ifdef WDS_HAS_IMAGE
  const image::Format format = image::format_named(flags.spec);
  decoders.push_back(flags.exif_rotation ? format.upright() : format);
#endif
#ifdef WDS_HAS_AUDIO
  decoders.push_back(audio::decoder({flags.audio_rate, flags.audio_channels}));
#endif
  // A state records its decoders' names, and those of the first release had only the two above.
  for (Decoder& later : std::array{video_decoder(flags), tensors()}) {
    later.in_states = false;
    decoders.push_back(std::move(later));
  }
  return decoders;
}

void print(const std::string& line) {
  if (std::fwrite(line.data(), 1, line.size(), stdout) != line.size() || std::fputc('\n', stdout) == EOF) {
    throw IoError("cannot write to standard output: " + error_text(errno));
  }
}

void print_json(const nlohmann::ordered_json& json) {
  print(json.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace));
}

std::string readable_bytes(double bytes) {
  for (const char* unit : {"B", "kB", "MB", "GB"}) {
    if (bytes < 1000) return cat(fixed(bytes, unit[0] == 'B' ? 0 : 1), " ", unit);
    bytes /= 1000;
  }
  return fixed(bytes, 1) + " TB";
}

std::string shell_word(const std::string& text) {
  return cat("'", join(split(printable(text), '\''), "'\\''"), "'");
}

}  // namespace wds::cli
