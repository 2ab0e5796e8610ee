// `continue_from` and mixing by amount, case by case. changing_run_test.cpp has the random runs.

#include "support/testing.hpp"

namespace {

template <class T>
Keys take_from(Loader<T>& loader, std::size_t steps) {
  Keys seen;
  Epoch<T> epoch = loader.epoch(loader.current_epoch());
  std::optional<T> item;
  for (std::size_t step = 0; step < steps && (item = epoch.next()); ++step) seen.push_back(label_of(*item));
  return seen;
}

template <class T>
nlohmann::json state_after(const Pipeline<T>& pipeline, std::size_t steps,
                           const LoaderOptions& options = {}) {
  Loader loader(pipeline, options);
  take_from(loader, steps);
  return loader.state();
}

Pipeline<Sample> with_length_of(const Pipeline<Sample>& samples, int token, std::size_t count) {
  return samples.map([=](Sample& sample) {
    sample.fields = {{"t", Array::of(std::vector<int>(count, token))}};
  });
}

}  // namespace

TEST_CASE("a strict resume names the one difference, and the way on") {
  const Dataset data({20, 20, 20});
  const auto stop = WhenExhausted::stop;
  const auto a = dataset(data.paths[0]).named("a");
  const auto b = dataset(data.paths[1]).named("b");
  const nlohmann::json state = state_after(mix({a, b}, {1, 2}, stop).batched(4), 2);
  const auto refusal = [&](const auto& pipeline) {
    return error_of([&] { Loader(pipeline).resume(state); });
  };
  CHECK(refusal(mix({a, b}, {1, 3}, stop).batched(4)) ==
        "cannot resume: the state was saved with another pipeline: the weight of the source 'b' has changed "
        "from 2 to 3; "
        "to go on where each source was, use continue_from (--continue-from) instead");
  CHECK(refusal(mix({a}, {}, stop).batched(4)) == Mentions("the source 'b' has been removed; to go on"));
  CHECK(refusal(mix({a, dataset(Keys{data.paths[1], data.paths[2]}).named("b")}, {1, 2}, stop).batched(4)) ==
        Mentions("the source 'b' has gained 1 shard; to go on"));
  CHECK(refusal(mix({a, b}, {1, 2}, stop).shuffle(5).batched(4)) ==
        Mentions(": this loader has shuffle(5), which the state lacks; use"));
}

TEST_CASE("continue_from refuses what it cannot make exact") {
  const Dataset data({20, 20, 20});
  const Keys two{data.paths[0], data.paths[1]};
  const nlohmann::json state = state_after(dataset(two, {.shuffle = 5}).batched(4), 2);
  const auto refusal = [&](const auto& pipeline, const LoaderOptions& options = {}) {
    return error_of([&] { Loader(pipeline, options).continue_from(state); });
  };
  CHECK(refusal(dataset(two, {.shuffle = 6}).batched(4)) ==
        Mentions("shuffle(5) where this loader has shuffle(6)"));
  CHECK(refusal(dataset(two, {.shuffle = 5}).batched(3), {.seed = 1}) == Mentions("another seed"));
  CHECK(refusal(dataset(Keys{two[0], data.paths[2]}, {.shuffle = 5}).batched(4)) ==
        Mentions("may only be added"));
  CHECK(refusal(dataset(two, {.shuffle = 6}).batched(4), as_rank(0, 2)) == Mentions("shuffle(6)"));
  data.folder.write("s1.tar", numbered_tar("1", 40));
  CHECK(refusal(dataset(data.paths, {.shuffle = 5}).batched(4)) == Mentions("rewritten"));
  CHECK(refusal(dataset(two, {.shuffle = 5}).batched(3)) == Mentions("rewritten"));
  CHECK(error_of([&] {
          labels(mix({dataset(two).named("a"), dataset(two).named("a")}, {}, WhenExhausted::drop));
        }) == Mentions("two sources"));
}

