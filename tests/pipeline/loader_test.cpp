#include <ctime>

#include "support/testing.hpp"

namespace {

/// Shards in which the samples numbered 2 have a label that is no number.
Keys spoiled_shards(const TempFolder& folder, std::size_t shards, std::size_t samples) {
  Keys paths;
  for (std::size_t shard = 0; shard < shards; ++shard) {
    std::vector<Member> members;
    for (std::size_t i = 0; i < samples; ++i)
      members.push_back({cat(shard, "-", i, ".cls"), i == 2 ? "two" : cat(i)});
    paths.push_back(folder.write(cat("s", shard, ".tar"), tar_of(members)));
  }
  return paths;
}

LoaderOptions skipping(LoaderOptions options = {}) {
  options.on_error = OnError::skip;
  return options;
}

}  // namespace

TEST_CASE("threads and queue sizes change neither the order nor the random numbers") {
  const Dataset data({300, 100, 250});
  const auto pipeline =
      dataset(data.paths, {.shuffle = 50})
          .decode()
          .select([](const Sample&, Random& random) { return random.chance(0.8); })
          .map([](Sample& sample, Random& random) { sample.key += cat("/", random.bits()); })
          .batched(7);
  const Keys alone = labels(pipeline, {.threads = 1});
  CHECK(labels(pipeline, {.threads = 8}) == alone);
  CHECK(labels(pipeline, {.threads = 3, .prefetch = 1, .queue_bytes = 1}) == alone);
}

TEST_CASE("an error on the pool comes at its place in the order, with its sample") {
  const Dataset data({500});
  const auto pipeline = dataset(data.paths).map([](Sample& sample) {
    if (sample.key == "0-300") throw std::runtime_error("no good");
  });
  const Reading reading = read_until_error(pipeline, {.threads = 4});
  CHECK(reading.keys == Keys(data.keys.begin(), data.keys.begin() + 300));
  CHECK(reading.error == Mentions("s0.tar", "byte 614400", "'0-300'", "no good"));
}

TEST_CASE("a map may give a type that can only be moved") {
  const Dataset data({3});
  const auto pipeline =
      dataset(data.paths).map([](const Sample& sample) { return std::make_unique<std::string>(sample.key); });
  CHECK(labels(pipeline.map([](std::unique_ptr<std::string> key) { return *key; })) == data.keys);
}

TEST_CASE("leaving a loop while the server is silent leaks nothing, and the epoch can run again") {
  const Dataset data({20, 20, 20, 20});
  std::atomic<bool> silent = true;
  const auto visit = [&] {
    const Server server([&](const Request& request) {
      const Reply whole = file_reply(request, read_file(data.folder.path() + request.target));
      return silent ? whole.cut(request.target == "/s3.tar" ? 0 : 9000, Reply::Then::stall) : whole;
    });
    // With an hour's timeout, a loader that waited for the server would never pass.
    Loader loader(dataset(server.url("s{0..3}.tar"), {.workers = 2}).decode().batched(2),
                  {.io = {.timeout = std::chrono::hours(1)}});
    silent = true;
    for (const Batch& batch : loader.epoch(0)) {
      CHECK(batch.keys == Keys{"0-0", "1-0"});
      break;
    }
    silent = false;
    CHECK(sorted(words(labels(loader.epoch(0)))) == sorted(data.keys));
    silent = true;
    CHECK(loader.begin()->size() == 2);  // still open when the loader is destroyed
  };
  visit();  // sanitizers and libraries start threads of their own, once
  const std::size_t threads = running_threads();
  const std::size_t descriptors = open_descriptors();
  visit();
  CHECK(eventually([&] { return running_threads() <= threads; }));
  CHECK(open_descriptors() == descriptors);
}

