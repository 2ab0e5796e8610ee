// What the trainer is handed where the samples do not divide evenly.

#include "support/testing.hpp"

namespace padding_test {

using Samples = Pipeline<Sample>;

/// Makes each sample afresh, a window at a time and in reverse, as a stage that sorts by length does.
struct Reverses {
  Upstream<Sample> input;
  Keys window{};

  std::optional<Sample> next() {
    for (bool fills = window.empty(); fills && window.size() < 4;) {
      const std::optional<Sample> sample = input.next();
      fills = sample.has_value();
      if (sample) window.push_back(sample->key);
    }
    if (window.empty()) return std::nullopt;
    Sample fresh{.key = window.back()};
    window.pop_back();
    return fresh;
  }
};

Samples reversed(const Samples& samples, bool keeps_count) {
  const auto open = [](Upstream<Sample> input, const Context&) { return Reverses{std::move(input)}; };
  return samples.stage("reverse", open, {keeps_count});
}

/// A random way to read some shards, and the keys that one pass gives over all ranks.
struct RandomSamples {
  explicit RandomSamples(Random& random)
      : data({1 + random.below(40), random.below(9), random.below(30)}),
        keys(data.keys),
        samples(dataset(data.paths)) {
    const DatasetOptions options{.shuffle = random.chance(0.6) ? random.below(30) : 0,
                                 .split = Split::even,
                                 .workers = 1 + random.below(5)};
    samples = random.chance(0.2) ? global_shuffle(data.paths).workers(options.workers.value_or(1))
                                 : dataset(data.paths, options);
    const std::uint64_t more = random.below(10);
    if (more == 0) samples = samples.repeat(2);
    if (more == 1) samples = samples.repeat_each(2);
    if (more == 2) samples = concat({samples, samples});
    if (more <= 2) keys = keys + keys;
    if (more == 3) samples = reversed(samples, true);
    if (more == 4) samples = samples.decode().cached();
    if (more <= 5) samples = samples.shuffle(2 + random.below(9));
  }