TEST_CASE("added shards of any name and place are found, and what was skipped stays skipped") {
  const TempFolder folder;
  Keys all;
  for (const char* name :
       {"a-08-of-9", "a-09-of-9", "a-1", "a-10-of-9", "a-11-of-9", "b", "b9", "b10", "c", "d"})
    all.push_back(folder.write(cat(name, ".tar"), numbered_tar(name, 6)));
  const auto samples = [](const Keys& paths) {
    return dataset(paths, {.shuffle = 3}).map([](Sample& sample) {
      if (sample.key.ends_with("-2")) throw DataError("bad");
    });
  };
  const Warnings quiet;
  const LoaderOptions skipping{.on_error = OnError::skip};
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    Random random(seed);
    Keys old;
    std::ranges::copy_if(all, std::back_inserter(old),
                         [&](const std::string&) { return random.chance(0.7); });
    Loader first(samples(old), skipping);
    const Keys before = take_from(first, random.below(40));
    Loader second(samples(all), skipping);
    second.continue_from(first.state());
    CHECK(sorted(before + labels(second.epoch(0))) == sorted(labels(samples(all), skipping)));
    CHECK(second.skipped().samples == 10);
    CHECK(labels(second.epoch(1)) == labels(samples(all), skipping, 1));
  }
}

TEST_CASE("a new epoch length holds at once, and the later epochs go on without a gap") {
  const Dataset data({100});
  const auto epochs = [&](std::size_t length, std::size_t size) {
    return dataset(data.paths).with_epoch(length).batched(size);
  };
  Loader first(epochs(10, 3));
  Keys seen = labels(first.epoch(0));
  Epoch<Batch> epoch = first.epoch(1);
  const auto [steps, length, rest] =
      GENERATE(std::tuple(2, 20, 3), std::tuple(2, 4, 0), std::tuple(4, 20, 0));
  for (int step = 0; step < steps; ++step) seen.push_back(label_of(epoch.next().value()));
  Loader second(epochs(length, 5));
  second.continue_from(first.state());
  CHECK(second.length() == steps + rest);
  seen = seen + labels(second.epoch(1));
  seen = words(seen + labels(second.epoch(2)));
  CHECK(seen == Keys(data.keys.begin(), data.keys.begin() + std::ssize(seen)));
  CHECK(second.position() == (length + 4U) / 5);
  CHECK(error_of([&] { second.epoch(0); }) == Mentions("was changed in epoch 1"));
}

TEST_CASE("a run that has ended can be made longer, and its epoch can be run again") {
  const Dataset data({100});
  const auto flawed = with_length_of(dataset(data.paths), 1, 3).map([](Sample& sample) {
    if (sample.key.ends_with('3')) throw DataError("bad");
  });
  const auto steps = [&](std::size_t count) { return flawed.packed("t", 4).batched(2).with_epoch(count); };
  const Warnings quiet;
  const LoaderOptions skipping{.on_error = OnError::skip};
  Loader first(steps(30), skipping);
  const Keys before = labels(first.epoch(0));
  Loader second(steps(60), skipping);
  CHECK(second.continue_from(first.state()) == Keys{"the epoch's length has changed from 30 to 60"});
  CHECK(before + labels(second.epoch(0)) == labels(steps(60), skipping));
  CHECK(labels(second.epoch(0)) == labels(steps(60), skipping));
}

TEST_CASE("a rank that had run out before a change of the world size gets all its added shards") {
  const Dataset data({12, 2, 5, 5});
  const auto batches = [&](std::ptrdiff_t shards) {
    return dataset(Keys(data.paths.begin(), data.paths.begin() + shards),
                   {.split = Split::shards, .streams = 2})
        .batched(global_batch(2));
  };
  Loader alone(batches(2));
  Keys seen = take_from(alone, 6);
  CHECK(error_of([&] { Loader(batches(4), as_rank(0, 2)).continue_from(alone.state()); }) ==
        Mentions("world size first"));
  for (const unsigned rank : {0, 1}) {
    Loader resized(batches(2), as_rank(rank, 2));
    resized.resume(alone.state());
    seen = seen + take_from(resized, 1);
    Loader grown(batches(4), as_rank(rank, 2));
    grown.continue_from(resized.state());
    seen = seen + labels(grown.epoch(0));
  }
  CHECK(sorted(words(seen)) == sorted(data.keys));
}