TEST_CASE("prefetch is bounded, and a waiting loader does no work") {
  const Dataset data({2000}, 10'000);
  std::atomic<std::size_t> mapped = 0;
  Loader loader(dataset(data.paths).map([&](Sample&) { ++mapped; }).batched(10),
                {.threads = 2, .prefetch = 2, .queue_bytes = 200'000});
  Epoch<Batch> epoch = loader.epoch(0);
  epoch.next();
  CHECK(eventually([&] {
    const double before = loader.stats().pool_cpu_seconds;
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    return loader.stats().pool_cpu_seconds == before;
  }));
  CHECK(mapped >= 20);
  CHECK(mapped <= 10 + 3 * 10 + 25);
}

TEST_CASE("few results wait on a device, however many threads work before the copy") {
  struct Copy {
    std::shared_ptr<std::shared_ptr<int>> memory;  // Copies of one result count once.
    enum : std::uint8_t { is_on_device };
  };
  struct Copier {
    Copy operator()(const Batch& /*batch*/) const {
      return {std::make_shared<std::shared_ptr<int>>(*memory)};
    }
    void bind_device() const { *bound_by = std::this_thread::get_id(); }
    const std::shared_ptr<int>* memory;
    std::thread::id* bound_by;
  };
  const Dataset data({2000});
  const auto memory = std::make_shared<int>();
  std::thread::id bound_by;
  std::atomic<std::size_t> mapped = 0;
  const std::size_t prefetch = GENERATE(1, 2, 32);
  const auto batches = dataset(data.paths).batched(2).map([&](Batch&) { ++mapped; });
  Loader loader(batches.map(Copier{&memory, &bound_by}).map([](Copy copy) { return copy; }),
                {.threads = 32, .prefetch = prefetch});
  loader.length();
  CHECK(bound_by == std::thread::id());
  long most = 0;
  for (const Copy& copy : loader) {
    if (loader.position() == 1) CHECK(eventually([&] { return mapped >= 32; }));
    if (loader.position() < 40) std::this_thread::sleep_for(std::chrono::milliseconds(2));
    most = std::max(most, copy.memory->use_count() - 1);
  }
  CHECK(bound_by == std::this_thread::get_id());
  CHECK(most <= static_cast<long>(prefetch + 4));
}

TEST_CASE("the statistics name every working stage and queue") {
  const Dataset data({40, 40});
  Loader loader(dataset(data.paths, {.shuffle = 5}).decode().batched(8));
  labels(loader.epoch(0));
  const LoaderStats stats = loader.stats();
  Keys found;
  for (const auto& stage : stats.stages)
    found.push_back(
        cat(stage.name, " ", stage.items, stage.on_pool ? " pool" : "", stage.seconds > 0 ? "" : " untimed"));
  for (const auto& queue : stats.queues) found.push_back(queue.name);
  CHECK(found == Keys{"read_samples 80", "shuffle 80", "decode 80 pool", "collate 10 pool", "workers",
                      "decode", "collate"});
  CHECK(stats.wait_seconds > 0);
}

TEST_CASE("skip drops the bad sample or the rest of the bad shard, warns and counts") {
  const TempFolder folder;
  Keys paths = spoiled_shards(folder, 2, 4);
  folder.write("s0.tar", read_file(paths[0]).substr(0, 2048 + 100));
  paths.push_back(folder / "gone.tar");
  Warnings warnings;
  Loader loader(dataset(paths).decode(), skipping());
  CHECK(labels(loader.epoch(0)) == Keys{"0-0", "1-0", "1-1", "1-3"});
  CHECK(warnings.text() == Mentions("s0.tar", "truncated", "'1-2'", "gone.tar"));
  CHECK(loader.skipped().samples == 1);
  CHECK(loader.skipped().shards == 2);
  CHECK(loader.skipped().by_stage ==
        std::map<std::string, std::uint64_t>{{"decode", 1}, {"read_samples", 2}});
}

TEST_CASE("skipping ends at its budget, and a handler decides for each error") {
  const TempFolder folder;
  const auto pipeline = dataset(spoiled_shards(folder, 3, 3)).decode();
  const Warnings quiet;
  CHECK(read_until_error(pipeline, skipping({.skip_budget = {.samples = 2}})).error ==
        Mentions("budget of 2", "'2-2'"));
  const auto handler = [](const Fault& fault) {
    return fault.message == Mentions("s0.tar") && fault.stage == "decode" ? OnError::skip : OnError::fail;
  };
  const Reading reading = read_until_error(pipeline, {.error_handler = handler});
  CHECK(reading.keys == Keys{"0-0", "0-1", "1-0", "1-1"});
  CHECK(reading.error == Mentions("'1-2'"));
}

TEST_CASE("a mistake in the program is never skipped") {
  const Dataset data({3});
  const auto undecoded = dataset(data.paths).map([](Sample& sample) { sample["cls"].integer(); });
  CHECK(read_until_error(undecoded, skipping()).error == Mentions(".decode()"));
}

TEST_CASE("where steps were promised, skipped samples and lost shards become padding") {
  const TempFolder folder;
  const Keys paths = spoiled_shards(folder, 2, 4);
  write_index(paths);
  const Warnings quiet;
  const auto decoded = dataset(paths).decode();
  CHECK(labels(decoded.batched(2), skipping(as_rank(1, 2))) == Keys{"1-0 1-1", "1-3"});
  CHECK(labels(decoded, skipping(as_rank(1, 2))) == Keys{"1-0", "1-1", "1-0*", "1-3"});
  CHECK(labels(dataset(paths).with_epoch(4).decode().batched(4), skipping()) == Keys{"0-0 0-1 0-3"});
  CHECK(labels(decoded.with_epoch(4).batched(4), skipping()) == Keys{"0-0 0-1 0-3 1-0"});

  std::filesystem::remove(paths[1]);
  CHECK(labels(decoded.batched(2), skipping(as_rank(1, 2))) == Keys{"0-0*", "0-0*"});
  LoaderOptions padded = skipping(as_rank(1, 2));
  padded.pad_batches = true;
  CHECK(labels(decoded.batched(2), padded) == Keys{"0-0* 0-0*", "0-0* 0-0*"});
  std::filesystem::remove(paths[0]);
  CHECK(read_until_error(decoded, skipping(as_rank(1, 2))).error == Mentions("every sample was skipped"));
}

TEST_CASE("padding stays padding through a map that makes a new sample") {
  const Dataset data({3});
  const auto fresh = dataset(data.paths).map([](const Sample&) { return Sample{.fields = {{"n", 1}}}; });
  CHECK(labels(fresh, as_rank(0, 2)) == Keys{"0-0", "0-1*"});
  CHECK(labels(fresh.batched(2), as_rank(0, 2)) == Keys{"0-0"});
}

TEST_CASE("the memory budget bounds what is read ahead, and leaves the order as it is") {
  const Dataset data({60, 60});
  std::atomic<int> made = 0;
  const auto batches = dataset(data.paths, {.workers = 2})
                           .map([&](Sample& sample) {
                             ++made;
                             sample.fields = {{"large", Array(DType::uint8, {1 << 20})}};
                           })
                           .batched(4);
  const auto made_ahead = [&](std::size_t budget) {
    made = 0;
    Loader loader(batches, {.threads = 4, .prefetch = 16, .memory_budget = budget});
    Epoch<Batch> epoch = loader.epoch(0);
    epoch.next();
    // Without a budget the queues take over 64 samples, however long that needs.
    while (budget == 0 && made < 64) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    return made.load();
  };
  CHECK(made_ahead(0) >= 64);
  CHECK(made_ahead(24U << 20U) <= 24);
  CHECK(labels(batches, {.memory_budget = 1}) == labels(batches));
}

TEST_CASE("a shuffle buffer that cannot fit is warned of before it fills") {
  const Dataset data({20});
  const auto heavy = [](Sample& sample) {
    sample.fields.set("huge", Value::of_object(0, std::size_t{1} << 40U));
  };
  write_index(data.paths);
  Warnings warnings;
  labels(dataset(data.paths, {.shuffle = 1'000'000'000}));
  CHECK(warnings.text().empty());
  labels(dataset(data.paths).map(heavy).shuffle(10));
  CHECK(warnings.text() == Mentions("shuffle buffers will need at least"));
}
