#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>

#include "cli/commands.hpp"
#include "cli/version.hpp"
#include "core/text.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds::cli {
namespace {

constexpr const char* spec_help =
    "A path, URL, brace pattern, a::b list, glob, folder, index, view or text file of shards";

/// Decimal digits only: the parser would read "-1" as a huge number and "010" as eight.
template <class Number>
CLI::Option* add_number(CLI::App& app, const std::string& name, Number& target, const std::string& help) {
  const auto assign = [&target, name](const std::string& text) {
    const auto parse = [&]<class T>(const std::optional<T>&) { return parse_number<T>(text); };
    const auto number = parse(std::optional(target));
    if (!number) throw CLI::ValidationError(name, quote(text) + " is not a whole number in range");
    target = *number;
  };
  return app.add_option_function<std::string>(name, assign, help)->type_name("N");
}

template <class Choice>
CLI::Option* add_choice(CLI::App& app, const std::string& name, Choice& target,
                        const std::map<std::string, Choice>& choices, const std::string& help) {
  const auto assign = [&target, choices](const std::string& text) { target = choices.at(text); };
  return app.add_option_function<std::string>(name, assign, help)
      ->check(CLI::IsMember(choices))
      ->type_name("");
}

void add_on_error(CLI::App& app, OnError& target,
                  const std::string& help = "What a bad sample or shard leads to (fail)") {
  add_choice(app, "--on-error", target, {{"fail", OnError::fail}, {"skip", OnError::skip}}, help);
}

void add_addressing_style(CLI::App& app, S3Options& s3) {
  add_choice<std::optional<AddressingStyle>>(
      app, "--s3-addressing-style", s3.addressing_style,
      {{"auto", AddressingStyle::automatic},
       {"path", AddressingStyle::path},
       {"virtual", AddressingStyle::virtual_hosted}},
      "Whether S3's bucket is named in the path or the host (WDS_S3_ADDRESSING_STYLE)");
}

void add_source(CLI::App& app, SourceFlags& flags) {
  app.add_option("SPEC", flags.specs, spec_help)->required();
  add_number(app, "--threads", flags.threads, "Threads for the work; by default, by the CPUs");
  app.add_option_function<double>(
         "--timeout", [&](double seconds) { flags.io.timeout = std::chrono::duration<double>(seconds); },
         "Seconds that a server may stay silent (60)")
      ->check(CLI::Range(0.001, 1e6).description(""));
  add_number(app, "--retries", flags.io.retries, "Further attempts after a passing network fault (8)");
  app.add_option("--cache-dir", flags.io.cache.folder, "Keep copies of remote shards here (WDS_CACHE)");
  add_number(app, "--cache-size", flags.io.cache.max_bytes, "The most bytes in the cache (WDS_CACHE_SIZE)");
  app.add_flag("--cache-commands", flags.io.cache.commands,
               "Also cache what pipe: commands give (WDS_CACHE_COMMANDS=1)");
  app.add_option("--header", flags.headers, "'Name: value', for the servers that the specs name")
      ->allow_extra_args(false);
  app.add_flag("--s3-anonymous", flags.io.s3.anonymous, "Send no keys to S3");
  add_addressing_style(app, flags.io.s3);
  app.add_flag("--cloud-metadata", flags.io.cloud_metadata,
               "Ask the cloud's metadata service for credentials (WDS_CLOUD_METADATA=1)");
  app.parse_complete_callback([&flags] { flags.add_headers_to_io(); });
  app.add_flag("--allow-missing-end-marker", flags.allow_missing_end_marker,
               "Accept tars that stop without an end marker");
  app.add_flag("--allow-unfinished", flags.allow_unfinished,
               "Accept a dataset whose writer is still running or was interrupted");
  Limits& limits = flags.io.limits;
  for (const auto& [name, limit] :
       std::map<std::string, std::uint64_t*>{{"member-bytes", &limits.member_bytes},
                                             {"sample-bytes", &limits.sample_bytes},
                                             {"sample-fields", &limits.sample_fields},
                                             {"unpacked-bytes", &limits.unpacked_bytes},
                                             {"array-bytes", &limits.array_bytes},
                                             {"pixels", &limits.pixels},
                                             {"json-depth", &limits.json_depth},
                                             {"shards", &limits.shards}}) {
    add_number(app, "--limit-" + name, *limit, cat("(", *limit, ")"))->group("Limits on input");
  }
}

void add_counts(CLI::App& app, SourceFlags& flags) {
  app.add_option("--index", flags.index, "An index that does not lie beside the shards");
  app.add_flag("--no-sidecars", flags.no_sidecars, "Ignore the counts that lie beside the shards");
}

void add_order(CLI::App& app, PipelineFlags& flags) {
  add_source(app, flags.source);
  add_counts(app, flags.source);
  DatasetOptions& dataset = flags.dataset;
  add_choice(app, "--split", dataset.split,
             {{"shards", Split::shards}, {"even", Split::even}, {"resample", Split::resample}},
             "Who reads what; by default shards on one rank and even on several");
  add_choice(app, "--remainder", dataset.remainder,
             {{"pad", Remainder::pad}, {"drop", Remainder::drop}, {"keep", Remainder::keep}},
             "What the even split does with samples that do not divide (pad)");
  add_number(app, "--world-size", flags.loader.world_size, "The number of ranks; by default the launcher's");
  add_number(app, "--streams", dataset.streams, "Workers over all ranks, to resume at other world sizes")
      ->excludes(add_number(app, "--workers", dataset.workers,
                            "Workers on each rank; 4 when shuffling or resampling, else 1"));
  add_number(app, "--shuffle", dataset.shuffle,
             "Shuffle the shards, and the samples in a buffer of N for each worker");
  add_number(app, "--memory-budget", flags.loader.memory_budget,
             "The bytes that all queues may hold; by default a quarter of the memory");
  add_number(app, "--seed", flags.loader.seed, "The seed, the same on all ranks (0)");
  add_number(app, "--epoch", flags.epoch, "The epoch to run (0)");
  add_number(app, "--with-epoch", flags.with_epoch,
             "Make an epoch exactly N samples on each rank; with --global-batch, over all ranks");
}

void add_pipeline(CLI::App& app, PipelineFlags& flags) {
  add_order(app, flags);
  add_number(app, "--rank", flags.loader.rank, "This rank; by default the launcher's");
  app.add_flag("--global-shuffle", flags.global_shuffle,
               "Read all samples in one random order, by their offsets")
      ->excludes("--shuffle")
      ->excludes("--split");
  app.add_option("--fields", flags.fields, "Keep only these fields, as in 'jpg;png,cls'")
      ->delimiter(',')
      ->allow_extra_args(false);
  add_number(app, "--limit", flags.limit, "Stop after N samples");
  add_on_error(app, flags.loader.on_error);
  add_number(app, "--skip-samples", flags.loader.skip_budget.samples, "Samples that may be skipped (1000)");
  add_number(app, "--skip-shards", flags.loader.skip_budget.shards, "Shards that may be skipped (10)");
  app.add_option("--save-state", flags.save_state, "Write the loader's state to this file on stopping");
  app.add_option("--resume", flags.resume, "Go on from a saved state; repeat it for several ranks' states")
      ->allow_extra_args(false);
  app.add_option("--continue-from", flags.continue_from,
                 "As --resume, but with another world size, number of workers, batch size or epoch length, "
                 "or added shards")
      ->allow_extra_args(false)
      ->excludes("--resume");
}

CLI::Option* add_global_batch(CLI::App& app, PipelineFlags& flags) {
  return add_number(
             app, "--global-batch", flags.global_batch,
             "The batch size over all ranks, with which any world size up to --streams gives the same steps")
      ->needs("--streams");
}

void add_output(CLI::App& app, OutputFlags& flags) {
  add_number(app, "--max-samples", flags.writer.max_samples, "The most samples in a shard (100000)");
  add_number(app, "--max-bytes", flags.writer.max_bytes,
             "The most bytes in a shard, before compression (3000000000)");
  add_number(app, "--seed", flags.seed, "The seed of the shuffle (0)");
  app.add_option("--compression", flags.writer.write.compression,
                 "none, gzip, zstd, xz, bzip2, lz4 or lzip; by default, by the pattern's ending");
  app.add_flag("--overwrite", flags.writer.write.overwrite,
               "Remove the old shards of this pattern, and their sidecars");
  app.add_option("--temp-dir", flags.temp_folder,
                 "Where temporary data goes; by default beside the new shards");
  image::PrepareOptions& jpegs = flags.prepare.options;
  app.add_flag("--restart-markers", jpegs.restart_markers,
               "Rewrite JPEGs so that they are quicker to crop; no pixel changes");
  add_number(app, "--max-side", jpegs.max_side,
             "Shrink JPEG photos whose longer side has more pixels than this");
  add_number(app, "--quality", jpegs.quality,
             "The quality of shrunk and converted photos, from 1 to 100 (90); other JPEG photos get it too "
             "where that saves room");
  app.add_option("--photo", flags.prepare.photos,
                 "A field that --max-side and --quality apply to; repeat it for several (jpg)")
      ->allow_extra_args(false);
  app.add_option("--to-jpeg", flags.prepare.to_jpeg,
                 "Turn the photos in these fields, such as png,webp, into JPEGs with restart markers; they "
                 "lose some detail and any alpha, and get the extension jpg")
      ->delimiter(',')
      ->allow_extra_args(false);
}

void add_manifest_flags(CLI::App& app, ManifestFlags& flags) {
  CLI::Option* manifest =
      app.add_option("--manifest", flags.path, "A CSV, TSV or JSON Lines file with a row for each sample")
          ->excludes("--layout")
          ->excludes("--dots");
  for (CLI::Option* option :
       {app.add_option("--path-column", flags.path_columns,
                       "A column of paths in DIR; repeat it for several; by default those with usual names")
            ->allow_extra_args(false),
        app.add_option("--text-column", flags.text_column, "The column that becomes the field txt"),
        app.add_option("--class-column", flags.class_column,
                       "The column of names or numbers that becomes the field cls"),
        app.add_option(
               "--keep-text", flags.kept_texts,
               "A column whose cells stay texts, though they look like numbers; repeat it for several")
            ->allow_extra_args(false),
        app.add_option("--delimiter", flags.delimiter,
                       "The character between cells, or tab; by default the header's"),
        app.add_flag("--no-quotes", flags.no_quotes, "Quotes in the table are plain text")})
    option->needs(manifest);
}

/// Holds every command's flags, and runs the one that was named.
class Commands {
 public:
  explicit Commands(CLI::App& app) {
    const auto jobs = CLI::IsMember({"raw", "train", "eval", "recipe", "multicrop", "clips"});
    CLI::App* command =
        add(app, "ls", "Run a pipeline and list the samples in order", [this] { return ls(ls_); });
    add_pipeline(*command, ls_.pipeline);
    add_number(*command, "--steps", ls_.pipeline.steps, "Stop after N steps")
        ->needs(add_global_batch(*command, ls_.pipeline))
        ->excludes("--limit");
    add_step_or_key(*command, ls_.pipeline);
    command->get_option("--steps")->excludes("--step", "--key");
    command->add_option("--decode", ls_.decode.spec,
                        "Decode the fields, and images to this spec, such as rgb8 or stored");
    add_number(*command, "--audio-rate", ls_.decode.audio_rate, "Resample sound to this rate")
        ->needs("--decode");
    add_number(*command, "--audio-channels", ls_.decode.audio_channels, "Mix sound to this many channels")
        ->needs("--decode");
    command->add_flag("--exif-rotation", ls_.decode.exif_rotation, "Turn images as their EXIF data says");
    command->add_flag("--json", ls_.pipeline.json, "Print one JSON object a line");

    command = add(app, "bench", "Measure throughput, and say which stage limits it",
                  [this] { return bench(bench_); });
    add_pipeline(*command, bench_.pipeline);
    command
        ->add_option("--job", bench_.job,
                     "raw: no decoding; train: random resized crop; eval: resize and centre crop; recipe: "
                     "train with RandAugment, erasing and mixup; multicrop: the ten views of DINO; clips: 16 "
                     "cropped frames of a video")
        ->check(jobs);
    add_number(*command, "--batch", bench_.batch, "The batch size (50)");
    add_number(*command, "--classes", bench_.classes,
               "The number of classes, for the mixup of recipe (1000)");
    add_number(*command, "--step-ms", bench_.step_ms,
               "Wait so long after each batch, as a trainer would (0)");
    command->add_flag("--json", bench_.pipeline.json, "Print one JSON object");

    command = add(app, "plan", "Show each rank's shards, samples and steps, before any training",
                  [this] { return plan(plan_); });
    add_order(*command, plan_.pipeline);
    add_number(*command, "--batch", plan_.batch, "The batch size on each rank")
        ->excludes(add_global_batch(*command, plan_.pipeline));
    command->add_option("--job", plan_.job, "The job of bench whose peak memory is predicted (raw)")
        ->check(jobs);
    command->add_flag("--json", plan_.pipeline.json, "Print one JSON object");

    command = add(app, "check", "Find what is wrong with a dataset, and say how to mend it",
                  [this] { return check(check_); });
    add_source(*command, check_.source);
    add_counts(*command, check_.source);
    command->add_flag("--no-decode", check_.no_decode, "Do not try to decode the fields");
    command->add_flag("--json", check_.json, "Print one JSON object");

    command =
        add(app, "index", "Write counts and offsets beside the shards", [this] { return index(index_); });
    add_source(*command, index_.source);
    command->add_option("-o,--output", index_.output,
                        "The index to write, ending in .json; needed for remote shards");

    command = add(app, "view", "Save a choice of samples, which is then read in place",
                  [this] { return view(view_); });
    add_source(*command, view_.source);
    add_counts(*command, view_.source);
    command->add_option("--only", view_.only, "A text file with the keys to keep, one on each line");
    command->add_option("--without", view_.without, "A text file with the keys to leave out");
    command->add_option("--weights", view_.weights,
                        "A text file with a key, a tab and a weight on each line; other samples keep theirs");
    command->add_flag("--ignore-missing", view_.ignore_missing, "Pass over keys that no sample has");
    command->add_option("-o,--output", view_.output, "The view to write, such as top.view.json")->required();

    command = add(app, "pack", "Write shards from a folder of files, and perhaps a table",
                  [this] { return pack(pack_); });
    command->add_option("DIR", pack_.folder, "Files grouped by base name, or one folder for each class")
        ->required();
    command->add_option("PATTERN", pack_.output.pattern, "The shards' names, such as train-%06d.tar")
        ->required();
    command->add_option("--layout", pack_.layout, "How DIR is laid out (auto)")
        ->check(CLI::IsMember({"auto", "samples", "classes"}));
    command
        ->add_option("--dots", pack_.dots,
                     "Whether the seg of a.seg.png is part of the name or of the field (auto)")
        ->check(CLI::IsMember({"auto", "names", "fields"}));
    command->add_option("--classes", pack_.classes,
                        "A JSON list of the classes' names, such as an earlier pack wrote");
    add_manifest_flags(*command, pack_.manifest);
    add_number(*command, "--threads", pack_.output.threads, "Threads for the work; by default, by the CPUs");
    pack_.output.shuffle = true;
    command->add_flag("--shuffle,!--no-shuffle", pack_.output.shuffle,
                      "Shuffle the samples (the default), or keep the order of their names or rows");
    add_on_error(*command, pack_.output.prepare.on_error,
                 "What a JPEG that cannot be prepared leads to (fail)");
    add_output(*command, pack_.output);
    add_addressing_style(*command, pack_.output.writer.write.io.s3);

    command = add(app, "reshard", "Rewrite shards to even sizes, and mend split samples",
                  [this] { return reshard(with_pattern(reshard_)); });
    add_source(*command, reshard_.source);
    command->get_option("SPEC")->description(
        cat(spec_help, "; and last the new shards' PATTERN, such as out-%06d.tar"));
    command->add_flag("--shuffle", reshard_.output.shuffle, "Shuffle all samples");
    add_on_error(*command, reshard_.on_error);
    add_output(*command, reshard_.output);

#ifdef WDS_HAS_IMAGE
    command = add(app, "show", "Draw a contact sheet of what the trainer would get",
                  [this] { return show(show_); });
    add_pipeline(*command, show_.pipeline);
    add_global_batch(*command, show_.pipeline);
    add_step_or_key(*command, show_.pipeline);
    command->add_option("-o,--output", show_.output, "The picture to write, such as sheet.png")->required();
    command
        ->add_option("--job", show_.job,
                     "raw: whole images; train, eval, recipe or clips: cropped as in bench")
        ->check(CLI::IsMember({"raw", "train", "eval", "recipe", "clips"}));
    command->add_flag("--exif-rotation", show_.exif_rotation, "Turn whole images as their EXIF data says");
#endif
  }

