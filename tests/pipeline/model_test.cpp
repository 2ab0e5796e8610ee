// Compares seeded random pipelines with the model, while shards fail and recover and the run is saved and
// resumed. WDS_TEST_SEEDS sets the number of cases, and WDS_TEST_FIRST_SEED the first.

#include <iostream>

#include "pipeline/random_pipelines.hpp"

namespace {

using model::World;

enum class Verdict { agrees, refused, undetermined };

/// Real shards, which are kept in the state that a `World` describes.
class ShardFiles {
 public:
  explicit ShardFiles(Random& random) : sizes(sizes_from(random)), indexed(random.chance(0.5)), data(sizes) {
    if (indexed) write_index(data.paths);
  }

  void make_like(const World& world) {
    for (std::size_t shard = 0; shard < sizes.size(); ++shard) {
      const std::string state = world.absent.contains(shard) ? "absent"
                                : world.cut.contains(shard)  ? cat(world.cut.at(shard))
                                                             : "";
      if (std::exchange(states_[shard], state) == state) continue;
      std::string tar = numbered_tar(cat(shard), sizes[shard]);
      if (world.cut.contains(shard)) tar.replace(2048 * world.cut.at(shard), 512, 512, 'x');
      data.folder.write(cat("s", shard, ".tar"), tar);
      if (state == "absent") std::filesystem::remove(data.paths[shard]);
    }
  }

  const std::vector<std::size_t> sizes;
  const bool indexed;
  const Dataset data;

 private:
  static std::vector<std::size_t> sizes_from(Random& random) {
    std::vector<std::size_t> all(2 + random.below(6));
    for (std::size_t& size : all)
      size = random.chance(0.1) ? 0 : 2 + random.below(random.chance(0.9) ? 14 : 140);
    all[0] += 8;  // This shard is never damaged, so that there is something to pad with.
    return all;
  }

  std::map<std::size_t, std::string> states_;
};

std::string line_of(const Batch& batch) {
  std::string line;
  for (std::size_t i = 0; i < batch.size(); ++i) line += model::key_of(batch.sample(i)) + " ";
  return line;
}

/// The model's next step, or "end". Gaps that nothing has padded are left out.
std::string next_line(const model::Next& next, bool pads) {
  while (const std::optional<model::Item> batch = next()) {
    std::string line;
    for (const model::Item& row : batch->rows)
      line += !row.gap || (pads && row.may_be_padded) ? row.key() + " " : "";
    if (!line.empty()) return line;
  }
  return "end";
}

LoaderOptions random_options(Random& random, unsigned rank, unsigned ranks, std::uint64_t seed, bool skips) {
  LoaderOptions options = as_rank(rank, ranks, seed);
  options.on_error = skips ? OnError::skip : OnError::fail;
  options.skip_budget = {UINT64_MAX, UINT64_MAX};
  options.pad_batches = true;  // The model also says where the padding lies.
  if (random.chance(0.5)) {
    options.threads = 1;
    options.prefetch = 1;
    options.queue_bytes = 1;
  } else {
    options.prefetch = 30;
    options.queue_bytes = std::size_t{8} << 20U;
  }
  return options;
}

/// One rank's run through one or two epochs, by several processes that each resume from the one before.
class ChainedRun {
 public:
  ChainedRun(std::uint64_t seed, ShardFiles& files)
      : seed_(seed),
        random_(Random::key(seed, 1)),
        files_(files),
        world_{files.sizes, files.indexed},
        on_disk_(world_),
        ranks_(1 + static_cast<unsigned>(random_.below(2))),
        rank_(static_cast<unsigned>(random_.below(ranks_))),
        maker_(seed, files.data.paths, ranks_, on_disk_),
        pipeline_(maker_.build(random_.chance(0.2))),
        traits_(maker_.traits),
        scans_(!files.indexed && traits_.needs_counts) {}

