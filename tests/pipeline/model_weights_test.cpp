// Views whose weights have fractions. Which samples a pass has is then the engine's own draw, so the model
// says only how often each may come, and that nothing but the seed and the pass changes the draw.

#include "pipeline/model_cases.hpp"

namespace model {
namespace {

Verdict read_weighted(std::uint64_t seed, ShardFiles& files) {
  Random random(Random::key(seed, 10));
  std::vector<double> weights;
  double total = 0;
  for (std::size_t i = 0; i < files.data.keys.size(); ++i)
    total +=
        weights.emplace_back(i == 0 ? 1 : static_cast<double>(random.below(random.chance(0.9) ? 6 : 30)) / 4);
  const Shards view = Shards(files.data.paths).weighted(key_list(files.data.keys, weights), {});
  const std::uint64_t epoch = random.below(3);
  const std::uint64_t passes = 1 + random.below(2);
  const Warnings quiet;

  Keys expected;
  for (std::uint64_t pass = epoch * passes; pass < (epoch + 1) * passes; ++pass) {
    const Keys keys = labels(dataset(view), as_rank(0, 1, seed), pass);
    REQUIRE(keys.size() == static_cast<std::size_t>(std::round(total)));
    for (std::size_t i = 0; i < weights.size(); ++i)
      REQUIRE(std::abs(static_cast<double>(std::ranges::count(keys, files.data.keys[i])) - weights[i]) < 1);
    expected = expected + keys;
  }

  const std::size_t buffer = random.below(12);
  Pipeline<Sample> samples =
      random.chance(0.3) ? global_shuffle(view) : dataset(view, {.shuffle = buffer, .split = Split::even});
  if (passes > 1) samples = samples.repeat(passes);
  const Pipeline<Batch> batches = samples.batched(between(random, 1, 5));
  Keys found;
  nlohmann::json states;
  for (bool is_finished = false; !is_finished;) {
    const unsigned ranks = between(random, 1, 3);
    const std::size_t steps = 1 + random.below(found.size() + 6);
    const nlohmann::json from = std::exchange(states, {});
    std::uint64_t position = 0;
    for (unsigned rank = 0; rank < ranks; ++rank) {
      Loader loader(batches, random_options(random, rank, ranks, seed, false));
      if (!from.is_null()) loader.continue_from(from);
      Epoch<Batch> running = loader.epoch(epoch);
      for (std::size_t step = 0; step < steps && !loader.finished(); ++step) {
        if (const std::optional<Batch> batch = running.next())
          found = found + without_padding(words({label_of(*batch)}));
      }
      states.push_back(loader.state());
      if (rank == 0) position = loader.position();
      REQUIRE(loader.position() == position);
      is_finished = loader.finished();
    }
  }
  REQUIRE(sorted(found) == sorted(expected));
  return Verdict::agrees;
}

}  // namespace

TEST_CASE("a weighted view's pass has the same samples however it is split, resumed or resized", "[model]") {
  run_cases("weights", 0.95, read_weighted);
}

}  // namespace model
