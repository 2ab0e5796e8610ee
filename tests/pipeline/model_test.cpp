// Compares one rank of seeded random pipelines with the model, while shards fail and recover and the run is
// saved and resumed.

#include <deque>

#include "pipeline/model_cases.hpp"

namespace model {
namespace {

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
        pipeline_(random_pipeline(seed, files.data.paths, on_disk_, ranks_, random_.chance(0.2))),
        traits_(pipeline_.traits),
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
      CAPTURE(pipeline, rank_, ranks_, files_.indexed, files_.sizes, process.epoch, process.skips);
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
      if (verdict_on(lines) == Verdict::fails_as_told && lines != process.lines) {
        if (process.ends_in_error) return Verdict::undetermined;  // Either error may come first.
        lines.pop_back();
        // A resume may look further into an endless branch than the model does, and find its only shard gone.
        REQUIRE(!on_disk_.vanished.empty());
        REQUIRE(lines == Keys(process.lines.begin(), process.lines.begin() + std::ssize(lines)));
        return Verdict::refused;
      }
      CAPTURE(error);
      REQUIRE(lines == process.lines);
      REQUIRE(warnings_.text().find("from its checkpoint") == std::string::npos);
      REQUIRE((error != no_error) == process.ends_in_error);
      if (verdict_on(lines) == Verdict::fails_as_told) return Verdict::fails_as_told;
      if (!process.ends_in_error) check_counts(process, loader);
      state = nlohmann::json::parse(loader.state().dump());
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
    std::size_t cut_padding = 0;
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
    Next next;
    while (epoch < end) {
      Process& process = processes_.emplace_back(Process{world_, skips, epoch});
      const std::size_t steps =
          processes_.size() < 5 ? random_.below(random_.chance(0.5) ? 6 : 30) : SIZE_MAX;
      while (process.lines.size() < steps && epoch < end && !process.ends_in_error) {
        if (!next) {
          next = open(pipeline_.model, {&world_, seed_, rank_, ranks_, epoch});
          world_.bad_samples = world_.lost_shards = world_.cut_padding = 0;
        }
        const std::string line = next_line(next, pipeline_.pads);
        process.ends_in_error = !skips && world_.bad_samples + world_.lost_shards + world_.cut_padding > 0;
        (process.ends_in_error ? postponed_ : process.lines).push_back(line);
        if (line == the_end) next = nullptr;
        if (line == the_end) ++epoch;
        if (line == nothing_to_read && process.ends_in_error) throw Undetermined();
        if (line == nothing_to_read) return;
      }
      process.bad_samples = world_.bad_samples;
      process.lost_shards = world_.lost_shards;
      process.cut_padding = world_.cut_padding;
      if (process.ends_in_error) {  // The user then turns skipping on, and goes on with the step that failed.
        skips = true;
        const std::uint64_t failed_epoch = epoch - (postponed_[0] == the_end ? 1 : 0);
        processes_.push_back({world_, true, failed_epoch, std::exchange(postponed_, {}), false,
                              world_.bad_samples, world_.lost_shards, world_.cut_padding});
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
      if (!lines.empty() && lines.back() == the_end) epoch = loader.epoch(++number);
      lines.push_back(next_line(*epoch));
      if (lines.back() == nothing_to_read) return;
      if (lines.back() == the_end && is_sound && !traits_.declares_length)
        CHECK(loader.length().value_or(loader.position()) == loader.position());
    }
    if (random_.chance(0.3))
      std::this_thread::sleep_for(std::chrono::microseconds(500));  // The prefetch runs on.
  }

  void check_counts(const Process& process, const Loader<Batch>& loader) {
    if (process.lines.empty() || traits_.skips_positions || traits_.reads_at_random) return;
    const SkipCounts skipped = loader.skipped();
    CHECK(skipped.samples == process.bad_samples);
    CHECK(skipped.shards >= process.lost_shards);
    if (skipped.samples + skipped.shards > 0) CHECK(warnings_.text() == Mentions("skipping"));
    if (process.lines.back() == the_end && on_disk_.vanished.empty() && !scans_)
      CHECK(skipped.shards <= process.lost_shards + process.cut_padding);
  }

  std::uint64_t seed_;
  Random random_;
  ShardFiles& files_;
  World world_;    // The model's.
  World on_disk_;  // The loader's.
  unsigned ranks_;
  unsigned rank_;
  Drawn pipeline_;
  Traits traits_;
  bool scans_;
  bool was_damaged_ = false;
  std::deque<Process> processes_;
  Keys postponed_;
  Warnings warnings_;
};

/// Without `pad_batches`, a run that is resumed after every few steps gives the model's real samples.
Verdict run_without_padding(std::uint64_t seed, ShardFiles& files) {
  Random random(Random::key(seed, 4));
  World world{files.sizes, files.indexed};
  world.refuses_samples = random.chance(0.3);
  files.make_like(world);
  const unsigned ranks = between(random, 1, 3);
  const unsigned rank = between(random, 0, ranks - 1);
  const Warnings quiet;
  const Drawn pipeline = random_pipeline(seed, files.data.paths, world, ranks, false);
  const Keys expected = lines_of(pipeline, {&world, seed, rank, ranks, 0});

  Keys found;
  nlohmann::json state;
  while (found.empty() || is_step(found.back())) {
    LoaderOptions options = random_options(random, rank, ranks, seed, world.refuses_samples);
    options.pad_batches = false;
    Loader loader(pipeline.real.uneven_steps(), options);
    if (!state.is_null()) loader.resume(state);
    Epoch<Batch> epoch = loader.epoch(0);
    for (const std::string& line : lines_of(epoch, 1 + random.below(found.size() + 5))) {
      REQUIRE((line == "* " || line.find('*') == std::string::npos));
      found.push_back(line);
    }
    state = loader.state();
  }
  REQUIRE(found.back() == expected.back());
  REQUIRE(samples_in(found) == samples_in(expected));
  return verdict_on(found);
}

}  // namespace

TEST_CASE("a rank gets what the model says, whatever fails or recovers between resumes", "[model]") {
  run_cases("resumes", 0.9,
            [](std::uint64_t seed, ShardFiles& files) { return ChainedRun(seed, files).run(); });
}

TEST_CASE("without pad_batches, a rank gets the model's real samples, however often it is resumed",
          "[model]") {
  run_cases("without padding", 0.9, run_without_padding);
}

}  // namespace model
