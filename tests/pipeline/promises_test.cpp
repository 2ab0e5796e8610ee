// A stage keeps only what it declares, and the loader holds it to that.

#include <sys/wait.h>
#include <unistd.h>

#include "support/testing.hpp"

namespace {

/// Makes a stage from a function that gets the input and returns the next item.
template <class Next>
auto stage_from(Next next) {
  return [next](Upstream<Sample> input, const Context&) {
    struct Stage {
      Upstream<Sample> input;
      Next function;
      std::optional<Sample> next() { return function(input); }
    };
    return Stage{std::move(input), next};
  };
}

auto with_arrays(const std::function<Shape(std::int64_t)>& shape_of) {
  return [shape_of](Sample& sample) {
    sample.fields = {{"t", Array(DType::uint8, shape_of(sample["cls"].integer()))}};
  };
}

/// Runs `action` in a forked child, and returns whether it said yes and the child ended by itself.
bool holds_in_child(const std::function<bool()>& action) {
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(60);
    ::_exit(action() ? 0 : 1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  return status == 0;
}

}  // namespace

TEST_CASE("padding survives a stage that keeps the count, whether it makes samples afresh or reorders them") {
  const Dataset data({5});
  const auto fresh = stage_from([](Upstream<Sample>& input) {
    const std::optional<Sample> sample = input.next();
    return sample ? std::optional(Sample{.key = sample->key}) : std::nullopt;
  });
  const auto reversed =
      stage_from([held = std::vector<Sample>()](Upstream<Sample>& input) mutable -> std::optional<Sample> {
        while (std::optional<Sample> sample = input.next()) held.push_back(*sample);
        if (held.empty()) return std::nullopt;
        const Sample last = held.back();
        held.pop_back();
        return last;
      });
  CHECK(labels(dataset(data.paths).stage("fresh", fresh, {true}), as_rank(0, 2)) ==
        Keys{"0-0", "0-1", "0-0*"});
  CHECK(labels(dataset(data.paths).stage("reversed", reversed, {true}), as_rank(0, 2)) ==
        Keys{"0-1", "0-0", "0-2*"});
}

TEST_CASE("an epoch that ends short of its promised steps, or beyond them, is an error") {
  const Dataset data({8});
  struct Lying {
    Upstream<Sample> input;
    int left;
    std::optional<Sample> next() { return left-- > 0 ? std::optional(Sample()) : std::nullopt; }
    std::uint64_t seek(std::uint64_t position) { return input.seek(position); }
  };
  const auto giving = [&](int items) {
    const auto open = [=](Upstream<Sample> input, const Context&) {
      input.seek(0);  // This keeps the stage's own check from noticing first.
      return Lying{std::move(input), items};
    };
    return read_until_error(dataset(data.paths).stage("lying", open, {true}), as_rank(0, 2));
  };
  CHECK(giving(3).error == Mentions("was to have 4 items", "ended after 3"));
  CHECK(giving(5).error == Mentions("was to have 4 items", "has more"));
  CHECK(giving(5).keys.size() == 4);

  const auto dropping =
      stage_from([](Upstream<Sample>& input) { return input.next() ? input.next() : std::nullopt; });
  CHECK(read_until_error(dataset(data.paths).stage("halve", dropping, {true})).error ==
        Mentions("stage halve", "fewer"));
}

TEST_CASE("equal steps and lengths do not outlive a stage that may change them") {
  const Dataset data({20});
  const auto samples = dataset(data.paths, {.split = Split::even}).decode();
  const auto dropping = [](std::vector<Sample> parts) { return std::vector(parts.begin() + 1, parts.end()); };
  CHECK(error_of([&] { labels(samples.batched(4, dropping).unlisted(), as_rank(0, 2)); }) ==
        Mentions("unlisted", "with_epoch"));
  CHECK(error_of([&] { labels(samples.batched(3).shuffle(2).slice(2).unbatched(), as_rank(0, 2)); }) ==
        Mentions("unbatched"));
  CHECK(!Loader(samples.batched(4, dropping).unlisted()).length());
  CHECK(!Loader(samples.batched(4).map([](Batch&) {}).unbatched()).length());
  CHECK(!Loader(samples.map(with_arrays([](std::int64_t) { return Shape{3}; })).batched_by_tokens("t", 9))
             .length());
  CHECK(
      Loader(samples.batched(3).shuffle(2).rename({{"label", "cls"}}).unbatched(), as_rank(0, 2)).length() ==
      10);
}

TEST_CASE("a loop that stops after exactly length() steps goes on to the next epoch") {
  const Dataset data({9});
  const auto pipeline = dataset(data.paths, {.shuffle = 9, .split = Split::even}).batched(2);
  Loader loader(pipeline);
  for (std::uint64_t epoch = 0; epoch < 3; ++epoch) {
    Keys steps;
    for (const Batch& batch : loader) {
      steps.push_back(label_of(batch));
      if (steps.size() == loader.length()) break;
    }
    CHECK(steps == labels(pipeline, {}, epoch));
  }
}

TEST_CASE("copies of one sample share no memory when a later map writes into them") {
  const Dataset data({30});
  const auto zeroed = dataset(data.paths).map([](Sample& sample) {
    sample.fields = {{"n", Array::of<int>({0})}};
  });
  const auto thrice =
      stage_from([held = std::optional<Sample>(), given = 0](Upstream<Sample>& input) mutable {
        if (given++ % 3 == 0) held = input.next();
        return held;
      });
  const Fields table{{"n", Array::of<int>({0})}};
  for (const auto& copies :
       {zeroed.stage("thrice", thrice),
        zeroed.map([](const Sample& sample) { return std::vector(3, sample); }).unlisted(),
        zeroed.associate([&](const std::string&) { return Fields(table); })}) {
    const Keys counts =
        labels(copies.map([](const Sample& sample) { return cat(++sample["n"].array().values<int>()[0]); }));
    CHECK(std::set(counts.begin(), counts.end()) == std::set<std::string>{"1"});
  }
}

TEST_CASE("a token budget counts frames, on whichever axis they lie") {
  const Dataset data({40});
  const auto check = [&](const std::function<Shape(std::int64_t)>& shape_of, std::size_t axis,
                         const TokenBatchOptions& options) {
    std::size_t batches = 0;
    for (const Batch& batch : Loader(
             dataset(data.paths).decode().map(with_arrays(shape_of)).batched_by_tokens("t", 100, options))) {
      CHECK(batch.size() * batch["t"].array().shape()[axis + 1] <= 100);
      ++batches;
    }
    return batches;
  };
  const std::size_t flat = check([](std::int64_t n) { return Shape{10 + n}; }, 0, {});
  CHECK(check([](std::int64_t n) { return Shape{2, 10 + n}; }, 1, {}) == flat);
  CHECK(check([](std::int64_t n) { return Shape{10 + n, 80}; }, 0, {}) == flat);
  CHECK(check([](std::int64_t n) { return Shape{200, 10 + n}; }, 1, {.axis = 1}) == flat);
  CHECK(by_length("t", {5}, 1)({.fields = {{"t", Array(DType::uint8, {2, 9})}}}) == 1);
}

TEST_CASE("fixed epochs inside an endless repeat start at once in any epoch") {
  const Dataset data({30});
  const auto pipeline = dataset(data.paths, {.shuffle = 5}).rsample(0.8).with_epoch(10).repeat().slice(25);
  CHECK(labels(pipeline, {}, 1).size() == 25);
  CHECK(labels(pipeline, {}, 1) != labels(pipeline, {}, 0));
}

TEST_CASE("a filter or a field name that matches nothing is pointed out early") {
  const Dataset data({30});
  Warnings warnings;
  Loader loader(dataset(data.paths, {.split = Split::resample})
                    .select([](const Sample& sample) { return sample.fields.contains("png"); })
                    .with_epoch(1));
  Epoch<Sample> epoch = loader.epoch(0);
  CHECK(
      eventually([&] { return !epoch.wait_for(std::chrono::milliseconds(1)) && !warnings.text().empty(); }));
  CHECK(warnings.text() == Mentions("1000 items in a row", "select", "cls, txt"));

  labels(dataset(data.paths, {.read = {.fields = {"cls", "jpg;png"}}}));
  CHECK(warnings.text() == Mentions("no sample so far has the field 'jpg;png'", "leaves out are: txt"));
}

TEST_CASE("buckets resume by fetching only what they held") {
  const Dataset data({2000}, 5000);
  write_index(data.paths);
  const auto pipeline = dataset(data.paths)
                            .decode()
                            .bucketed([](const Sample& sample) { return sample.key == "0-3" ? 1 : 0; }, 4);
  const LoaderOptions options{.threads = 1, .prefetch = 1, .queue_bytes = 1};
  const Keys whole = labels(pipeline);
  Loader loader(pipeline, options);
  for (Epoch<Batch> epoch = loader.epoch(0); loader.position() < 490;) epoch.next();
  loader.resume(loader.state());
  const std::uint64_t before = bytes_read();
  CHECK(labels(loader.epoch(0)) == Keys(whole.begin() + 490, whole.end()));
  CHECK(bytes_read() - before < 100UL * 7000);
}

TEST_CASE("waiting for an item can time out, at no cost to the order or the state") {
  const Dataset data({40, 40});
  std::atomic<bool> held_up = true;
  const auto plain = dataset(data.paths, {.shuffle = 5, .workers = 2});
  const auto pipeline = plain.map([&](Sample&) { held_up.wait(true); }).batched(3);
  Loader loader(pipeline);
  Epoch<Batch> epoch = loader.epoch(0);
  CHECK(!epoch.wait_for(std::chrono::milliseconds(30)));
  CHECK(loader.position() == 0);
  held_up = false;
  held_up.notify_all();
  Keys steps;
  while (steps.size() < 10) {
    if (epoch.wait_for(std::chrono::microseconds(20))) steps.push_back(label_of(epoch.next().value()));
  }
  loader.resume(loader.state());
  CHECK(steps + labels(loader.epoch(0)) == labels(plain.batched(3)));
}

TEST_CASE("decoders and look-ups are told when nobody waits for them") {
  const Dataset data({4});
  write_index(data.paths);
  Server server([&](const Request& request) {
    const Reply whole = file_reply(request, read_file(data.folder.path() + request.target));
    return request.target == "/s0.tar" ? whole.cut(0, Reply::Then::stall) : whole;
  });
  const IndexedDataset stalled(server.url("s.index.json"), {.io = {.timeout = std::chrono::hours(1)}});
  std::atomic<int> decodes = 0;
  const Decoder endless{"endless", {"txt"}, [&](const Bytes&, DecodeContext& context) {
                          ++decodes;
                          while (!context.stop.stop_requested())
                            std::this_thread::sleep_for(std::chrono::milliseconds(1));
                          return Value();
                        }};
  // All four look-ups wait at once, so they do not take the pool's one thread.
  Loader looking_up(dataset(data.paths).associate(stalled), {.threads = 1});
  Epoch<Sample> waiting = looking_up.epoch(0);
  CHECK(eventually([&] {
    return !waiting.wait_for(std::chrono::milliseconds(1)) &&
           std::ranges::count(server.requests(), "/s0.tar", &Request::target) == 4;
  }));
  Loader decoding(dataset(data.paths).decode(endless));
  Epoch<Sample> spinning = decoding.epoch(0);
  CHECK(eventually([&] { return !spinning.wait_for(std::chrono::milliseconds(1)) && decodes > 0; }));
}

TEST_CASE("a value carries any object through the stages") {
  const Dataset data({4});
  const auto token = std::make_shared<int>(7);
  {
    Loader loader(dataset(data.paths)
                      .map([&](Sample& sample) {
                        sample.fields = {{"o", Value::of_object(token)}};
                      })
                      .cached()
                      .batched(2));
    const Batch batch = *loader.begin();
    CHECK(std::any_cast<std::shared_ptr<int>>(batch["o"].list().at(1).object()) == token);
  }
  CHECK(token.use_count() == 1);
}

TEST_CASE("the user's handler and warning sink run under no lock of ours") {
  const Dataset data({6});
  std::vector<std::thread::id> callers;
  const auto handler = [&](const Fault&) {
    callers.push_back(std::this_thread::get_id());
    return OnError::skip;
  };
  labels(dataset(data.paths).map([](Sample&) { throw DataError("bad"); }), {.error_handler = handler});
  CHECK(callers == std::vector(6, std::this_thread::get_id()));

  Keys heard;
  const WarningSink before = set_warning_sink([&](const std::string& message) {
    heard.push_back(message);
    if (message == "first") std::thread([] { warn("second"); }).join();
  });
  warn("first");
  set_warning_sink(before);
  CHECK(heard == Keys{"first", "second"});
}

TEST_CASE("a forked child can use a loader that was idle, and gets an error from one that was running") {
  const Dataset data({200, 200});
  const auto pipeline = dataset(data.paths, {.shuffle = 5}).decode().batched(4);
  auto loader = std::make_optional<Loader<Batch>>(pipeline, LoaderOptions{.threads = 2});
  const Keys expected = labels(loader->epoch(0));
  CHECK(holds_in_child([&] { return labels(loader->epoch(0)) == expected; }));
  std::optional<Epoch<Batch>> epoch = loader->epoch(0);
  epoch->next();
  CHECK(holds_in_child([&] {
    const bool refuses = error_of<UsageError>([&] { epoch->next(); }) == Mentions("forked", "state()");
    const bool saves = loader->state()["position"] == 1;
    epoch.reset();
    loader.reset();
    return refuses && saves;
  }));
  CHECK(label_of(epoch->next().value()) == expected[1]);
}

TEST_CASE("asking a foreign object for another kind of value gives a clear error") {
  CHECK(error_of([] { Value::of_object(1).array(); }) == Mentions("the value is an object, not an array"));
}

TEST_CASE("an idle loader has no threads") {
  const Dataset data({40, 40});
  const auto threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"),
                         std::filesystem::directory_iterator());
  };
  std::thread([] {}).join();  // A sanitizer starts a thread of its own along with the first one.
  const auto before = threads();
  Loader loader(dataset(data.paths, {.shuffle = 4}).decode().batched(2));
  for (const std::uint64_t steps : {3, 1000}) {
    {
      Epoch<Batch> epoch = loader.epoch(0);
      REQUIRE(epoch.next());
      CHECK(threads() > before);
      for (std::uint64_t step = 0; step < steps && epoch.next();) ++step;
    }
    // The kernel lists a thread for a moment after it has been joined.
    for (int tries = 0; tries < 1000 && threads() > before; ++tries)
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    CHECK(threads() <= before);
  }
}

TEST_CASE("the manual's filtered pipeline gives the same global batches at another world size") {
  const Dataset data({30, 7, 19, 12});
  const auto is_even = [](const Sample& sample) { return sample.key.back() % 2 == 0; };
  const auto samples =
      shard_list(data.paths).resample().read_samples().select(is_even).shuffle(10).streams(4);
  const auto batches = samples.decode().batched(global_batch(8)).with_epoch(10);
  Loader alone(batches);
  Epoch<Batch> whole = alone.epoch(0);
  for (int step = 0; step < 3; ++step) whole.next();
  const nlohmann::json state = alone.state();
  const Keys expected = whole.next().value().keys;
  Keys found;
  for (const unsigned rank : {0, 1}) {
    Loader loader(batches, as_rank(rank, 2));
    loader.resume(state);
    found = found + loader.epoch(0).next().value().keys;
  }
  CHECK(sorted(found) == sorted(expected));
}