  Verdict run() {
    plan();
    nlohmann::json state;
    for (const Process& process : processes_) {
      on_disk_ = process.world;
      files_.make_like(on_disk_);
      Loader loader(pipeline_.real.uneven_steps(),
                    random_options(random_, rank_, ranks_, seed_, process.skips));
      const std::string pipeline = loader.identity()[2].second;
      const std::string from = state.dump();
      CAPTURE(pipeline, from, rank_, ranks_, files_.indexed, files_.sizes, process.epoch, process.skips);
      CAPTURE(process.lost_shards, process.bad_samples);
      CAPTURE(on_disk_.absent, on_disk_.vanished, on_disk_.cut.size(), on_disk_.refuses_samples);
      if (!state.is_null()) loader.resume(state);
      Keys lines;
      const std::string error = error_of([&] { follow(process, loader, lines); });
      if (error == Mentions("cannot resume exactly") || error == Mentions("second reading")) {
        CAPTURE(error);
        REQUIRE(!on_disk_.vanished.empty());
        REQUIRE((traits_.may_refuse || world_.most_passes > 30));
        REQUIRE(lines == Keys(process.lines.begin(), process.lines.begin() + std::ssize(lines)));
        return Verdict::refused;
      }
      if (error == Mentions("has nothing to read") && !process.ends_in_error) {
        // A resume may look further into an endless branch than the model does, and find its only shard gone.
        REQUIRE(!on_disk_.vanished.empty());
        REQUIRE(lines == Keys(process.lines.begin(), process.lines.begin() + std::ssize(lines)));
        return Verdict::refused;
      }
      if (error == Mentions("every sample was skipped")) return Verdict::undetermined;
      const nlohmann::json reached = loader.state();
      CAPTURE(error, reached);
      REQUIRE(lines == process.lines);
      REQUIRE((error != "(nothing was thrown)") == process.ends_in_error);
      if (!process.ends_in_error) check_counts(process, loader);
      state = nlohmann::json::parse(reached.dump());
    }
    return Verdict::agrees;
  }

 private:
  struct Process {
    World world;
    bool skips = false;
    std::uint64_t epoch = 0;
    Keys lines{};
    bool ends_in_error = false;
    std::size_t bad_samples = 0;  ///< In its last epoch so far.
    std::size_t lost_shards = 0;
  };

  std::size_t some_shard() {
    const std::size_t shard = 1 + random_.below(world_.sizes.size() - 1);
    return world_.sizes[shard] > 0 ? shard : 0;
  }

  void damage_at_first() {
    world_.refuses_samples = random_.chance(0.7);
    for (std::uint64_t left = random_.below(3); left > 0; --left) {
      const std::size_t shard = some_shard();
      // A seek with offsets jumps over a damaged header, which the model cannot do.
      const bool may_cut =
          !scans_ && !traits_.reads_at_random && !(traits_.skips_positions && traits_.needs_counts);
      if (shard > 0 && may_cut && random_.chance(0.5)) {
        world_.cut[shard] = 1 + random_.below(world_.sizes[shard] - 1);
      } else if (shard > 0) {
        world_.absent.insert(shard);
      }
    }
  }

  /// Between two processes, damage may be mended, or a shard may vanish for good.
  void change_shards(bool& skips) {
    if (traits_.shares_readers) return;
    if (random_.chance(0.4) && !(traits_.skips_positions && traits_.needs_counts)) {
      world_.absent = world_.vanished;
      world_.cut.clear();
      world_.refuses_samples = false;
    }
    if (const std::size_t shard = some_shard();
        shard > 0 && random_.chance(0.3) && !traits_.pads_whole_batches) {
      world_.absent.insert(shard);
      world_.vanished.insert(shard);
      skips = true;
    }
  }

