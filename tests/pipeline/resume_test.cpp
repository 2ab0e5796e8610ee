#include "support/testing.hpp"

namespace {

/// A stage with state and randomness, and no seek of its own: it sometimes gives a sample twice.
struct Stutter {
  Upstream<Sample> upstream;
  Context context;
  std::optional<Sample> again{};
  std::uint64_t taken = 0;

  std::optional<Sample> next() {
    if (again) return std::exchange(again, std::nullopt);
    std::optional<Sample> sample = upstream.next();
    if (context.random(taken++).chance(0.3)) again = sample;
    return sample;
  }
};

/// Gives a sample from 1 to 9 tokens, by its key.
void add_tokens(Sample& sample) {
  sample.fields = {
      {"t", Array::of(std::vector<int>(1 + hash_of(sample.key) % 9, static_cast<int>(sample.offset)))}};
}

void erase_fields(Sample& sample) { sample.fields = {}; }

Pipeline<Sample> with_sequence_stage(const Pipeline<Sample>& samples, Random& random) {
  const auto tokens = samples.map(add_tokens);
  switch (random.below(3)) {
    case 0:
      return tokens.bucketed(by_length("t", {1, 5}), 1 + random.below(5), {{"t"}}).unbatched();
    case 1:
      return tokens.batched_by_tokens("t", 20, {.window = 1 + random.below(30)}).unbatched();
    default:
      return tokens.packed("t", 3 + random.below(8)).map([](Sample& row) {
        row.key = cat(row.key, "/", hash_of(row["t"].array().bytes().view()) % 100);
      });
  }
}

Pipeline<Sample> with_random_stages(Pipeline<Sample> pipeline, Random& random) {
  for (std::uint64_t left = random.below(4); left > 0; --left) {
    switch (random.below(12)) {
      case 6:
        pipeline = with_sequence_stage(pipeline, random).map(erase_fields);
        break;
      case 7:
        pipeline = pipeline.slice(random.below(3), {}, 1 + random.below(2)).listed(3).unlisted();
        break;
      case 8:
        pipeline = pipeline.flat_map(
            [](const Sample& sample, Random& own) { return std::vector(own.below(3), sample); });
        break;
      case 0:
        pipeline = pipeline.select([](const Sample&, Random& own) { return own.chance(0.8); });
        break;
      case 1:
        pipeline = pipeline.map([](Sample& sample, Random& own) { sample.key += cat("/", own.below(100)); });
        break;
      case 2:
        pipeline = pipeline.batched(1 + random.below(5)).unbatched();
        break;
      case 3:
        pipeline = pipeline.stage("stutter", [](Upstream<Sample> in, const Context& context) {
          return Stutter{std::move(in), context};
        });
        break;
      case 4:
        pipeline = pipeline.repeat(2);
        break;
      case 5:
        pipeline = pipeline.map([](Sample&, Random& own) {
          if (own.chance(0.1)) throw DataError("bad luck");
        });
        break;
      default:
        pipeline = pipeline.shuffle(random.below(random.chance(0.8) ? 12 : 300));
    }
  }
  return pipeline;
}

Pipeline<std::string> random_pipeline(const Dataset& data, Random& random) {
  const auto listed = random.chance(0.5) ? shard_list(data.paths).shuffle() : shard_list(data.paths);
  const auto remainder = static_cast<Remainder>(random.below(3));
  const std::uint64_t split = random.below(4);
  auto samples = split == 0   ? listed.split_by_node().split_by_worker().read_samples()
                 : split == 1 ? listed.split_evenly(remainder).read_samples()
                 : split == 2 ? listed.resample().read_samples()
                              : global_shuffle(data.paths, {remainder});
  if (split != 2 && random.chance(0.1)) samples = samples.cached(Draws::keep);
  bool endless = split == 2;
  samples = with_random_stages(samples, random);
  if (random.chance(0.3)) {
    samples = samples.map(erase_fields);
    const auto small = shard_list(data.paths[0]).split_evenly().read_samples().shuffle(3).map(erase_fields);
    const auto rule = static_cast<WhenExhausted>(random.below(3));
    endless = endless || rule == WhenExhausted::repeat;
    samples = random.chance(0.6)   ? mix({samples, small}, {2, 1}, rule)
              : random.chance(0.5) ? round_robin({samples, small}, rule)
                                   : concat({small, samples});
  }
  samples = samples.workers(static_cast<unsigned>(1 + random.below(3)));
  samples = with_random_stages(samples, random);
  if (endless || random.chance(0.3)) samples = samples.with_epoch(1 + random.below(150));
  return samples.batched(1 + random.below(6))
      .map([](const Batch& batch) { return label_of(batch); })
      .uneven_steps();
}

template <class T>
nlohmann::json state_after(const Pipeline<T>& pipeline, const LoaderOptions& options, std::size_t items,
                           std::uint64_t epoch = 0) {
  Loader loader(pipeline, options);
  Epoch<T> running = loader.epoch(epoch);
  for (std::size_t i = 0; i < items; ++i) running.next();
  return nlohmann::json::parse(loader.state().dump());
}

template <class T>
Keys rest_after(const nlohmann::json& state, const Pipeline<T>& pipeline, const LoaderOptions& options) {
  Loader loader(pipeline, options);
  loader.resume(state);
  return labels(loader.epoch(loader.current_epoch()));
}

/// Each step's samples over all ranks, sorted, with their random numbers.
std::vector<Keys> global_batches(const std::vector<Keys>& by_rank) {
  std::vector<Keys> steps;
  for (const Keys& batches : by_rank) {
    steps.resize(std::max(steps.size(), batches.size()));
    for (std::size_t i = 0; i < batches.size(); ++i) steps[i] = sorted(steps[i] + words({batches[i]}));
  }
  return steps;
}

}  // namespace

