#include "support/testing.hpp"

TEST_CASE("with_epoch counts items where it stands, whatever the number of workers") {
  const Dataset data(std::vector<std::size_t>(16, 200));
  const unsigned workers = GENERATE(1, 16);
  const auto read = shard_list(data.paths).resample().read_samples({.fields = {"cls"}});
  for (const auto& pipeline : {read.workers(workers).with_epoch(768UL * 20).batched(768),
                               read.with_epoch(768UL * 20).workers(workers).batched(768)}) {
    Loader loader(pipeline);
    CHECK(loader.length() == 20);
    std::vector<std::size_t> sizes;
    for (const Batch& batch : loader) sizes.push_back(batch.size());
    CHECK(sizes == std::vector<std::size_t>(20, 768));
  }
}

TEST_CASE("with_length changes only the length, which later stages derive from") {
  const Dataset data({10, 10});
  const auto read = shard_list(data.paths).read_samples();
  CHECK(!Loader(read).length());
  CHECK(labels(read.with_length(7).shuffle(5)) == labels(read.shuffle(5)));
  CHECK(Loader(read.with_length(7).decode().batched(2)).length() == 4);
  CHECK(Loader(read.with_length(7).batched(2, LastBatch::drop).unbatched().repeat(2)).length() == 12);
}

TEST_CASE("the short last batch is kept or dropped") {
  const Dataset data({5});
  CHECK(labels(dataset(data.paths).batched(2)) == Keys{"0-0 0-1", "0-2 0-3", "0-4"});
  CHECK(labels(dataset(data.paths).batched(2, LastBatch::drop)) == Keys{"0-0 0-1", "0-2 0-3"});
}

TEST_CASE("batches made in the workers can be taken apart, mixed and made again") {
  const Dataset data(std::vector<std::size_t>(4, 500));
  const auto pipeline = shard_list(data.paths)
                            .split_by_worker()
                            .read_samples()
                            .decode()
                            .batched(16)
                            .workers(4)
                            .unbatched()
                            .shuffle(1000)
                            .with_epoch(640)
                            .batched(64);
  std::set<std::string> seen;
  for (const Batch& batch : Loader(pipeline)) {
    CHECK(std::set(batch.urls.begin(), batch.urls.end()).size() == 4);
    CHECK(batch.keys[9] == cat(batch.keys[9][0], "-", batch["cls"].array().values<std::int64_t>()[9]));
    seen.insert(batch.keys.begin(), batch.keys.end());
  }
  CHECK(seen.size() == 640);
}

TEST_CASE("epochs of a fixed length go on through pass after pass, whatever ran before") {
  const Dataset data({6, 9, 4});
  const auto pass = dataset(data.paths, {.shuffle = 4, .workers = 2});
  const Keys passes = labels(pass, {}, 0) + labels(pass, {}, 1) + labels(pass, {}, 2);
  Loader loader(pass.with_epoch(8));
  for (const long epoch : {0, 1, 2, 3, 6, 1, 1, 2}) {
    CAPTURE(epoch);
    CHECK(labels(loader.epoch(epoch)) == Keys(passes.begin() + 8 * epoch, passes.begin() + 8 * epoch + 8));
  }
}

TEST_CASE("consecutive epochs keep the shard open") {
  const Dataset data({2000}, 3000);
  Server server(data.folder);
  Loader loader(dataset(server.url("s0.tar")).with_epoch(10).batched(5), {.queue_bytes = 10'000});
  for (std::uint64_t epoch = 0; epoch < 4; ++epoch) CHECK(labels(loader.epoch(epoch)).size() == 2);
  CHECK(server.requests().size() == 1);
}

TEST_CASE("resampled epochs that never finish a shard are warned of") {
  const Dataset data({50, 50});
  const auto endless = dataset(data.paths, {.split = Split::resample, .workers = 2});
  Warnings warnings;
  labels(endless.with_epoch(120));
  CHECK(warnings.text().empty());
  labels(endless.batched(10).with_epoch(3));
  CHECK(warnings.text() == Mentions("may never be seen"));
}

TEST_CASE("an endless stream of nothing is an error") {
  const Dataset empty({0, 0});
  CHECK(
      read_until_error(dataset(empty.paths, {.split = Split::resample, .workers = 1}).with_epoch(1)).error ==
      Mentions("no sample"));
  const Dataset data({3});
  CHECK(
      read_until_error(dataset(data.paths).select([](const Sample&) { return false; }).with_epoch(1)).error ==
      Mentions("nothing to read"));
}

TEST_CASE("as a range, a loader runs its epochs in turn") {
  static_assert(std::ranges::input_range<Loader<Batch>> && std::ranges::input_range<Epoch<Batch>>);
  const Dataset data({9});
  const auto pipeline = dataset(data.paths, {.shuffle = 9});
  Loader loader(pipeline);
  for (std::uint64_t epoch = 0; epoch < 3; ++epoch) {
    Keys keys;
    for (const Sample& sample : loader) keys.push_back(sample.key);
    CHECK(keys == labels(pipeline, {}, epoch));
  }
}

TEST_CASE("only real buckets cause the warning about their short batches") {
  const Dataset data({9});
  Warnings warnings;
  labels(dataset(data.paths).named("bucketed").batched(2).with_epoch(9));
  CHECK(warnings.text().find("buckets") == std::string::npos);
  labels(dataset(data.paths).bucketed([](const Sample&) { return 0; }, 2).with_epoch(9));
  CHECK(warnings.text() == Mentions("empties its buckets"));
}
