// Holds the library to whole runs of the release 22b1d96, which are saved, resized and changed on the way.
// That release wrote testdata/v2/runs.jsonl, by running the hidden test at the end of this file.

#include <fstream>

#include "support/testing.hpp"

namespace release_runs {

/// What some ranks do between two checkpoints.
struct Leg {
  Pipeline<Batch> pipeline;
  unsigned ranks;
  std::size_t steps;  ///< The end of an epoch counts as a step.
};

struct Run {
  std::string name;
  std::vector<Leg> legs;
};

void give_labelled_tokens(Sample& sample) {
  const std::uint64_t hash = hash_of(sample.key);
  const Array tokens = Array::of(std::vector<int>(1 + hash % 9, static_cast<int>(hash % 1000)));
  sample.fields = {{"t", tokens}, {"labels", tokens}};
}

void draw_into_key(Sample& sample, Random& random) { sample.key += cat("+", random.below(100)); }

void refuse_a_tenth(Sample& sample) {
  if (hash_of(sample.key) % 10 == 0) throw DataError("refused");
}

std::vector<Run> runs_over(const Dataset& data) {
  write_index(data.paths);
  const auto source = [&](const std::vector<std::size_t>& shards, DatasetOptions options) {
    Keys paths;
    for (const std::size_t shard : shards) paths.push_back(data.paths[shard]);
    options.shuffle = 6;
    return dataset(paths, options);
  };
  const auto even = [&](const std::vector<std::size_t>& shards) {
    return source(shards, {.split = Split::even, .workers = 2}).map(draw_into_key);
  };
  const auto streams = [&](const std::vector<std::size_t>& shards) {
    return source(shards, {.streams = 4}).map(draw_into_key);
  };
  const auto web = streams({0, 1}).map(give_labelled_tokens).named("web");
  const auto code = streams({2}).map(give_labelled_tokens).named("code");
  const auto maths = streams({3}).map(give_labelled_tokens).named("maths");
  const auto mixed = [](const std::vector<Pipeline<Sample>>& sources, const std::vector<double>& weights) {
    return mix(sources, weights, WhenExhausted::repeat).batched(global_batch(8), Padding{{"t", "labels"}});
  };
  const auto packed = [&](const std::vector<double>& weights, std::size_t rows) {
    return mix_by_amount({web, code}, weights, "t", WhenExhausted::repeat)
        .packed("t", 8, {.separator = 0, .aligned = {{"labels", -100}}})
        .batched(global_batch(rows))
        .with_epoch(9);
  };
  const auto plain = even({0, 1, 2}).batched(5);
  const auto global = streams({0, 1, 2}).batched(global_batch(8));
  const auto fold = source({0, 1, 2}, {.workers = 2}).not_held_out(0.3).batched(5);
  const auto twice =
      even({0, 1}).repeat_each(2).flat_map([](const Sample& sample) { return std::vector(2, sample); }, 2);
  const auto sorted = web.bucketed(by_length("t", {3, 6}), global_batch(8), {{"t", "labels"}}).with_epoch(7);
  const auto skipping = streams({0, 1, 2}).map(refuse_a_tenth).batched(global_batch(8));
  return {{"resumed", {{plain, 3, 4}, {plain, 3, 7}, {plain, 3, 9}}},
          {"resized", {{global, 4, 3}, {global, 3, 5}, {global, 1, 12}}},
          {"resized with losses", {{skipping, 2, 5}, {skipping, 4, 14}}},
          {"fold", {{fold, 2, 3}, {fold, 2, 12}}},
          {"ratios", {{twice.batched(7), 2, 5}, {twice.batched(7), 2, 20}}},
          {"sorted buckets", {{sorted, 2, 3}, {sorted, 4, 9}}},
          {"added shards",
           {{even({0, 1}).batched(5), 2, 3}, {plain, 2, 5}, {even({0, 1, 2, 3}).batched(5), 2, 25}}},
          {"batch size",
           {{plain, 2, 3}, {even({0, 1, 2}).batched(8), 2, 2}, {even({0, 1, 2}).batched(3), 2, 20}}},
          {"epoch length", {{plain.with_epoch(6), 2, 9}, {plain.with_epoch(4), 2, 14}}},
          {"sources",
           {{mixed({web, code}, {3, 1}).with_epoch(6), 2, 4},
            {mixed({web, code, maths}, {1, 2, 2}).with_epoch(6), 4, 5},
            {mixed({web, maths}, {1, 1}).with_epoch(6), 1, 12}}},
          {"tokens", {{packed({4, 1}, 4), 1, 5}, {packed({1, 1}, 8), 3, 7}, {packed({1, 1}, 8), 2, 12}}}};
}

/// Runs a leg from `states`, which it replaces. Returns each rank's real samples, in their order.
std::vector<Keys> run_leg(const Leg& leg, nlohmann::json& states) {
  const nlohmann::json from = std::exchange(states, {});
  std::vector<Keys> samples(leg.ranks);
  for (unsigned rank = 0; rank < leg.ranks; ++rank) {
    LoaderOptions options = as_rank(rank, leg.ranks, 42);
    options.on_error = OnError::skip;
    Loader loader(leg.pipeline, options);
    if (!from.is_null()) loader.continue_from(from);
    std::optional<Epoch<Batch>> epoch = loader.epoch(loader.current_epoch());
    for (std::size_t step = 0; step < leg.steps; ++step) {
      if (loader.finished()) epoch = loader.epoch(loader.current_epoch() + 1);
      if (const std::optional<Batch> batch = epoch->next())
        samples[rank] = samples[rank] + without_padding(words({label_of(*batch)}));
    }
    states.push_back(loader.state());
  }
  return samples;
}

Dataset pinned_shards() { return Dataset({41, 17, 33, 12}); }

TEST_CASE("a run that is resized and changed gives the release's samples, also from the release's states") {
  const Warnings quiet;
  const Dataset data = pinned_shards();
  std::ifstream file(WDS_SOURCE_DIR "/testdata/v2/runs.jsonl");
  for (const Run& run : runs_over(data)) {
    nlohmann::json own_states;
    nlohmann::json old_states;
    for (std::size_t leg = 0; leg < run.legs.size(); ++leg) {
      CAPTURE(run.name, leg);
      std::string line;
      REQUIRE(std::getline(file, line));
      const auto recorded = nlohmann::json::parse(line);
      REQUIRE(recorded["name"] == run.name);
      const auto expected = recorded["samples"].get<std::vector<Keys>>();
      CHECK(run_leg(run.legs[leg], own_states) == expected);
      CHECK(run_leg(run.legs[leg], old_states) == expected);
      old_states = recorded["states"];
    }
  }
}

TEST_CASE("record the runs of this build in runs.jsonl", "[.record]") {
  const Warnings quiet;
  const Dataset data = pinned_shards();
  std::ofstream file("runs.jsonl");
  for (const Run& run : runs_over(data)) {
    nlohmann::json states;
    for (const Leg& leg : run.legs) {
      const std::vector<Keys> samples = run_leg(leg, states);
      file << nlohmann::ordered_json{{"name", run.name}, {"samples", samples}, {"states", states}} << "\n";
    }
  }
}

}  // namespace release_runs