TEST_CASE("any pipeline, stopped anywhere and any number of times, goes on as if it had never stopped") {
  const Warnings quiet;
  const auto seeds = parse_number<std::uint64_t>(environment("WDS_TEST_SEEDS").value_or("100"));
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    Random random(seed);
    std::vector<std::size_t> sizes(2 + random.below(5));
    for (std::size_t& size : sizes) size = 8 + random.below(random.chance(0.8) ? 10 : 150);
    sizes.push_back(0);
    const Dataset data(sizes);
    if (random.chance(0.4)) write_index(data.paths);
    const auto pipeline = random_pipeline(data, random);
    LoaderOptions options = random.chance(0.5) ? as_rank(0, 1, seed) : as_rank(1, 2, seed);
    options.on_error = OnError::skip;
    options.skip_budget.samples = UINT64_MAX;
    const std::uint64_t first = random.below(3);
    CAPTURE(seed);

    Keys whole;
    Loader uninterrupted(pipeline, options);
    try {
      whole = labels(uninterrupted.epoch(first)) + Keys{"end"};
      whole = whole + labels(uninterrupted.epoch(first + 1)) + Keys{"end"};
    } catch (const UsageError& error) {
      CHECK(error.what() == Mentions("has nothing to read"));
      continue;
    }

    Keys pieced;
    nlohmann::json state = state_after(pipeline, options, 0, first);
    for (std::uint64_t number = first; number < first + 2;) {
      Loader loader(pipeline, options);
      loader.resume(state);
      std::optional<Epoch<std::string>> epoch = loader.epoch(number);
      for (std::uint64_t left = 1 + random.below(whole.size() / 2); left > 0 && number < first + 2; --left) {
        pieced.push_back(epoch->next().value_or("end"));
        if (pieced.back() == "end") epoch = loader.epoch(++number);
      }
      state = nlohmann::json::parse(loader.state().dump());
      if (random.chance(0.2))
        state["logs"].clear();  // While the data stays the same, they are only shortcuts.
    }
    CAPTURE(state["pipeline"]);
    REQUIRE(pieced == whole);
  }
}