  Dataset data;
  Keys keys;
  Samples samples;
};

/// One rank's steps, in two processes. The second goes on from the state of rank `saver`.
template <class T>
Keys resumed_steps(const Pipeline<T>& pipeline, unsigned rank, unsigned ranks, unsigned saver,
                   std::size_t steps) {
  Loader saving(pipeline, as_rank(saver, ranks));
  for (Epoch<T> epoch = saving.epoch(0); saving.position() < steps && epoch.next();) {
  }
  Keys found = labels(pipeline, as_rank(rank, ranks));
  found.resize(saving.position());
  Loader resumed(pipeline, as_rank(rank, ranks));
  resumed.resume(saving.state());
  return found + labels(resumed.epoch(0));
}

LoaderOptions padded(LoaderOptions options) {
  options.pad_batches = true;
  return options;
}

TEST_CASE("batches hold only real rows, wherever a rank has as many samples as steps") {
  const Warnings quiet;
  const auto cases = std::stoull(environment("WDS_TEST_SEEDS").value_or("150"));
  for (std::uint64_t seed = 0; seed < cases; ++seed) {
    Random random(seed);
    const RandomSamples source(random);
    const auto ranks = static_cast<unsigned>(1 + random.below(8));
    const std::size_t size = 1 + random.below(random.chance(0.6) ? 4 : 12);
    const bool mixes = random.chance(0.2);
    const auto batches =
        (mixes ? mix({source.samples, source.samples}, {1, 3}, WhenExhausted::drop) : source.samples)
            .batched(size);
    const std::string pipeline = Loader(batches).identity()[2].second;
    CAPTURE(seed, pipeline, ranks, source.keys.size());
    Keys real;
    std::set<std::size_t> step_counts;
    for (unsigned rank = 0; rank < ranks; ++rank) {
      const Keys steps = labels(batches, as_rank(rank, ranks));
      const Keys full = labels(batches, padded(as_rank(rank, ranks)));
      const Keys own = without_padding(words(full));
      CAPTURE(rank, steps, full);
      REQUIRE(steps.size() == full.size());
      REQUIRE(Loader(batches, as_rank(rank, ranks)).length() == steps.size());
      REQUIRE(without_padding(words(steps)) == own);
      if (own.size() >= steps.size()) REQUIRE(words(steps) == own);
      for (const std::string& step : steps) {
        REQUIRE(words({step}).size() <= (step.find('*') == std::string::npos ? size : 1));
      }
      const auto saver = static_cast<unsigned>(random.chance(0.5) ? rank : random.below(ranks));
      const std::size_t stop = steps.size() - random.below(std::min<std::size_t>(steps.size(), 5));
      if (rank < 2) REQUIRE(resumed_steps(batches, rank, ranks, saver, stop) == steps);
      real = real + own;
      step_counts.insert(steps.size());
    }
    REQUIRE(step_counts.size() == 1);
    REQUIRE(sorted(real) == sorted(mixes ? source.keys + source.keys : source.keys));
  }
}

TEST_CASE("single samples have only the padding that makes a rank as long as the longest") {
  const Warnings quiet;
  const auto cases = std::stoull(environment("WDS_TEST_SEEDS").value_or("100"));
  for (std::uint64_t seed = 0; seed < cases; ++seed) {
    Random random(Random::key(seed, 1));
    const RandomSamples source(random);
    const auto ranks = static_cast<unsigned>(1 + random.below(8));
    const std::string pipeline = Loader(source.samples).identity()[2].second;
    CAPTURE(seed, pipeline, ranks, source.keys.size());
    std::set<std::size_t> lengths;
    std::size_t longest = 0;
    for (unsigned rank = 0; rank < ranks; ++rank) {
      const Keys given = labels(source.samples, as_rank(rank, ranks));
      CAPTURE(rank, given);
      REQUIRE(without_padding(given) ==
              without_padding(labels(source.samples, padded(as_rank(rank, ranks)))));
      REQUIRE(Loader(source.samples, as_rank(rank, ranks)).length() == given.size());
      const auto saver = static_cast<unsigned>(random.below(ranks));
      if (rank < 2)
        REQUIRE(resumed_steps(source.samples, rank, ranks, saver, random.below(given.size())) == given);
      lengths.insert(given.size());
      longest = std::max(longest, without_padding(given).size());
    }
    REQUIRE(lengths == std::set{longest});
  }
}

TEST_CASE(
    "an empty last batch takes a row from the batch before it, also across a change of the batch size") {
  const Dataset data({9});
  const auto batches = dataset(data.paths).batched(4);
  CHECK(labels(batches, as_rank(0, 2)) == Keys{"0-0 0-1 0-2", "0-3"});
  CHECK(labels(batches, padded(as_rank(0, 2))) == Keys{"0-0 0-1 0-2 0-3", "0-4*"});

  const auto rest = [&](const LoaderOptions& before, std::size_t size, const LoaderOptions& after) {
    Loader saving(batches, before);
    saving.epoch(0).next();
    Loader resumed(dataset(data.paths).batched(size), after);
    resumed.continue_from(saving.state());
    return labels(resumed.epoch(0));
  };
  CHECK(rest(as_rank(0, 2), 3, as_rank(0, 2)) == Keys{"0-3"});
  CHECK(rest(as_rank(0, 2), 4, padded(as_rank(0, 2))) == Keys{"0-3 0-4*"});
  CHECK(rest(padded(as_rank(0, 2)), 4, as_rank(0, 2)) == Keys{"0-4*"});
}

TEST_CASE("a step without real samples has one row, a false mask and no weight") {
  const Warnings quiet;
  const Dataset data({8, 8, 8, 8});
  write_index(data.paths);
  std::filesystem::remove(data.paths[1]);
  LoaderOptions options = as_rank(0, 2);
  options.on_error = OnError::skip;
  const auto fails_on_last = [](Batch& batch) {
    if (batch.keys.back() == "0-7") throw DataError("bad batch");
  };
  Loader loader(dataset(data.paths).batched(4).map(fails_on_last), options);
  std::vector<std::tuple<std::size_t, std::size_t, double, double>> steps;
  for (const Batch& batch : loader)
    steps.emplace_back(batch.size(), batch.real_size(), batch.weight, loader.weight());
  CHECK(steps == decltype(steps){{4, 4, 1, 1}, {1, 0, 0, 0}, {1, 0, 0, 0}, {1, 0, 0, 0}});
  CHECK(loader.skipped().samples == 4);
  CHECK(loader.skipped().samples_in_shards == 8);
}

TEST_CASE("the steps of a skipped shard take the samples that follow it, and resume exactly") {
  const Warnings quiet;
  const Dataset data({4, 12, 8});
  write_index(data.paths);
  std::filesystem::remove(data.paths[1]);
  const auto batches = dataset(data.paths, {.split = Split::even}).batched(4);
  const LoaderOptions options{.on_error = OnError::skip};
  const Keys expected{"0-0 0-1 0-2 0-3", "2-0", "2-1", "2-2", "2-3", "2-4 2-5 2-6 2-7"};
  CHECK(labels(batches, options) == expected);
  Keys pieced;
  nlohmann::json state = Loader(batches, options).state();
  for (std::size_t step = 0; step < expected.size(); ++step) {
    Loader loader(batches, options);
    loader.resume(state);
    pieced.push_back(label_of(loader.epoch(0).next().value_or(Batch())));
    state = loader.state();
  }
  CHECK(pieced == expected);
}

TEST_CASE("padding never turns real in a stage or function that makes new items") {
  const Dataset data({40, 59});
  const Samples samples = dataset(data.paths, {.shuffle = 10});
  const auto afresh = [](const Batch& batch) {
    std::vector<Sample> parts;
    parts.reserve(batch.size());
    for (const std::string& key : batch.keys) parts.push_back({.key = key});
    return parts;
  };
  for (const Samples& pipeline : {reversed(samples, false), samples.batched(5).flat_map(afresh),
                                  samples.select([](const Sample&) { return true; })}) {
    Keys all;
    for (unsigned rank = 0; rank < 4; ++rank) all = all + labels(pipeline.uneven_steps(), as_rank(rank, 4));
    CHECK(sorted(all) == sorted(data.keys));
  }
}

TEST_CASE("a stream of nothing but padding is an error where a stage would wait for a real sample") {
  const Warnings quiet;
  const Dataset data({4});
  const auto tokens = dataset(data.paths, {.streams = 6}).map([](Sample& sample) {
    sample.fields = {{"t", Array::of(std::vector<int>(9))}};
  });
  CHECK(error_of([&] { labels(tokens.packed("t", 5).batched(global_batch(6)).with_epoch(10)); }) ==
        Mentions(
            "a stream gives packed(length=5) nothing but padding, since its source has fewer samples than"));
}

TEST_CASE("an error met while making padding is reported as itself") {
  const Warnings quiet;
  const Dataset data({4, 4});
  write_index(data.paths);
  std::filesystem::remove(data.paths[0]);
  LoaderOptions options = as_rank(0, 2);
  options.on_error = OnError::skip;
  const auto wrong = dataset(data.paths).map([](Sample&) { throw UsageError("a mistake of the program's"); });
  CHECK(error_of([&] { labels(wrong.batched(2), options); }) == Mentions("a mistake of the program's"));
}

// The rank's own stream is endless and all gaps, so the search for padding reads a million of them first.
TEST_CASE("a rank whose repeated short epochs have no sample takes its padding from another rank") {
  const Warnings quiet;
  const Dataset data({20, 20});
  write_index(data.paths);
  std::filesystem::remove(data.paths[0]);
  LoaderOptions options = as_rank(0, 2);
  options.on_error = OnError::skip;
  const auto samples = shard_list(data.paths).split_evenly().read_samples().with_epoch(7).repeat();
  CHECK(labels(samples.batched(1).with_epoch(2), options) == Keys{"1-0*", "1-0*"});
}

}  // namespace padding_test