  /// Runs the model, and notes what each process must get.
  void plan() {
    bool skips = random_.chance(0.7);
    // A loader that fails must meet a fault at the model's step, so it must not pass one unread.
    if (skips || (!traits_.skips_positions && !scans_)) damage_at_first();
    for (const std::size_t shard : scans_ ? world_.absent : std::set<std::size_t>()) world_.counts[shard] = 0;

    std::uint64_t epoch = random_.below(3);
    const std::uint64_t end = epoch + (traits_.caches || scans_ || random_.chance(0.5) ? 1 : 2);
    model::Next next;
    while (epoch < end) {
      Process& process = processes_.emplace_back(Process{world_, skips, epoch});
      const std::size_t steps =
          processes_.size() < 5 ? random_.below(random_.chance(0.5) ? 6 : 30) : SIZE_MAX;
      while (process.lines.size() < steps && epoch < end && !process.ends_in_error) {
        if (!next) {
          next = model::open(pipeline_.model, {&world_, seed_, rank_, ranks_, epoch});
          world_.bad_samples = world_.lost_shards = 0;
        }
        const std::string line = next_line(next, pipeline_.pads);
        process.ends_in_error = !skips && world_.bad_samples + world_.lost_shards > 0;
        (process.ends_in_error ? postponed_ : process.lines).push_back(line);
        if (line == "end") next = nullptr;
        if (line == "end") ++epoch;
      }
      process.bad_samples = world_.bad_samples;
      process.lost_shards = world_.lost_shards;
      if (process.ends_in_error) {  // The user then turns skipping on, and goes on with the step that failed.
        skips = true;
        const std::uint64_t failed_epoch = epoch - (postponed_[0] == "end" ? 1 : 0);
        processes_.push_back({world_, true, failed_epoch, std::exchange(postponed_, {}), false,
                              world_.bad_samples, world_.lost_shards});
      }
      change_shards(skips);
    }
  }

  void follow(const Process& process, Loader<Batch>& loader, Keys& lines) {
    std::uint64_t number = process.epoch;
    std::optional<Epoch<Batch>> epoch = loader.epoch(number);
    const bool is_sound =
        on_disk_.absent.empty() && on_disk_.cut.empty() && !on_disk_.refuses_samples && !was_damaged_;
    was_damaged_ = !is_sound;
    while (lines.size() < process.lines.size() + (process.ends_in_error ? 1 : 0)) {
      if (!lines.empty() && lines.back() == "end") epoch = loader.epoch(++number);
      const std::optional<Batch> batch = epoch->next();
      lines.push_back(batch ? line_of(*batch) : "end");
      if (!batch && is_sound && !traits_.declares_length)
        CHECK(loader.length().value_or(loader.position()) == loader.position());
    }
    if (random_.chance(0.3))
      std::this_thread::sleep_for(std::chrono::milliseconds(2));  // The prefetch runs on.
  }

  void check_counts(const Process& process, const Loader<Batch>& loader) {
    if (process.lines.empty() || traits_.skips_positions || traits_.reads_at_random) return;
    const SkipCounts skipped = loader.skipped();
    CHECK(skipped.samples == process.bad_samples);
    CHECK(skipped.shards >= process.lost_shards);
    if (skipped.samples + skipped.shards > 0) CHECK(warnings_.text() == Mentions("skipping"));
    if (process.lines.back() == "end" && on_disk_.vanished.empty() && !scans_)
      CHECK(skipped.shards == process.lost_shards);
  }