  int run() const { return chosen_(); }

 private:
  CLI::App* add(CLI::App& app, const std::string& name, const std::string& help,
                const std::function<int()>& action) {
    return app.add_subcommand(name, help)->callback([this, action] { chosen_ = action; });
  }

  static void add_step_or_key(CLI::App& command, PipelineFlags& flags) {
    CLI::Option* step =
        add_number(command, "--step", flags.step, "Take only this step, counted from 0 in the epoch");
    CLI::Option* key =
        command.add_option("--key", flags.key, "Take only the sample with this key")->excludes(step);
    for (CLI::Option* option : {step, key})
      option->excludes("--limit", "--resume", "--continue-from", "--save-state");
    add_number(command, "--batch", flags.step_size,
               "The samples in a step, for --step and --key; by default 1")
        ->excludes("--global-batch");
  }

  static ReshardFlags with_pattern(ReshardFlags flags) {
    if (flags.source.specs.size() < 2)
      throw UsageError("reshard needs the shards to read, and then a pattern such as out-%06d.tar");
    flags.output.pattern = flags.source.specs.back();
    flags.source.specs.pop_back();
    return flags;
  }

  LsFlags ls_;
  BenchFlags bench_;
  PlanFlags plan_;
  CheckFlags check_;
  IndexFlags index_;
  ViewFlags view_;
  PackFlags pack_;
  ReshardFlags reshard_;
  ShowFlags show_;
  std::function<int()> chosen_;
};

int report(const std::exception& error, int status) {
  std::fflush(stdout);
  std::fprintf(stderr, "wds: error: %s\n", printable(error.what()).c_str());
  return status;
}

/// The parser's own message would repeat a mistyped flag's value, which may be a token.
[[noreturn]] void refuse_unexpected(const CLI::App& app) {
  std::vector<std::string> flags;
  std::vector<std::string> others;
  for (const std::string& word : app.remaining(true)) {
    if (word.starts_with('-')) {
      flags.push_back(word.substr(0, word.starts_with("--") ? word.find_first_of("= ") : 2));
    } else {
      others.push_back(shown(word));
    }
  }
  throw UsageError(cat(flags.empty() ? "too many arguments: " + join(others) : "unknown flag: " + join(flags),
                       "; run the command with --help to see what it takes"));
}

int run_program(int argc, char** argv) {
  CLI::App app("Inspect, index, write and measure WebDataset shards.", "wds");
  app.require_subcommand(1);
  app.set_version_flag("--version", version_text, "Print the version, and the formats that can be read");
  const Commands commands(app);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ExtrasError&) {
    refuse_unexpected(app);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  const int status = commands.run();
  if (std::fflush(stdout) != 0) throw IoError("cannot write to standard output: " + error_text(errno));
  return status;
}

}  // namespace
}  // namespace wds::cli

int main(int argc, char** argv) {
  // Python ignores this signal, and the launcher in the wheel would pass that on.
  std::signal(SIGPIPE, SIG_DFL);
  try {
    return wds::cli::run_program(argc, argv);
  } catch (const wds::UsageError& error) {
    return wds::cli::report(error, 2);
  } catch (const std::exception& error) {
    return wds::cli::report(error, 1);
  }
}
