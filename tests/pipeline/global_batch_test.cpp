// Global batches, and the stages that keep steps equal on any number of ranks.

#include "support/testing.hpp"

namespace {

/// Each step's real samples, over all ranks.
std::vector<Keys> steps_on(const Pipeline<Batch>& batches, unsigned ranks,
                           const nlohmann::json& states = {}) {
  std::vector<Keys> steps;
  for (unsigned rank = 0; rank < ranks; ++rank) {
    Loader loader(batches, as_rank(rank, ranks));
    if (!states.is_null()) loader.resume(states);
    const Keys own = labels(loader.epoch(0));
    REQUIRE((rank == 0 || own.size() == steps.size()));
    steps.resize(own.size());
    for (std::size_t i = 0; i < own.size(); ++i)
      steps[i] = sorted(steps[i] + without_padding(words({own[i]})));
  }
  return steps;
}

template <class T>
nlohmann::json states_on(const Pipeline<T>& items, unsigned ranks, std::size_t steps, Keys& seen,
                         const nlohmann::json& from = {}) {
  nlohmann::json states;
  for (unsigned rank = 0; rank < ranks; ++rank) {
    Loader loader(items, as_rank(rank, ranks));
    if (!from.is_null()) loader.continue_from(from);
    Epoch<T> epoch = loader.epoch(0);
    std::optional<T> item;
    for (std::size_t step = 0; step < steps && (item = epoch.next()); ++step)
      seen = seen + without_padding(words({label_of(*item)}));
    states.push_back(loader.state());
  }
  return states;
}

void give_tokens(Sample& sample) {
  sample.fields = {{"t", Array::of(std::vector<int>(1 + hash_of(sample.key) % 40))}};
}

}  // namespace

TEST_CASE("ranks take whole streams, and their weights make an average the mean of the global batch") {
  const Dataset data({100, 92});
  const auto batches = dataset(data.paths, {.streams = 64}).batched(global_batch(128));
  std::vector<std::size_t> sizes;
  for (unsigned rank = 0; rank < 6; ++rank) {
    Loader loader(batches, as_rank(rank, 6));
    CHECK(loader.length() == 2);
    for (const Batch& batch : loader.epoch(0)) {
      if (loader.position() == 1) sizes.push_back(batch.size());
      CHECK(batch.weight == loader.weight());
      CHECK(std::abs(batch.weight -
                     6.0 * static_cast<double>(batch.size()) / (loader.position() == 1 ? 128 : 64)) < 1e-12);
    }
  }
  CHECK(sizes == std::vector<std::size_t>{22, 22, 22, 22, 20, 20});
}

TEST_CASE("a global batch that cannot work is refused, and a pipeline that cannot move says so at once") {
  const Dataset data({30});
  const auto refusal = [](const auto& pipeline, unsigned ranks = 1) {
    return error_of([&] { Loader(pipeline, as_rank(0, ranks)).rank(); });
  };
  const auto samples = dataset(data.paths, {.streams = 4});
  CHECK(refusal(dataset(data.paths).batched(global_batch(8))) == Mentions("needs streams"));
  CHECK(refusal(samples.batched(global_batch(10))) == Mentions("such as 12"));
  CHECK(refusal(samples.batched(global_batch(8)), 5) == Mentions("4 streams cannot feed 5 ranks"));
  CHECK(refusal(samples.with_epoch(8).batched(global_batch(8))) == Mentions("put it after"));
  CHECK(refusal(samples.slice(8).batched(global_batch(8))) == Mentions("put it after"));
  CHECK(refusal(mix({samples, dataset(data.paths, {.streams = 2})}).batched(global_batch(8))) ==
        Mentions("2 and 4 streams"));
  CHECK(refusal(dataset(data.paths, {.split = Split::none, .streams = 4}).batched(global_batch(8))) ==
        Mentions("same data"));

  Warnings warnings;
  refusal(samples.batched(global_batch(8)).with_epoch(3), 3);
  CHECK(warnings.text().empty());
  refusal(samples.batched(global_batch(8)).shuffle(3), 3);
  CHECK(warnings.text() == Mentions("only at world size 3, because shuffle(3) comes after"));
}

TEST_CASE("a mixture that is packed or bucketed resumes at any world size, in its obvious spelling") {
  const Dataset data({60, 70, 80});
  const DatasetOptions options{.shuffle = 5, .streams = 12};
  const auto documents =
      mix({dataset(data.paths[0], options), dataset(Keys{data.paths[1], data.paths[2]}, options)})
          .map(give_tokens);
  const Pipeline<Batch> batches =
      GENERATE(true, false)
          ? documents.packed("t", 50).batched(global_batch(24)).with_epoch(70)
          : documents.bucketed(by_length("t", {10, 20, 30}), global_batch(24), {{"t"}}).with_epoch(70);
  const std::vector<Keys> whole = steps_on(batches, 1);
  CHECK(steps_on(batches, 5) == whole);
  Keys seen;
  CHECK(steps_on(batches, 3, states_on(batches, 4, 67, seen)) ==
        std::vector(whole.begin() + 67, whole.end()));

  Warnings warnings;
  const auto by_rank = [&](unsigned ranks) {
    return documents.packed("t", 50).batched(24 / ranks).with_epoch(9);
  };
  const std::string refusal =
      error_of([&] { Loader(by_rank(3), as_rank(0, 3)).continue_from(states_on(by_rank(4), 4, 2, seen)); });
  CHECK(refusal == Mentions("global_batch(n)"));
  CHECK(refusal != Mentions("shard_list"));
}

