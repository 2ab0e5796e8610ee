// A resume must go on without a shard that has vanished. The model has found these cases.

#include "support/testing.hpp"

namespace {

/// Saves a run after some samples, removes a shard, and compares the rest with that of the unbroken run.
void check_resume_without_shard(const Pipeline<Sample>& pipeline, std::uint64_t seed, std::size_t taken,
                                const Dataset& data, std::size_t shard) {
  const Warnings quiet;
  LoaderOptions options = as_rank(0, 1, seed);
  options.on_error = OnError::skip;
  Loader saved(pipeline, options);
  Epoch<Sample> epoch = saved.epoch(0);
  for (std::size_t i = 0; i < taken; ++i) REQUIRE(epoch.next());
  const nlohmann::json state = saved.state();
  Keys expected = labels(std::move(epoch));
  std::erase_if(expected, [&](const std::string& key) { return key.starts_with(cat(shard, "-")); });

  std::filesystem::remove(data.paths[shard]);
  Loader resumed(pipeline, options);
  resumed.resume(state);
  CHECK(labels(resumed.epoch(0)) == expected);
}

bool has_even_number(const Sample& sample) { return sample.key.back() % 2 == 0; }

struct HandOn {
  Upstream<Sample> input;
  std::optional<Sample> next() { return input.next(); }
};

struct HandOnAndSeek : HandOn {
  std::uint64_t seek(std::uint64_t position) { return input.seek(position); }
};

/// Takes batches apart, so that the number of its outputs depends on their sizes.
struct Rows {
  Upstream<Batch> input;
  std::optional<Batch> batch{};
  std::size_t row = 0;

  std::optional<Sample> next() {
    if (!batch || row == batch->size()) {
      batch = input.next();
      row = 0;
    }
    return batch ? std::optional(batch->sample(row++)) : std::nullopt;
  }
};

}  // namespace

// The merge first takes all workers to be equally long, and so seeks the long one to a place far in its past.
TEST_CASE("a resume needs no shard that a long worker has left behind after a short one ended") {
  const Dataset data({100, 2, 100});
  const auto samples = shard_list(data.paths).split_by_node().split_by_worker().read_samples();
  const auto copies = [](const Sample& sample) {
    return std::vector(has_even_number(sample) ? 1 : 0, sample);
  };
  const auto thinned = GENERATE(true, false) ? samples.select(has_even_number) : samples.flat_map(copies);
  check_resume_without_shard(thinned.workers(2), 0, 80, data, 0);
}

TEST_CASE("a resume needs no shard that a long branch has left behind after a short one ended") {
  const Dataset data({100, 2, 100});
  const auto mixed = round_robin(
      {dataset(Keys{data.paths[0], data.paths[2]}).select(has_even_number), dataset(data.paths[1])},
      WhenExhausted::drop);
  check_resume_without_shard(mixed, 0, GENERATE(56U, 58U, 62U), data, 0);
}

// A loss reaches its log before the counts that came ahead of it, and those may belong to an earlier pass.
TEST_CASE("a loss in a later pass does not make the state forget an earlier one") {
  const Dataset data({11, 2, 3});
  std::filesystem::remove(data.paths[2]);
  const auto samples = shard_list(data.paths).shuffle().split_by_node().split_by_worker().read_samples();
  check_resume_without_shard(samples.workers(2).repeat(2).shuffle(50),
                             GENERATE(0U, 1U, 2U, 3U, 4U, 5U, 6U, 7U), 1, data, 1);
}

TEST_CASE("a resume needs no shard of a branch that has ended, even if the run had jumped over it") {
  const Dataset data({40, 8});
  write_index(data.paths);
  const auto mixed =
      round_robin({dataset(data.paths[0]), dataset(data.paths[1], {.shuffle = 7})}, WhenExhausted::drop);
  Loader saved(mixed, as_rank(0, 1, 0));
  saved.skip(30);
  const nlohmann::json state = saved.state();
  const Keys rest = labels(saved.epoch(0));

  std::filesystem::remove(data.paths[1]);
  LoaderOptions options = as_rank(0, 1, 0);
  options.on_error = OnError::skip;
  Loader resumed(mixed, options);
  resumed.resume(state);
  CHECK(labels(resumed.epoch(0)) == rest);
}

TEST_CASE("a stage of the user's does not take a new loss for padding that the saved run had") {
  const Dataset data({1, 20});
  write_index(data.paths);
  const auto samples = shard_list(data.paths).split_evenly().read_samples();
  const auto hand_on = [](Upstream<Sample> input, const Context&) { return HandOn{std::move(input)}; };
  const auto seek = [](Upstream<Sample> input, const Context&) { return HandOnAndSeek{{std::move(input)}}; };
  const auto rows = [](Upstream<Batch> input, const Context&) { return Rows{std::move(input)}; };
  const std::vector ways{samples.batched(2).unbatched().stage("hand on", hand_on),
                         samples.stage("seek", seek, {.keeps_count = true}).stage("hand on", hand_on),
                         samples.batched(2).stage("rows", rows)};
  const std::size_t way = GENERATE(0U, 1U, 2U);
  CAPTURE(way);
  const Warnings quiet;
  LoaderOptions options = as_rank(0, 1, 0);
  options.on_error = OnError::skip;
  options.pad_batches = GENERATE(true, false);
  Loader saved(ways[way].batched(4), options);
  Epoch<Batch> epoch = saved.epoch(0);
  REQUIRE(epoch.next());

  std::filesystem::remove(data.paths[0]);
  Loader resumed(ways[way].batched(4), options);
  resumed.resume(saved.state());
  CHECK(error_of([&] { labels(resumed.epoch(0)); }) == Mentions("cannot resume exactly"));
}
