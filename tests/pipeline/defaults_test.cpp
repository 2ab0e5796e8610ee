// What ordinary habits lead to when no option has been set.

#include <future>
#include <thread>

#include "support/testing.hpp"

namespace defaults_test {

/// The epoch and the first items of a loop that is left after `steps` of them.
template <class T>
std::pair<std::uint64_t, Keys> loop_for(Loader<T>& loader, std::size_t steps) {
  Keys seen;
  for (const T& item : loader) {
    seen.push_back(label_of(item));
    if (seen.size() == steps) break;
  }
  return {loader.current_epoch(), seen};
}

TEST_CASE("each loop is the next epoch, but a look at the first item changes nothing") {
  const Dataset data({20, 20});
  const auto passes = dataset(data.paths, {.shuffle = 9}).batched(4);
  for (const auto& pipeline : {passes, passes.with_epoch(7)}) {
    const auto part_of = [&](std::uint64_t epoch, long first, long end) {
      const Keys all = labels(pipeline, {}, epoch);
      return std::pair(epoch, Keys(all.begin() + first, all.begin() + end));
    };
    Loader loader(pipeline);
    CHECK(loop_for(loader, 1) == part_of(0, 0, 1));
    CHECK(loop_for(loader, 4) == part_of(0, 0, 4));
    CHECK(loop_for(loader, 1) == part_of(1, 0, 1));
    CHECK(loop_for(loader, 2) == part_of(1, 0, 2));

    Loader resumed(pipeline);
    resumed.resume(loader.state());
    CHECK(loop_for(resumed, 1) == part_of(1, 2, 3));
    CHECK(loop_for(resumed, 3) == part_of(1, 2, 5));
    CHECK(loop_for(resumed, 100).first == 2);
    loader.resume(resumed.state());
    CHECK(loop_for(loader, 2) == part_of(3, 0, 2));
  }
}

TEST_CASE("a loop that starts before a resumed state is refused, and can be corrected") {
  const Dataset data({20});
  Loader saving(dataset(data.paths).batched(4));
  saving.epoch(5).next();
  Loader loader(dataset(data.paths).batched(4));
  loader.resume(saving.state());
  loop_for(loader, 1);
  CHECK(error_of([&] { loader.epoch(0); }) == Mentions("in epoch 5, but epoch 0 is started"));
  CHECK(labels(loader.epoch(5)).size() == 4);
}

TEST_CASE("a mixture that can end needs a rule or an epoch's length") {
  const Dataset data({99, 5});
  const auto large = dataset(data.paths[0]);
  const auto small = dataset(data.paths[1]);
  for (const auto& mixture :
       {mix({large, small}), round_robin({large, small}), mix_by_amount({large, small}, {}, "txt")}) {
    CHECK(error_of([&] { labels(mixture.batched(2)); }) ==
          Mentions("give it a rule: drop to see every item once"));
    CHECK(labels(mixture.batched(2).with_epoch(9)).size() == 9);
  }
  CHECK(labels(mix({large, small}, {}, WhenExhausted::drop)).size() == 104);
  CHECK(labels(mix({large.repeat(), small.repeat()}).slice(200)).size() == 200);
}

TEST_CASE("a cache refuses to replay random draws, unless it is asked to") {
  const Dataset data({20});
  const auto plain = dataset(data.paths);
  const auto draw = [](Sample& sample, Random& random) { sample.key += cat(random.below(9)); };
  const Decoder drawing{
      "drawn", {"txt"}, [](const Bytes&, DecodeContext& context) { return Value(context.random.below(9)); }};
  for (const auto& random :
       {plain.shuffle(5), global_shuffle(data.paths), plain.map(draw), plain.rsample(0.5),
        plain.decode(drawing), dataset(data.paths, {.split = Split::resample}).with_epoch(9)}) {
    CHECK(error_of([&] { labels(random.cached()); }) ==
          Mentions("every epoch would repeat the first one's random"));
    CHECK(labels(random.cached(Draws::keep), {}, 1) == labels(random));
  }
  CHECK(labels(plain.decode().held_out(1).map([](Sample&) {}).cached().map(draw)).size() == 20);
  CHECK(labels(plain.shuffle(5).cached().shuffle(5)).size() == 20);
}

TEST_CASE("packing asks for the fill of an aligned field in which 0 may be a value") {
  const Dataset data({3});
  const auto documents = dataset(data.paths).map([](Sample& sample) {
    sample.fields = {{"t", Array::of(std::vector{1, 2, 3})},
                     {"labels", Array::of(std::vector{0, 1, 0})},
                     {"mask", Array::of(std::vector{true, true, true})}};
  });
  const Warnings quiet;
  CHECK(error_of([&] { labels(documents.packed("t", 4, {.aligned = {{"labels"}}})); }) ==
        Mentions("would fill the field 'labels' with 0"));
  CHECK(labels(documents.packed("t", 4, {.aligned = {{"labels", -100}, {"mask"}}})).size() == 3);
  CHECK(labels(documents.packed("t", 4, {.last = LastBatch::drop, .aligned = {{"labels"}}})).size() == 2);
}

TEST_CASE("buckets of one shape are refused with a global batch when the pipeline is built") {
  const auto samples = dataset("nowhere.tar", {.streams = 2});
  CHECK(error_of([&] { samples.bucketed(by_shape("jpg"), global_batch(4)); }) ==
        Mentions("by_shape() would put two shapes of 'jpg' into one batch"));
}

TEST_CASE("values that cannot be batched get advice that fits them") {
  const auto refusal = [](const Value& first, const Value& second) {
    return error_of([&] { collate({Sample{.fields = {{"f", first}}}, Sample{.fields = {{"f", second}}}}); });
  };
  CHECK(refusal("a caption", Value()) == Mentions("give the missing value a default in a map"));
  CHECK(refusal("a caption", 7) == Mentions("convert them to one type"));
  CHECK(refusal(Array::of(std::vector{1}), Array::of(std::vector{1, 2})) ==
        Mentions("make them equally long"));
  CHECK(refusal("one", 0.5) == Mentions("a sample that a stage made without a key"));
}

TEST_CASE("a batch that its collate function refuses is skipped, and counts as its samples") {
  Warnings warnings;
  const Dataset data({10});
  const auto batches = dataset(data.paths).batched(4, [](const std::vector<Sample>& samples) {
    if (samples[0].key == "0-4") throw DataError("bad");
    return samples[0].key;
  });
  Loader loader(batches, {.on_error = OnError::skip});
  CHECK(labels(loader.epoch(0)) == Keys{"0-0", "0-8"});
  CHECK(loader.skipped().samples == 4);
  CHECK(warnings.text() == Mentions("skipping a batch of 4 samples: in the collate function"));
  CHECK(error_of([&] { labels(batches, {.on_error = OnError::skip, .skip_budget = {.samples = 3}}); }) ==
        Mentions("the budget of 3 skipped samples"));
}

TEST_CASE("no function runs for an epoch that has not begun") {
  const Dataset data({300, 300});
  std::atomic<std::size_t> calls = 0;
  const auto count = [&](Sample&) { ++calls; };
  const auto keep_all = [](const Sample&) { return true; };
  const auto samples = dataset(data.paths, {.shuffle = 20});
  const auto in_workers = shard_list(data.paths).split_by_worker().read_samples().map(count).workers(2);
  const auto in_streams = dataset(data.paths, {.streams = 4}).map(count).select(keep_all);
  const auto mixed = mix({samples.map(count), samples.map(count)}, {}, WhenExhausted::repeat);
  for (const auto& pipeline :
       {samples.map(count).batched(8).with_epoch(25),
        samples.map(count).select(keep_all).with_epoch(200).batched(8), in_workers.batched(8).with_epoch(25),
        in_streams.batched(global_batch(8)).with_epoch(25), mixed.batched(8).with_epoch(25)}) {
    calls = 0;
    Loader loader(pipeline, {.threads = 3});
    CAPTURE(loader.identity()[2].second);
    for (std::uint64_t epoch = 0; epoch < 4; ++epoch) {
      CHECK(labels(loader.epoch(epoch)).size() == 25);
      std::this_thread::sleep_for(std::chrono::milliseconds(5));  // A queue that reads ahead would do so now.
      CHECK(calls == 200 * (epoch + 1));
    }
  }
}

class SharedStore final : public Store {
 public:
  std::string set_if_absent(const std::string& key, const std::string& value) override {
    const std::scoped_lock lock(mutex_);
    return values_.try_emplace(key, value).first->second;
  }
  std::int64_t add(const std::string& key, std::int64_t amount) override {
    const std::scoped_lock lock(mutex_);
    return counters_[key] += amount;
  }
  std::chrono::milliseconds timeout() const override { return patience; }