TEST_CASE("shuffle and workers give the order of a simple model") {
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    Random random(seed);
    std::vector<std::size_t> sizes(1 + random.below(6));
    for (std::size_t& size : sizes) size = random.below(20);
    const Dataset data(sizes);
    const auto workers = static_cast<unsigned>(1 + random.below(4));
    const std::size_t capacity = 2 + random.below(15);

    std::multimap<std::size_t, std::string> by_round;
    for (unsigned worker = 0; worker < workers; ++worker) {
      Keys input;
      std::copy_if(data.keys.begin(), data.keys.end(), std::back_inserter(input),
                   [&](const std::string& key) { return (key[0] - '0') % workers == worker; });
      const Context context{.key = Random::key(seed, 0, worker, hash_of("shuffle"))};
      Keys buffer(input.begin(), input.begin() + static_cast<long>(std::min(capacity, input.size())));
      for (std::size_t output = 0; !buffer.empty(); ++output) {
        std::string& slot = buffer[context.random(output).below(buffer.size())];
        by_round.emplace(output, slot);
        slot = capacity + output < input.size() ? input[capacity + output] : buffer.back();
        if (capacity + output >= input.size()) buffer.pop_back();
      }
    }
    Keys expected;
    for (const auto& [round, key] : by_round) expected.push_back(key);
    CHECK(labels(shard_list(data.paths).split_by_worker().read_samples().shuffle(capacity).workers(workers),
                 {.seed = seed}) == expected);
  }
}

TEST_CASE("with streams, the global batches are the same at every world size, also across a resume") {
  const Warnings quiet;
  for (std::uint64_t seed = 0; seed < 24; ++seed) {
    Random random(seed);
    const Dataset data({20 + random.below(60), random.below(60), 30});
    const bool resamples = seed % 4 == 3;
    const auto remainder = static_cast<Remainder>(seed % 3);
    const auto batches = dataset(data.paths, {.shuffle = 6,
                                              .split = resamples ? Split::resample : Split::even,
                                              .remainder = remainder,
                                              .streams = 6})
                             .map([](Sample& sample, Random& own) { sample.key += cat("/", own.below(100)); })
                             .batched(global_batch(12));
    const auto pipeline = resamples ? batches.with_epoch(9) : batches;
    const std::array<unsigned, 4> worlds{1, 2, 3, 6};
    const unsigned before = worlds.at(random.below(4));
    const unsigned after = worlds.at(random.below(4));
    const std::size_t stop = random.below(4);
    CAPTURE(seed, before, after, stop);

    const std::vector<Keys> whole = global_batches({labels(pipeline, as_rank(0, 1, seed), 1)});
    nlohmann::json states;
    for (unsigned rank = 0; rank < before; ++rank)
      states.push_back(state_after(pipeline, as_rank(rank, before, seed), stop, 1));
    if (seed % 2 == 1 && (resamples || remainder != Remainder::keep)) states = states.back();
    std::vector<Keys> rests;
    for (unsigned rank = 0; rank < after; ++rank)
      rests.push_back(rest_after(states, pipeline, as_rank(rank, after, seed)));
    CHECK(global_batches(rests) == std::vector<Keys>(whole.begin() + static_cast<long>(stop), whole.end()));
  }
}

TEST_CASE("one rank's state serves all, with a warning only where it means rereading") {
  const Dataset data({30, 30});
  const auto even = dataset(data.paths, {.shuffle = 4, .streams = 2});
  const auto drawn = dataset(data.paths, {.split = Split::resample, .streams = 2}).with_epoch(40);
  Warnings warnings;
  CHECK(rest_after(state_after(even, as_rank(0, 2), 5), even, as_rank(1, 2)).size() == 25);
  CHECK(warnings.text().empty());
  CHECK(rest_after(state_after(drawn, as_rank(0, 2), 5), drawn, as_rank(1, 2)).size() == 35);
  CHECK(warnings.text() == Mentions("1 of 2 ranks", "reread", "5 items"));
}

