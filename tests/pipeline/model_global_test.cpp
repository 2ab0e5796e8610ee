// Compares the steps of seeded random pipelines with a global batch with the model, at changing world sizes.

#include "pipeline/model_cases.hpp"

namespace model {
namespace {

/// The sorted real samples of each step, where a step takes `per_stream` items from every stream. Returns
/// false if a stream has nothing to read.
bool add_global_steps(const std::vector<Next>& streams, std::size_t per_stream, std::size_t most,
                      std::vector<Keys>& steps) try {
  while (steps.size() < most) {
    Keys step;
    for (const Next& stream : streams) {
      for (const Item& item : take(stream, per_stream)) step.push_back(item.key());
    }
    if (step.empty()) break;
    steps.push_back(sorted(without_padding(step)));
  }
  return true;
} catch (const NothingToRead&) {
  return false;
}

/// The run changes its world size after every few steps.
Verdict run_at_any_size(std::uint64_t seed, ShardFiles& files) {
  Random random(Random::key(seed, 3));
  World world{files.sizes, files.indexed};
  world.refuses_samples = random.chance(0.3);
  files.make_like(world);
  const unsigned streams = between(random, 1, 5);
  const std::size_t per_stream = between(random, 1, 3);
  const std::size_t length = between(random, 1, 15);
  const Warnings quiet;
  const Drawn pipeline = random_global_pipeline(seed, files.data.paths, world, streams, per_stream, length);

  // Unless shards are resampled, epoch 1 of an endless pipeline goes on where epoch 0 would have stopped.
  const bool goes_on = pipeline.endless && !pipeline.afresh;
  std::vector<Next> inputs;
  for (unsigned stream = 0; stream < streams; ++stream)
    inputs.push_back(open(pipeline.model, {&world, seed, stream, streams, goes_on ? 0U : 1U}));
  std::vector<Keys> expected;
  const bool fails_before = goes_on && !add_global_steps(inputs, per_stream, length, expected);
  expected.clear();
  const bool fails =
      fails_before || !add_global_steps(inputs, per_stream, pipeline.endless ? length : SIZE_MAX, expected);

  std::vector<Keys> found;
  std::size_t failed_step = SIZE_MAX;
  nlohmann::json states;
  for (bool finished = false; !finished && failed_step == SIZE_MAX;) {
    const unsigned ranks = between(random, 1, streams);
    const std::size_t steps = random.chance(0.2) ? SIZE_MAX : random.below(6 + found.size());
    const nlohmann::json from = std::exchange(states, {});
    finished = true;
    for (unsigned rank = 0; rank < ranks; ++rank) {
      Loader loader(pipeline.real.uneven_steps(),
                    random_options(random, rank, ranks, seed, world.refuses_samples));
      if (!from.is_null()) loader.resume(from);
      Epoch<Batch> epoch = loader.epoch(1);
      for (std::size_t step = 0; step < steps; ++step) {
        const std::string line = next_line(epoch);
        if (line == nothing_to_read) failed_step = std::min<std::size_t>(failed_step, loader.position());
        if (!is_step(line)) break;
        found.resize(std::max<std::size_t>(found.size(), loader.position()));
        Keys& keys = found[loader.position() - 1];
        keys = sorted(keys + samples_in({line}));
      }
      finished = finished && loader.finished();
      states.push_back(loader.state());
    }
  }
  CAPTURE(streams, per_stream, length);
  REQUIRE((failed_step != SIZE_MAX) == fails);
  found.resize(std::min(found.size(), failed_step));  // Ranks without that stream have gone further.
  REQUIRE(found == expected);
  return fails ? Verdict::fails_as_told : Verdict::agrees;
}

}  // namespace

TEST_CASE("with a global batch, each step is what the model says, while the world size changes", "[model]") {
  run_cases("global batches", 0.9, run_at_any_size);
}

}  // namespace model
