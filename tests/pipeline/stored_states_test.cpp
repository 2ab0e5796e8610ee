// Resumes from the states in testdata. The hidden test at the end of this file wrote those of version 3.

#include <fstream>

#include "support/testing.hpp"

namespace stored_states {

/// Keeps some samples, and holds none between two.
struct Thinning {
  Upstream<Sample> input;

  std::optional<Sample> next() {
    input.checkpoint();
    std::optional<Sample> sample = input.next();
    while (sample && input.random().chance(0.2)) sample = input.next();
    return sample;
  }
};

/// The pipelines of a run's jobs, each of which went on from the one before, on one more rank.
std::map<std::string, std::vector<Pipeline<Batch>>> recorded_runs() {
  const auto source = [](const char* shards, unsigned workers) {
    return dataset(cat(WDS_SOURCE_DIR "/testdata/v1/words-", shards, ".tar"),
                   {.shuffle = 3, .workers = workers});
  };
  const auto mixed = [&](const char* shards, Schedule weights) {
    return mix({source(shards, 1).named("a"), source("2", 1).named("b")}, std::move(weights),
               WhenExhausted::repeat)
        .batched(2)
        .with_epoch(9);
  };
  const auto in_streams = [](const char* shards) {
    return dataset(cat(WDS_SOURCE_DIR "/testdata/v1/words-", shards, ".tar"), {.shuffle = 3, .streams = 2})
        .batched(global_batch(2));
  };
  const auto length_of = [](const Sample& sample) { return 1 + hash_of(sample.key) % 6; };
  const auto rows = source("{0..2}", 1).packed_samples(length_of, 8, {.window = 5}).map([](Sample& row) {
    row.key.clear();
    for (const Value& key : row["__keys__"].list()) row.key += key.text();
  });
  const auto thinning = [](Upstream<Sample> input, const Context&) { return Thinning{std::move(input)}; };
  return {
      {"whole samples", {rows.batched(2)}},
      {"with checkpoints", {source("{0..2}", 1).stage("thinning", thinning).batched(3)}},
      {"plain", {source("{0..2}", 2).batched(2)}},
      {"resized", {source("{0..2}", 2).batched(2), source("{0..2}", 1).batched(2)}},
      {"fold",
       {source("{0..2}", 1).not_held_out(0.2).batched(1), source("{0..2}", 2).not_held_out(0.2).batched(1)}},
      {"schedule", {mixed("0", {1, 1}), mixed("{0..1}", {{0, {1, 1}}, {20, {3, 1}}})}},
      {"added shards", {in_streams("{0..1}"), in_streams("{0..2}")}}};
}

Keys rest_of(const Pipeline<Batch>& pipeline, unsigned rank, unsigned ranks, const nlohmann::json& states) {
  Loader loader(pipeline, as_rank(rank, ranks, 7));
  loader.resume(states);
  return labels(loader.epoch(0));
}

TEST_CASE("the loader states of version 2 still resume") {
  const std::string folder = WDS_SOURCE_DIR "/testdata/";
  const Warnings quiet;
  // There is no words-3.tar, so the second state holds a loss.
  for (const bool skips : {false, true}) {
    Loader loader(dataset(folder + (skips ? "v1/words-{0..3}.tar" : "v1/words-{0..2}.tar"),
                          {.shuffle = 5, .workers = 2}),
                  {.seed = 7, .on_error = skips ? OnError::skip : OnError::fail});
    const Keys whole = labels(loader.epoch(3));
    loader.resume_from({folder + (skips ? "v2/state-with-a-loss.json" : "v2/state.json")});
    CHECK(loader.skipped().shards == (skips ? 1 : 0));
    CHECK(labels(loader.epoch(3)) == Keys(whole.begin() + 15, whole.end()));
  }
}

TEST_CASE("a state of version 2 from a run that was changed still resumes, in the same order") {
  const std::string folder = WDS_SOURCE_DIR "/testdata/";
  const auto source = [&](const char* shards) {
    return dataset(folder + shards, {.shuffle = 3, .streams = 2});
  };
  const auto sources = {source("v1/words-{0..1}.tar").named("a"), source("v1/words-2.tar").named("b")};
  Loader loader(
      mix_by_amount(sources, {3, 1}, "txt", WhenExhausted::repeat).batched(global_batch(4)).with_epoch(8),
      {.seed = 7});
  loader.resume_from({folder + "v2/state-after-a-change.json"});
  CHECK(labels(loader.epoch(0)) ==
        Keys{"w00 w07 w09 w12", "w10 w15 w17 w22", "w11 w14 w08 w13", "w01 w08 w16 w23"});
}

TEST_CASE("states of version 2 that changed their world size in the middle of a round still resume") {
  const std::string folder = WDS_SOURCE_DIR "/testdata/";
  // The release that saved them went on with these samples.
  const Keys expected{"w20 w19 w22 w17 w23", "w01 w02 w07 w03 w06", "w13 w11 w14 w09 w15"};
  for (unsigned rank = 0; rank < 3; ++rank) {
    Loader loader(dataset(folder + "v1/words-{0..2}.tar", {.shuffle = 3, .streams = 6}), as_rank(rank, 3, 7));
    loader.resume_from({folder + "v2/states-in-a-partial-round.json"});
    const Keys rest = labels(loader.epoch(0));
    CHECK(join(without_padding(rest), " ") == expected[rank]);
    CHECK(rest.size() == 6);
  }
}

TEST_CASE("the loader states of version 3 still resume, in the same order") {
  const Warnings quiet;
  std::ifstream file(WDS_SOURCE_DIR "/testdata/v3/states.jsonl");
  for (const auto& [name, jobs] : recorded_runs()) {
    CAPTURE(name);
    std::string line;
    REQUIRE(std::getline(file, line));
    const auto recorded = nlohmann::json::parse(line);
    REQUIRE(recorded["name"] == name);
    for (unsigned rank = 0; rank < jobs.size(); ++rank) {
      const auto expected = recorded["rests"][rank].get<Keys>();
      CHECK(expected.size() > 1);
      CHECK(rest_of(jobs.back(), rank, jobs.size(), recorded["states"]) == expected);
    }
  }
}

TEST_CASE("record the states of this build in states.jsonl", "[.record]") {
  std::ofstream file("states.jsonl");
  for (const auto& [name, jobs] : recorded_runs()) {
    nlohmann::json states;
    std::vector<Keys> rests;
    for (unsigned ranks = 1; ranks <= jobs.size(); ++ranks) {
      const nlohmann::json from = std::exchange(states, {});
      rests.clear();
      for (unsigned rank = 0; rank < ranks; ++rank) {
        Loader loader(jobs[ranks - 1], as_rank(rank, ranks, 7));
        if (ranks > 1) loader.continue_from(from);
        Epoch<Batch> epoch = loader.epoch(0);
        for (int step = 0; step < 2; ++step) REQUIRE(epoch.next());
        states.push_back(loader.state());
        rests.push_back(labels(std::move(epoch)));
      }
    }
    file << nlohmann::ordered_json{{"name", name}, {"rests", rests}, {"states", states}} << "\n";
  }
}

}  // namespace stored_states