TEST_CASE("a state from another job is refused, naming what differs") {
  const Dataset data({6, 6});
  const Dataset other({6, 7});
  const auto pipeline = dataset(data.paths, {.shuffle = 3}).batched(2);
  const nlohmann::json state = state_after(pipeline, {}, 2);
  const auto refusal = [&](const nlohmann::json& saved, const auto& candidate,
                           const LoaderOptions& options = {}) {
    return error_of([&] { rest_after(saved, candidate, options); });
  };
  CHECK(refusal(state, pipeline, {.seed = 5}) == Mentions("seed", "has 0", "has 5"));
  CHECK(refusal(state, dataset(data.paths, {.shuffle = 4}).batched(2)) ==
        Mentions("pipeline", "shuffle(3)", "shuffle(4)"));
  CHECK(refusal(state, dataset(data.paths[0], {.shuffle = 3}).batched(2)) ==
        Mentions("list of shards", "'s1.tar'"));
  CHECK(refusal(state, dataset(other.paths, {.shuffle = 3}).batched(2)) == Mentions("size of the shards"));
  CHECK(refusal(state, pipeline, as_rank(0, 2)) == Mentions("world size 1", "continue_from"));
  CHECK(refusal(state_after(pipeline, {.on_error = OnError::skip}, 2), pipeline) == Mentions("skips errors"));
  CHECK(refusal({{"epoch", 1}}, pipeline) == Mentions("not a loader state"));
  CHECK(refusal({{"wds_state_version", 4}}, pipeline) == Mentions("version 4", "upgrade"));
  CHECK(refusal({{"wds_state_version", 1}}, pipeline) == Mentions("damaged"));

  const auto uneven = dataset(data.paths, {.split = Split::shards});
  CHECK(refusal(state_after(uneven, as_rank(0, 2), 1), uneven, as_rank(1, 2)) ==
        Mentions("each rank its own"));
  const auto mixed = dataset(data.paths, {.streams = 2}).batched(global_batch(2)).shuffle(3);
  const Warnings quiet;
  CHECK(refusal(state_after(mixed, as_rank(0, 2), 1), mixed) == Mentions("shuffle(3) comes after"));
}

TEST_CASE("shards may move to another host, and are not read again from their start") {
  const Dataset data({3000}, 500);
  const auto pipeline = [](const Shards& shards) { return dataset(shards, {.shuffle = 10}); };
  const Keys whole = labels(pipeline(data.paths));
  const nlohmann::json state = state_after(pipeline(data.paths), {.queue_bytes = 1}, 2900);
  Server server(data.folder);
  CHECK(rest_after(state, pipeline(server.url("s0.tar")), {}) == Keys(whole.begin() + 2900, whole.end()));
  const std::string range = server.requests().back().header("range");
  CHECK(std::stoul(range.substr(6)) > 2500UL * 2048);

  data.folder.write("s0.tar", numbered_tar("x", 3000, 500));
  CHECK(error_of([&] { rest_after(state, pipeline(data.paths), {}); }) ==
        Mentions("s0.tar", "holds other data now"));
}

TEST_CASE("over indexed shards, a resume reads little more than what was buffered") {
  const Dataset data({900, 900}, 20'000);
  write_index(data.paths);
  const auto pipeline = dataset(data.paths, {.shuffle = 100, .workers = 2}).decode().batched(2);
  const LoaderOptions options{
      .threads = 1, .prefetch = 1, .queue_bytes = 1, .on_error = GENERATE(OnError::fail, OnError::skip)};
  Loader loader(pipeline, options);
  loader.resume(state_after(pipeline, options, 650));
  const std::uint64_t before = bytes_read();
  CHECK(loader.epoch(0).next());
  CHECK(bytes_read() - before < 2UL * 200 * 20'000);
}

TEST_CASE("a run that failed resumes past the bad sample by skipping") {
  const TempFolder folder;
  const auto pipeline =
      dataset(folder.write("x.tar", tar_of({{"a.cls", "1"}, {"b.cls", "?"}, {"c.cls", "3"}}))).decode();
  Loader loader(pipeline);
  CHECK_THROWS_AS(labels(loader.epoch(0)), DataError);
  const Warnings quiet;
  CHECK(rest_after(loader.state(), pipeline, {.on_error = OnError::skip}) == Keys{"c"});
}
