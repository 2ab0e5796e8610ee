#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "wds/codec/writer.hpp"
#include "wds/pipeline/loader.hpp"
#include "wds/pipeline/sources.hpp"

/// The `wds` program. Only main.cpp knows the argument parser; each command gets its flags as a struct.
namespace wds::cli {

/// Which shards, and how they are fetched.
struct SourceFlags {
  std::vector<std::string> specs;
  std::string index;
  bool no_sidecars = false;
  bool allow_unfinished = false;
  bool allow_missing_end_marker = false;
  unsigned threads = 0;
  std::vector<std::string> headers;
  IoOptions io;

  Shards shards() const;
  /// Gives `headers` to the origins that the specs name, and so not to those that an index names.
  void add_headers_to_io();
};

struct PipelineFlags {
  SourceFlags source;
  DatasetOptions dataset;
  LoaderOptions loader;
  bool global_shuffle = false;
  std::vector<std::string> fields;
  std::uint64_t epoch = 0;
  std::optional<std::uint64_t> with_epoch;
  std::optional<std::uint64_t> limit;
  std::string save_state;
  std::vector<std::string> resume;
  std::vector<std::string> continue_from;
  std::optional<std::uint64_t> global_batch;
  std::optional<std::uint64_t> steps;
  std::optional<std::uint64_t> step;
  std::optional<std::string> key;
  std::optional<std::uint64_t> step_size;  ///< The `--batch` by which those two count steps.
  bool json = false;

  /// The samples, undecoded, with only `--fields`, or else only `default_fields`, if any are named.
  Pipeline<Sample> samples(const std::vector<std::string>& default_fields = {}) const;

  /// `pipeline` with `--with-epoch`, which comes after decoding so that skipped samples do not count.
  Pipeline<Sample> bounded(const Pipeline<Sample>& pipeline) const {
    return with_epoch ? pipeline.with_epoch(*with_epoch) : pipeline;
  }

  /// `pipeline` in steps of `--global-batch`. Then `--with-epoch` counts the samples of all ranks.
  Pipeline<std::vector<Sample>> in_steps(const Pipeline<Sample>& pipeline) const;

  LoaderOptions loader_options() const;
};

/// Resumes a loader as the flags say, and returns the epoch to run.
std::uint64_t starting_epoch(const PipelineFlags& flags, LoaderBase& loader);

/// Whether an interrupt has asked a command that saves its state to stop.
bool interrupted();

/// Calls `use` for each item, up to `--limit` samples or `--steps` items, and saves the state on stopping,
/// also after an error.
template <class T, class Use>
void run_loader(const PipelineFlags& flags, Loader<T>& loader, Use use) {
  Epoch<T> epoch = loader.epoch(starting_epoch(flags, loader));
  const auto save = [&] {
    if (!flags.save_state.empty()) loader.save_state(flags.save_state);
  };
  try {
    std::uint64_t samples = 0;
    for (std::uint64_t step = 0;
         step != flags.steps && samples < flags.limit.value_or(UINT64_MAX) && !interrupted(); ++step) {
      const std::optional<T> item = epoch.next();
      if (!item) break;
      samples += use(*item);
    }
  } catch (...) {
    save();
    throw;
  }
  save();
}

/// Each says what this build has left out.
[[noreturn]] void refuse_images();
[[noreturn]] void refuse_video();

struct DecodeFlags {
  std::string spec = "rgb8";
  bool exif_rotation = false;
  std::optional<int> audio_rate{};
  std::optional<int> audio_channels{};
  /// How much of a video is decoded and kept.
  enum class Frames { all, middle, none } frames = Frames::all;
};

/// Decoders for every kind of field that this build knows. The first is that for images.
std::vector<Decoder> all_decoders(const DecodeFlags& flags);

/// Writes a line of results. Throws `IoError` if standard output does not take it.
void print(const std::string& line);

/// One line of ASCII, whatever bytes the strings hold.
void print_json(const nlohmann::ordered_json& json);

/// A size such as "1.5 GB".
std::string readable_bytes(double bytes);

/// The text as one printable word of a shell command.
std::string shell_word(const std::string& text);

}  // namespace wds::cli