TEST_CASE("resampling keeps its buffer after shards are added, and draws the new ones too") {
  const Dataset data({10, 10, 10});
  const auto samples = [](const Keys& paths) {
    return dataset(paths, {.shuffle = 8, .split = Split::resample, .workers = 1}).with_epoch(300);
  };
  const Keys two{data.paths[0], data.paths[2]};
  Loader loader(samples(data.paths));
  loader.continue_from(state_after(samples(two), 13));
  const Keys rest = labels(loader.epoch(0));
  const Keys unchanged = labels(samples(two));
  CHECK(Keys(rest.begin(), rest.begin() + 9) == Keys(unchanged.begin() + 13, unchanged.begin() + 22));
  CHECK(std::ranges::count(rest, "1-0") > 3);
}

TEST_CASE("streams without a global batch take a change and another world size together") {
  const Dataset data({41, 30, 25});
  const auto batches = [&](std::ptrdiff_t shards, std::size_t size) {
    return dataset(Keys(data.paths.begin(), data.paths.begin() + shards), {.shuffle = 4, .streams = 6})
        .batched(size);
  };
  Keys seen;
  nlohmann::json states;
  for (const auto& [shards, ranks, size, steps] : {std::tuple(1, 3U, 4, 2), {2, 2U, 3, 6}, {3, 6U, 2, 100}}) {
    const nlohmann::json from = std::exchange(states, {});
    for (unsigned rank = 0; rank < ranks; ++rank) {
      Loader loader(batches(shards, size), as_rank(rank, ranks));
      if (!from.is_null()) loader.continue_from(from);
      seen = seen + without_padding(words(take_from(loader, steps)));
      states.push_back(loader.state());
    }
  }
  CHECK(sorted(seen) == sorted(data.keys));
}

TEST_CASE("weights can count tokens, and the loader reports what each source has given") {
  const Dataset data({100, 10});
  const auto rows = [&](double weight) {
    const auto sources = {with_length_of(dataset(data.paths[0]), 1, 2).named("short"),
                          with_length_of(dataset(data.paths[1]), 2, 200).named("long")};
    return mix_by_amount(sources, {weight, 1}, "t", WhenExhausted::repeat).packed("t", 100).with_epoch(1000);
  };
  Loader first(rows(1));
  take_from(first, 100);
  const auto in_words = [](const LoaderBase& loader) {
    Keys lines;
    for (const SourceReport& source : loader.sources())
      lines.push_back(cat(source.name, " ", source.items, " ", source.amount, " ", source.passes));
    return lines;
  };
  CHECK(in_words(first) == Keys{"short 2500 5000 25", "long 25 5000 2.5"});
  Loader second(rows(3));
  second.continue_from(first.state());
  CHECK(in_words(second) == in_words(first));
  take_from(second, 80);
  CHECK(in_words(second) == Keys{"short 5500 11000 55", "long 35 7000 3.5"});
}

TEST_CASE("packed keeps aligned fields beside their tokens, and warns of a sequence that it leaves out") {
  const Dataset data({3});
  const auto documents = dataset(data.paths).map([](Sample& sample) {
    sample.fields.set("t", Array::of(std::vector{1, 2, 3}));
    sample.fields.set("mask", Array::of(std::vector<float>(sample.key == "0-1" ? 2 : 3, 1)));
  });
  Warnings warnings;
  const PackOptions options{.separator = 9, .aligned = {{"mask", 0, 0.5}}};
  CHECK(read_until_error(documents.packed("t", 5, options)).error ==
        Mentions("'mask' has 2 values and 't' has 3"));
  std::vector<float> masks;
  for (const Sample& row : Loader(documents.packed("t", 5, options), {.on_error = OnError::skip}))
    std::ranges::copy(row["mask"].array().values<float>(), std::back_inserter(masks));
  CHECK(masks == std::vector<float>{1, 1, 1, 0.5, 1, 1, 1, 0.5, 0, 0});
  CHECK(warnings.text() != Mentions("leaves out"));
  labels(documents.packed("t", 5));
  CHECK(warnings.text() == Mentions("leaves out the field 'mask'"));
}

