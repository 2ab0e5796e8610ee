// Divides one rank of seeded random pipelines among processes, as for the workers of a torch DataLoader. The
// other tests hold the undivided rank against the model, so here that rank says what the processes must give.

#include "pipeline/keyed_pipelines.hpp"
#include "pipeline/model_cases.hpp"

namespace model {
namespace {

struct Division {
  Pipeline<Batch> pipeline;
  bool resamples = false;
  bool declares_length = false;
  /// Its samples depend on their positions, which only a length keeps as they were.
  bool needs_length = false;
  /// A filter follows padding. Its length counts that padding, though a step of nothing else is left out.
  bool filters_padding = false;
};

Keys unstamped_samples(const Keys& lines) {
  Keys samples = samples_in(lines);
  for (std::string& key : samples) key = without_stamp(key);
  return sorted(samples);
}

/// An epoch of one process, which must come out the same if it is resumed on the way.
Keys steps_of_process(const Pipeline<Batch>& pipeline, const LoaderOptions& options, Random& random) {
  Loader loader(pipeline, options);
  Epoch<Batch> epoch = loader.epoch(1);
  Keys lines = lines_of(epoch, random.below(5));
  if (lines.empty() || is_step(lines.back())) {
    Loader resumed(pipeline, options);
    resumed.resume(nlohmann::json::parse(loader.state().dump()));
    Epoch<Batch> again = resumed.epoch(1);
    const Keys rest = lines_of(epoch, 100'000);
    REQUIRE(lines_of(again, 100'000) == rest);
    lines = lines + rest;
  }
  REQUIRE(lines.back() == the_end);
  lines.pop_back();
  return lines;
}

Verdict compare_processes(const Division& division, LoaderOptions options, Random& random) {
  Loader whole(division.pipeline, options);
  const std::string pipeline = whole.identity()[2].second;
  const std::optional<std::uint64_t> length = whole.length(1);
  Epoch<Batch> epoch = whole.epoch(1);
  Keys expected = lines_of(epoch);
  if (expected.back() != the_end) throw Undetermined();
  expected.pop_back();

  const unsigned count = between(random, 2, 4);
  Keys found;
  for (unsigned index = 0; index < count; ++index) {
    CAPTURE(pipeline, index, count);
    options.process = {.index = index, .count = count};
    found = found + steps_of_process(division.pipeline, options, random);
  }
  CAPTURE(pipeline, count, options.pad_batches, options.on_error, options.world_size.value_or(0));
  const bool has_length = length && !division.declares_length;
  if (has_length) REQUIRE(found.size() == expected.size());
  if (has_length && options.on_error == OnError::fail) {
    REQUIRE(found.size() <= length.value_or(0));
    if (!division.filters_padding || options.pad_batches) REQUIRE(found.size() == length.value_or(0));
  }
  if (division.resamples || (!has_length && division.needs_length)) return Verdict::agrees;
  const Keys samples = unstamped_samples(found);
  // Where all of a batch was skipped, only the undivided rank borrows a sample, so its last batch then takes
  // one that the processes leave to the next epoch.
  const auto empty_steps = [](const Keys& lines) { return std::ranges::count(lines, "* "); };
  if (options.on_error == OnError::skip && pipeline == Mentions("with_epoch") &&
      empty_steps(found) > empty_steps(expected)) {
    REQUIRE(std::ranges::includes(unstamped_samples(expected), samples));
    options.process = {};
    options.pad_batches = true;
    expected = steps_of_process(division.pipeline, options, random);
  }
  REQUIRE(samples == unstamped_samples(expected));
  return Verdict::agrees;
}

Verdict divide_rank(std::uint64_t seed, ShardFiles& files) {
  Random random(Random::key(seed, 7));
  World world{files.sizes, files.indexed};
  world.refuses_samples = random.chance(0.3);
  files.make_like(world);
  Setup setup{between(random, 1, 2), between(random, 1, 3), between(random, 1, 5)};
  LoaderOptions options =
      random_options(random, between(random, 0, setup.ranks - 1), setup.ranks, seed, world.refuses_samples);
  options.pad_batches = random.chance(0.3);
  const Warnings quiet;
  if (random.chance(0.3)) {
    const Drawn drawn = random_pipeline(seed, files.data.paths, world, setup.ranks, random.chance(0.2));
    return compare_processes(
        {drawn.real.uneven_steps(), drawn.traits.resamples, drawn.traits.declares_length, true}, options,
        random);
  }
  for (std::size_t shard = 0; shard < files.sizes.size(); ++shard) setup.shards.insert(shard);
  const Keyed keyed = keyed_pipeline(seed, files.data.paths, world, setup);
  const auto pipeline = keyed.never_ends ? keyed.real.with_epoch(9) : keyed.real;
  return compare_processes({pipeline, keyed.resamples, keyed.declares_length,
                            keyed.drops_last_batch || keyed.splits_samples, keyed.pads && keyed.has_fold},
                           options, random);
}

}  // namespace

TEST_CASE("the processes of a rank together give its samples in its steps, and each resumes exactly",
          "[model]") {
  run_cases("processes", 0.9, divide_rank);
}

}  // namespace model