  std::chrono::milliseconds patience = std::chrono::minutes(1);

 private:
  std::mutex mutex_;
  std::map<std::string, std::string> values_;
  std::map<std::string, std::int64_t> counters_;
};

TEST_CASE("ranks that share a store fail if they disagree, or if one runs an epoch alone") {
  const Dataset data({20, 20});
  const auto batches = dataset(data.paths, {.shuffle = 5}).batched(4);
  std::shared_ptr<SharedStore> store;
  const auto options = [&](unsigned rank, std::uint64_t seed = 0) {
    LoaderOptions own = as_rank(rank, 2, seed);
    own.store = store;
    return own;
  };
  const auto errors_of = [&](const std::function<void(unsigned)>& run_rank) {
    store = std::make_shared<SharedStore>();
    auto other = std::async(std::launch::async, [&] { return error_of([&] { run_rank(1); }); });
    const std::string own = error_of([&] { run_rank(0); });
    return Keys{own, other.get()};
  };
  const auto both_fail_on = [&](const std::string& term, const std::function<void(unsigned)>& run_rank) {
    for (const std::string& error : errors_of(run_rank))
      CHECK(error == Mentions("the ranks disagree on the " + term));
  };
  both_fail_on("seed", [&](unsigned rank) { labels(batches, options(rank, 42 + rank)); });
  both_fail_on("epoch", [&](unsigned rank) { labels(batches, options(rank), rank); });
  both_fail_on("shards", [&](unsigned rank) { labels(dataset(data.paths[rank]), options(rank)); });
  both_fail_on("pipeline",
               [&](unsigned rank) { labels(dataset(data.paths).batched(4 + rank), options(rank)); });
  both_fail_on("position", [&](unsigned rank) {
    Loader loader(batches, options(rank));
    if (rank == 0) loader.epoch(0).next();
    loader.resume(loader.state());
    labels(loader.epoch(0));
  });
  CHECK(errors_of([&](unsigned rank) {
          Loader loader(batches, options(rank));
          if (rank == 0) loop_for(loader, 1);
          for (const std::size_t steps : {100, 3, 100}) loop_for(loader, steps);
        }) == Keys(2, "(nothing was thrown)"));

  store = std::make_shared<SharedStore>();
  store->patience = std::chrono::milliseconds(30);
  CHECK(error_of([&] { labels(batches, options(0)); }) ==
        Mentions("rank 0 has ended epoch 0, which rank 1 has not begun"));
  CHECK(labels(dataset(data.paths, {.split = Split::none}), options(0)).size() == 40);
}

}  // namespace defaults_test