TEST_CASE("a run that has lost a source under uneven_steps resumes at any step with each sample once") {
  const Dataset data({48, 48});
  const bool global = GENERATE(true, false);
  const unsigned last_world_size = GENERATE(1U, 2U, 4U);
  const auto source = [&](std::size_t shard) {
    return shard_list(data.paths[shard]).split_evenly().read_samples().named(cat("source ", shard));
  };
  const auto pipeline = [&](const std::vector<Pipeline<Sample>>& sources, unsigned world_size) {
    const auto samples = mix(sources, std::vector<double>(sources.size(), 1), WhenExhausted::drop).streams(4);
    return samples.batched(global ? global_batch(4) : BatchSize(4 / world_size)).uneven_steps();
  };

  for (std::size_t steps = 1; steps < 12; ++steps) {
    CAPTURE(global, last_world_size, steps);
    Keys seen;
    nlohmann::json states;
    const auto run = [&](const std::vector<Pipeline<Sample>>& sources, unsigned world_size,
                         std::size_t most) {
      const nlohmann::json from = std::exchange(states, {});
      for (unsigned rank = 0; rank < world_size; ++rank) {
        Loader loader(pipeline(sources, world_size), as_rank(rank, world_size));
        if (!from.is_null()) loader.continue_from(from);
        Epoch<Batch> epoch = loader.epoch(0);
        std::optional<Batch> batch;
        for (std::size_t step = 0; step < most && (batch = epoch.next()); ++step)
          seen = seen + words({label_of(*batch)});
        states.push_back(loader.state());
      }
    };
    const Warnings quiet;
    run({source(0), source(1)}, 2, 12);
    run({source(0)}, 2, steps);
    run({source(0)}, last_world_size, SIZE_MAX);
    seen = without_padding(seen);
    std::erase_if(seen, [](const std::string& key) { return !key.starts_with("0-"); });
    CHECK(seen.size() == 48);
    CHECK(std::set(seen.begin(), seen.end()).size() == 48);
  }
}

// A resumed shuffle learns its input's length by arithmetic, and the mixture must still log its end.
TEST_CASE("a source that is added near the end of a shuffled mixture is refused, or each sample comes once") {
  const Dataset data({6, 6, 6});
  write_index(data.paths);
  const auto pipeline = [&](std::size_t count) {
    std::vector<Pipeline<Sample>> sources;
    for (std::size_t i = 0; i < count; ++i)
      sources.push_back(dataset(data.paths[i]).named(cat("source ", i)));
    return mix(sources, std::vector<double>(count, 1), WhenExhausted::drop).shuffle(5);
  };
  for (std::size_t steps = 1; steps < 11; ++steps) {
    CAPTURE(steps);
    Loader first(pipeline(2));
    Keys seen = take_from(first, steps);
    Loader second(pipeline(2));
    second.resume(first.state());
    seen = seen + take_from(second, 1);
    Loader third(pipeline(3));
    // The buffer holds 5 of the 12 samples, so it meets their end when the eighth is taken.
    if (steps + 1 >= 8) {
      CHECK(error_of([&] { third.continue_from(second.state()); }) == Mentions("has reached its end"));
      continue;
    }
    third.continue_from(second.state());
    seen = seen + take_from(third, SIZE_MAX);
    CHECK(seen.size() == 18);
    CHECK(std::set(seen.begin(), seen.end()).size() == 18);
  }
}

TEST_CASE("after shards were added and a source has gone, in either order, the world size is fixed") {
  const Dataset data({24, 24, 8});
  write_index(data.paths);
  const auto pipeline = [&](bool has_added, bool has_lost) {
    const Keys paths = has_added ? Keys{data.paths[0], data.paths[2]} : Keys{data.paths[0]};
    std::vector sources{dataset(paths, {.streams = 2}).named("a")};
    if (!has_lost) sources.push_back(dataset(data.paths[1], {.streams = 2}).named("b"));
    return mix(sources, std::vector<double>(sources.size(), 1), WhenExhausted::drop)
        .batched(global_batch(2))
        .uneven_steps();
  };
  const bool adds_first = GENERATE(true, false);
  const Warnings quiet;
  nlohmann::json state = state_after(pipeline(false, false), 3);
  for (const auto& changed : {pipeline(adds_first, !adds_first), pipeline(true, true)}) {
    Loader loader(changed);
    loader.continue_from(state);
    take_from(loader, 3);
    state = loader.state();
  }
  CHECK(error_of([&] { Loader(pipeline(true, true), as_rank(0, 2)).resume(state); }) ==
        Mentions("its ranks reach them at different steps"));
}