TEST_CASE("buckets under a global batch are full, and have little padding, also after a change of size") {
  const Dataset data({900});
  const auto documents = dataset(data.paths, {.shuffle = 50, .streams = 4}).map(give_tokens);
  const auto batches = [&](std::size_t size) {
    return documents.bucketed(by_length("t", {10, 20, 30}), global_batch(size), {{"t"}}).with_epoch(300);
  };
  const auto mean_width = [](Epoch<Batch> epoch, std::size_t size, std::size_t steps) {
    double widths = 0;
    for (std::size_t step = 0; step < steps; ++step) {
      const Batch batch = epoch.next().value();
      REQUIRE(batch.size() == size);
      widths += static_cast<double>(batch["t"].array().shape()[1]);
    }
    return widths / static_cast<double>(steps);
  };
  Loader first(batches(16));
  CHECK(mean_width(first.epoch(0), 16, 127) < 27);  // It is 38 without buckets, and at best 25.
  Loader second(batches(12));
  second.continue_from(first.state());
  CHECK(mean_width(second.epoch(0), 12, 128) < 27);
}

TEST_CASE("bucketed before with_epoch warns of its short batches, unless a repeat comes first") {
  const Dataset data({30});
  const auto documents = dataset(data.paths).map(give_tokens);
  Warnings warnings;
  for (const Batch& batch :
       Loader(documents.repeat().bucketed(by_length("t", {20}), 4, {{"t"}}).with_epoch(20)))
    CHECK(batch.size() == 4);
  CHECK(warnings.text().empty());
  labels(documents.bucketed(by_length("t", {20}), 4, {{"t"}}).with_epoch(20));
  CHECK(warnings.text() == Mentions("put repeat() before it"));
}

TEST_CASE("endless packed streams resume at another world size") {
  const Dataset data({60, 70});
  const auto rows = shard_list(data.paths)
                        .split_evenly()
                        .read_samples()
                        .map(give_tokens)
                        .repeat()
                        .packed("t", 50)
                        .streams(12);
  const auto batches = rows.batched(global_batch(24)).with_epoch(9);
  const std::vector<Keys> whole = steps_on(batches, 4);
  Keys seen;
  CHECK(steps_on(batches, 3, states_on(batches, 4, 5, seen)) == std::vector(whole.begin() + 5, whole.end()));
}

TEST_CASE("the world size can change in the middle of a round of streams, and again in the same round") {
  const Dataset data({50, 31, 40});
  const auto samples = dataset(data.paths, {.shuffle = 4, .streams = 12});
  constexpr std::array sizes{1U, 2U, 3U, 4U, 6U, 12U};
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    Keys seen;
    nlohmann::json states;
    for (int change = 0; change < 4; ++change)
      states = states_on(samples, sizes.at(random.below(6)), random.below(3), seen, states);
    states = states_on(samples, sizes.at(random.below(6)), SIZE_MAX, seen, states);
    REQUIRE(sorted(seen) == sorted(data.keys));
    for (const nlohmann::json& state : states) CHECK(state["position"] == states[0]["position"]);
  }
}

TEST_CASE("a fold of indexed shards has a length and equal steps") {
  const Dataset data({50, 0, 31, 2, 40, 77});
  const auto fold = [&](const DatasetOptions& options) {
    return dataset(data.paths, options).fields({"cls"}).not_held_out(0.2).decode();
  };
  const Keys members = sorted(labels(fold({})));
  CHECK(Loader(fold({})).length() == std::nullopt);
  write_index(data.paths);
  CHECK(Loader(fold({.shuffle = 5}).batched(4)).length() == (members.size() + 3) / 4);

  const auto batches = GENERATE(true, false) ? fold({.shuffle = 5}).batched(4)
                                             : fold({.shuffle = 5, .streams = 4}).batched(global_batch(8));
  const std::vector<Keys> whole = steps_on(batches, 3);
  CHECK(Loader(batches, as_rank(2, 3)).length() == whole.size());
  Keys seen;
  for (const Keys& step : steps_on(batches, 3, states_on(batches, 3, 6, seen))) seen = seen + step;
  CHECK(sorted(seen) == members);

  const Warnings quiet;
  std::filesystem::remove(data.paths[2]);
  seen.clear();
  for (unsigned rank = 0; rank < 3; ++rank) {
    LoaderOptions options = as_rank(rank, 3);
    options.on_error = OnError::skip;
    const Keys own = labels(batches, options);
    CHECK(own.size() == whole.size());
    seen = seen + without_padding(words(own));
  }
  Keys healthy = members;
  std::erase_if(healthy, [](const std::string& key) { return key.starts_with("2-"); });
  CHECK(sorted(seen) == healthy);
}

TEST_CASE("a fold after a map is refused, since the map may change the keys") {
  const Dataset data({50});
  write_index(data.paths);
  const auto fold = dataset(data.paths).map([](Sample& sample) { sample.key += "x"; }).held_out(0.2);
  CHECK(Loader(fold).length() == std::nullopt);
  CHECK(error_of([&] { labels(fold, as_rank(0, 3)); }) == Mentions("depend on the data"));
}

TEST_CASE("a flat_map with a ratio keeps lengths and equal steps, and is held to it") {
  const Dataset data({21, 8});
  const auto triple = [](const Sample& sample) { return std::vector(3, sample); };
  const auto batches = dataset(data.paths, {.shuffle = 3, .workers = 1}).flat_map(triple, 3).batched(4);
  CHECK(Loader(batches, as_rank(1, 2)).length() == 12);
  Keys seen;
  for (const Keys& step : steps_on(batches, 2, states_on(batches, 2, 5, seen))) seen = seen + step;
  CHECK(sorted(seen) == sorted(data.keys + data.keys + data.keys));
  CHECK(error_of([&] { labels(dataset(data.paths).flat_map(triple, 2)); }) == Mentions("returned 3 items"));
}
