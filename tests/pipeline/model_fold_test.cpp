// Compares folds and views of indexed shards with the model. The even split shares out only their samples.

#include <numeric>

#include "pipeline/model_cases.hpp"

namespace model {
namespace {

/// The fold may come before or after the shuffle and the merge, and be narrowed by a second one.
Drawn random_fold(Random& random, const Dataset& data, bool as_view) {
  const bool shuffled = random.chance(0.5);
  const auto remainder = random.chance(0.6) ? Remainder::pad : Remainder::drop;
  const std::size_t buffer = between(random, 2, 12);
  const unsigned readers = between(random, 1, 3);
  const std::size_t size = between(random, 1, 5);
  const bool held = random.chance(0.5);
  const bool is_nested = held && random.chance(0.5);
  const auto fold = [&](const Pipeline<Sample>& samples) {
    return as_view     ? samples
           : is_nested ? samples.held_out(0.6).not_held_out(0.1)
           : held      ? samples.held_out(0.6)
                       : samples.not_held_out(0.6);
  };
  const auto in_fold = [=](const std::string& key) {
    const double draw = Random(hash_of(key)).uniform();
    return (draw < 0.6) == held && (!is_nested || draw >= 0.1);
  };

  Keys members = data.keys;
  std::erase_if(members, std::not_fn(in_fold));
  if (as_view && members.empty()) throw Undetermined();
  const Shards source = as_view ? Shards(data.paths).only(members) : Shards(data.paths);
  const auto shards = shuffled ? wds::shard_list(source).shuffle() : wds::shard_list(source);
  const auto samples = shards.split_evenly(remainder).read_samples();
  const auto merged = random.chance(0.5) ? fold(samples).shuffle(buffer).workers(readers)
                                         : fold(samples.shuffle(buffer).workers(readers));

  std::vector<std::size_t> numbers(data.paths.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  std::erase_if(numbers, [&](std::size_t shard) {
    return as_view &&
           std::ranges::none_of(members, [&](const std::string& key) { return std::stoul(key) == shard; });
  });
  const Stage listed =
      shard_list(numbers, shuffled ? std::optional(hash_of("shuffle_shards", 0)) : std::nullopt, true);
  const Stage pieces = split_evenly(listed, remainder, shuffled, hash_of("split_evenly", 0), in_fold);
  const Stage stream = shuffle(read(pieces, true, true, 0), buffer, hash_of("shuffle", 0));
  return {{merged.batched(size), batched(workers(stream, readers), size, LastBatch::keep, true), false, true},
          {}};
}

/// One rank is resumed after every few steps. A missing shard leaves padding, and moves no other sample.
Verdict read_fold(std::uint64_t seed, ShardFiles& files, bool as_view) {
  Random random(Random::key(seed, 8));
  World world{files.sizes, true};
  if (random.chance(0.3)) world.absent.insert(1 + random.below(files.sizes.size() - 1));
  files.make_like(world);
  const unsigned ranks = between(random, as_view ? 1 : 2, 3);
  const unsigned rank = between(random, 0, ranks - 1);
  const Warnings quiet;
  const Drawn pipeline = random_fold(random, files.data, as_view);
  const Keys expected = lines_of(pipeline, {&world, seed, rank, ranks, 1});

  Keys found;
  nlohmann::json state;
  while (found.empty() || is_step(found.back())) {
    Loader loader(pipeline.real, random_options(random, rank, ranks, seed, !world.absent.empty()));
    if (!state.is_null()) loader.resume(state);
    REQUIRE(loader.length(1) == expected.size() - 1);
    Epoch<Batch> epoch = loader.epoch(1);
    found = found + lines_of(epoch, 1 + random.below(2 * found.size() + 8));
    state = loader.state();
  }
  REQUIRE(found == expected);
  return Verdict::agrees;
}

}  // namespace

TEST_CASE("the ranks share a fold of indexed shards as the model says", "[model]") {
  run_cases(
      "folds", 0.95, [](std::uint64_t seed, ShardFiles& files) { return read_fold(seed, files, false); },
      true);
}

TEST_CASE("the ranks share a view as the model says", "[model]") {
  run_cases(
      "views", 0.95, [](std::uint64_t seed, ShardFiles& files) { return read_fold(seed, files, true); },
      true);
}

}  // namespace model