  std::uint64_t seed_;
  Random random_;
  ShardFiles& files_;
  World world_;    // The model's.
  World on_disk_;  // The loader's.
  unsigned ranks_;
  unsigned rank_;
  model::RandomPipeline maker_;
  model::Both<Batch> pipeline_;
  model::Traits traits_;
  bool scans_;
  bool was_damaged_ = false;
  std::deque<Process> processes_;
  Keys postponed_;
  Warnings warnings_;
};

/// All ranks run some steps, and ranks of another number go on. They must either be refused, or give the
/// rest.
Verdict resume_at_other_size(std::uint64_t seed, ShardFiles& files) {
  Random random(Random::key(seed, 2));
  World world{files.sizes, files.indexed};
  world.refuses_samples = random.chance(0.3);
  files.make_like(world);
  const unsigned before = 1 + static_cast<unsigned>(random.below(2));
  const unsigned after = 3 - before;
  const std::size_t steps = random.below(6);
  const bool simple = random.chance(0.7);
  const Warnings quiet;

  model::RandomPipeline maker(seed, files.data.paths, before, world);
  const model::Both<Batch> pipeline = maker.build(true, simple);
  Keys expected;
  std::set<std::size_t> lengths;
  for (unsigned rank = 0; rank < before; ++rank) {
    const std::vector<model::Item> batches =
        model::take(model::open(pipeline.model, {&world, seed, rank, before, 1}));
    lengths.insert(batches.size());
    for (const model::Item& batch : batches) {
      for (const model::Item& row : batch.rows) expected.push_back(row.key());
    }
  }
  const bool is_accepted =
      error_of([&] { Loader(pipeline.real, as_rank(0, before)).rank(); }) == "(nothing was thrown)";
  if (is_accepted && maker.traits.promises_equal_steps) CHECK(lengths.size() == 1);

  Keys found;
  nlohmann::json states;
  const auto run = [&](const Pipeline<Batch>& batches, unsigned rank, unsigned ranks,
                       const nlohmann::json& from, std::size_t most) {
    Loader loader(batches.uneven_steps(), random_options(random, rank, ranks, seed, world.refuses_samples));
    if (!from.is_null()) loader.resume(from);
    Epoch<Batch> epoch = loader.epoch(1);
    for (std::optional<Batch> batch; most > 0 && (batch = epoch.next()); --most)
      found = found + words({line_of(*batch)});
    return loader.state();
  };
  const auto resized = model::RandomPipeline(seed, files.data.paths, after, world).build(true, simple).real;
  const std::string error = error_of([&] {
    for (unsigned rank = 0; rank < before; ++rank)
      states.push_back(run(pipeline.real, rank, before, {}, steps));
    for (unsigned rank = 0; rank < after; ++rank) run(resized, rank, after, states, SIZE_MAX);
  });
  if (error == Mentions("cannot resume: ")) return Verdict::refused;
  if (error == Mentions("every sample was skipped")) return Verdict::undetermined;
  CAPTURE(states, before, steps);
  REQUIRE(error == "(nothing was thrown)");
  std::erase(found, "");
  REQUIRE(sorted(without_padding(found)) == sorted(without_padding(expected)));
  return Verdict::agrees;
}

/// The sorted real samples of each step, where a step takes `each` items from every stream.
std::vector<Keys> global_steps(const std::vector<model::Next>& streams, std::size_t each, std::size_t most) {
  std::vector<Keys> steps;
  while (steps.size() < most) {
    Keys step;
    for (const model::Next& stream : streams) {
      for (const model::Item& item : model::take(stream, each)) step.push_back(item.key());
    }
    if (step.empty()) break;
    steps.push_back(sorted(without_padding(step)));
  }
  return steps;
}

/// A run with a global batch changes its world size after every few steps.
Verdict run_at_any_size(std::uint64_t seed, ShardFiles& files) {
  Random random(Random::key(seed, 3));
  World world{files.sizes, files.indexed};
  world.refuses_samples = random.chance(0.3);
  files.make_like(world);
  const auto streams = static_cast<unsigned>(1 + random.below(5));
  const std::size_t each = 1 + random.below(3);
  const auto length = random.chance(0.6) ? std::optional(1 + random.below(15)) : std::nullopt;
  const Warnings quiet;
  const auto pipeline =
      model::RandomPipeline(seed, files.data.paths, 1, world).build_global(streams, each, length);

  // With a length, and unless shards are resampled, epoch 1 goes on where epoch 0 would have stopped.
  const bool goes_on = length && !pipeline.afresh;
  std::vector<model::Next> inputs;
  for (unsigned stream = 0; stream < streams; ++stream)
    inputs.push_back(model::open(pipeline.model, {&world, seed, stream, streams, goes_on ? 0U : 1U}));
  if (goes_on) global_steps(inputs, each, *length);
  const std::vector<Keys> expected = global_steps(inputs, each, length.value_or(SIZE_MAX));

  std::vector<Keys> found;
  nlohmann::json states;
  const std::string error = error_of([&] {
    for (bool finished = false; !finished;) {
      const auto ranks = static_cast<unsigned>(1 + random.below(streams));
      const std::size_t steps = random.chance(0.2) ? SIZE_MAX : random.below(6);
      const nlohmann::json from = std::exchange(states, {});
      finished = true;
      for (unsigned rank = 0; rank < ranks; ++rank) {
        Loader loader(pipeline.real.uneven_steps(),
                      random_options(random, rank, ranks, seed, world.refuses_samples));
        if (!from.is_null()) loader.resume(from);
        Epoch<Batch> epoch = loader.epoch(1);
        std::optional<Batch> batch;
        for (std::size_t step = 0; step < steps && (batch = epoch.next()); ++step) {
          found.resize(std::max<std::size_t>(found.size(), loader.position()));
          Keys& keys = found[loader.position() - 1];
          keys = sorted(keys + without_padding(words({line_of(*batch)})));
          std::erase(keys, "");
        }
        finished = finished && loader.finished();
        states.push_back(loader.state());
      }
    }
  });
  if (error == Mentions("every sample was skipped")) return Verdict::undetermined;
  CAPTURE(states, streams, each);
  REQUIRE(error == "(nothing was thrown)");
  REQUIRE(found == expected);
  return Verdict::agrees;
}

/// Without `pad_batches`, a run that is resumed after every few steps gives the model's real samples.
Verdict run_without_padding(std::uint64_t seed, ShardFiles& files) {
  Random random(Random::key(seed, 4));
  World world{files.sizes, files.indexed};
  world.refuses_samples = random.chance(0.3);
  files.make_like(world);
  const auto ranks = static_cast<unsigned>(1 + random.below(3));
  const auto rank = static_cast<unsigned>(random.below(ranks));
  const Warnings quiet;
  const auto pipeline = model::RandomPipeline(seed, files.data.paths, ranks, world).build(false);
  Keys expected;
  const model::Next next = model::open(pipeline.model, {&world, seed, rank, ranks, 0});
  for (const model::Item& batch : model::take(next)) {
    for (const model::Item& row : batch.rows) expected.push_back(row.key());
  }

  Keys steps;
  nlohmann::json state;
  const std::string error = error_of([&] {
    for (bool finished = false; !finished;) {
      LoaderOptions options = random_options(random, rank, ranks, seed, world.refuses_samples);
      options.pad_batches = false;
      Loader loader(pipeline.real.uneven_steps(), options);
      if (!state.is_null()) loader.resume(state);
      Epoch<Batch> epoch = loader.epoch(0);
      std::optional<Batch> batch;
      for (std::size_t left = 1 + random.below(steps.size() + 5); left > 0 && (batch = epoch.next());
           --left) {
        REQUIRE(batch->size() == std::max<std::size_t>(1, batch->real_size()));
        steps.push_back(line_of(*batch));
      }
      finished = loader.finished();
      state = loader.state();
    }
  });
  if (error == Mentions("every sample was skipped")) return Verdict::undetermined;
  CAPTURE(state);
  REQUIRE(error == "(nothing was thrown)");
  Keys found = without_padding(words(steps));
  std::erase(found, "");
  expected = without_padding(expected);
  REQUIRE(found == expected);
  return Verdict::agrees;
}

/// Runs the cases. The model must decide, and the loader not refuse, more than `least_share` of them.
void run_cases(const char* name, double least_share,
               const std::function<Verdict(std::uint64_t, ShardFiles&)>& run_case) {
  const auto first = std::stoull(environment("WDS_TEST_FIRST_SEED").value_or("0"));
  const auto cases = std::stoull(environment("WDS_TEST_SEEDS").value_or("300"));
  std::map<Verdict, std::size_t> verdicts;
  std::optional<ShardFiles> files;
  for (std::uint64_t seed = first; seed < first + cases; ++seed) {
    if (Random random(seed / 10); !files || seed % 10 == 0) files.emplace(random);
    CAPTURE(seed);
    try {
      ++verdicts[run_case(seed, *files)];
    } catch (const model::Undetermined&) {
      ++verdicts[Verdict::undetermined];
    }
  }
  std::cout << name << ": " << verdicts[Verdict::agrees] << " agree, " << verdicts[Verdict::refused]
            << " refused, " << verdicts[Verdict::undetermined] << " undetermined\n";
  // One case is run alone to reproduce a failure, and has no share to speak of.
  if (cases != 1)
    CHECK(static_cast<double>(verdicts[Verdict::agrees]) / static_cast<double>(cases) > least_share);
}

}  // namespace

TEST_CASE("a rank gets what the model says, whatever fails or recovers between resumes") {
  run_cases("resumes", 0.7,
            [](std::uint64_t seed, ShardFiles& files) { return ChainedRun(seed, files).run(); });
}

TEST_CASE("at another world size, a state is refused or the ranks get the rest of what the model says") {
  run_cases("resizes", 0.25, resume_at_other_size);
}

TEST_CASE("with a global batch, each step is what the model says, while the world size changes") {
  run_cases("global batches", 0.6, run_at_any_size);
}

TEST_CASE("without pad_batches, a rank gets the model's real samples, however often it is resumed") {
  run_cases("without padding", 0.7, run_without_padding);
}
