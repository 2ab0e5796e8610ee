// What skipping and resuming promise together, in the plainest cases. model_test.cpp covers their
// combinations.

#include "support/testing.hpp"

namespace {

LoaderOptions skips(LoaderOptions options = {}) {
  options.on_error = OnError::skip;
  options.io.retries = 0;
  return options;
}

/// One process of a run: it resumes from `state`, if any, takes some items, and saves.
struct Leg {
  template <class T>
  Leg(const Pipeline<T>& pipeline, const LoaderOptions& options, const nlohmann::json& from,
      std::size_t items = SIZE_MAX, const std::function<void()>& before_saving = {}) {
    Loader loader(pipeline, options);
    if (!from.is_null()) loader.resume(from);
    Epoch<T> epoch = loader.epoch(0);
    for (std::optional<T> item; keys.size() < items && (item = epoch.next());)
      keys.push_back(label_of(*item));
    if (before_saving) before_saving();
    state = nlohmann::json::parse(loader.state().dump());
    skipped = loader.skipped();
  }

  Keys keys;
  nlohmann::json state;
  SkipCounts skipped;
};

Keys outside_shard(Keys keys, char shard) {
  std::erase_if(keys, [&](const std::string& key) { return key[0] == shard; });
  return sorted(keys);
}

}  // namespace

TEST_CASE("a loss that only the prefetch has met is no part of the state") {
  const Dataset data({100, 1000, 100});
  std::atomic<bool> broken = true;
  Server server([&](const Request& request) {
    if (!request.target.ends_with(".tar")) return reply(404);
    return broken && request.target == "/s1.tar"
               ? reply(500)
               : file_reply(request, read_file(data.folder.path() + request.target));
  });
  const auto pipeline = dataset(server.url("s{0..2}.tar"));
  Warnings warnings;
  const std::size_t taken = GENERATE(99, 100);
  const Leg first(pipeline, skips(), {}, taken,
                  [&] { REQUIRE(eventually([&] { return server.requests().back().target == "/s2.tar"; })); });
  CHECK(first.skipped.shards == 0);
  broken = false;
  const Leg second(pipeline, skips(), first.state, 51);
  CHECK(first.keys + second.keys + Leg(pipeline, skips(), second.state).keys == data.keys);
  CHECK(warnings.text().empty());
}

TEST_CASE("the state does not depend on how far the prefetch has come") {
  const Dataset data({200, 30, 200, 90});
  std::filesystem::remove(data.paths[1]);
  const auto pipeline = dataset(data.paths, {.shuffle = 9, .workers = 2}).rsample(0.7).shuffle(5).batched(3);
  const Warnings quiet;
  for (const std::size_t steps : {1, 20, 70}) {
    const auto pause = [] { std::this_thread::sleep_for(std::chrono::milliseconds(20)); };
    CHECK(Leg(pipeline, skips({.threads = 1, .prefetch = 1, .queue_bytes = 1}), {}, steps).state ==
          Leg(pipeline, skips({.threads = 4, .prefetch = 500}), {}, steps, pause).state);
  }
}

TEST_CASE("a damaged header costs the same samples wherever the run is resumed") {
  const Dataset data({10, 10});
  write_index(data.paths);
  data.folder.write("s0.tar", read_file(data.paths[0]).replace(4096, 512, 512, 'x'));
  const auto pipeline = dataset(data.paths, {.shuffle = 3, .workers = 1});
  const Warnings quiet;
  const Leg whole(pipeline, skips(), {});
  CHECK(whole.skipped.shards == 1);
  CHECK(whole.keys.size() + whole.skipped.samples_in_shards == 20);
  for (std::size_t stop = 0; stop <= whole.keys.size(); ++stop) {
    const Leg first(pipeline, skips(), {}, stop);
    CHECK(first.keys + Leg(pipeline, skips(), first.state).keys == whole.keys);
  }
}

TEST_CASE("a shard that is absent on one side of a save costs no other shard anything") {
  const Dataset data(std::vector<std::size_t>(6, 20));
  if (GENERATE(false, true)) write_index(data.paths);
  const auto pipeline = dataset(data.paths, {.shuffle = 10, .split = GENERATE(Split::shards, Split::even)});
  const bool absent_first = GENERATE(false, true);
  for (const char shard : {'0', '1', '2', '3', '4', '5'}) {
    const std::string path = data.paths[shard - '0'];
    Warnings warnings;
    if (absent_first) std::filesystem::rename(path, path + ".away");
    const Leg first(pipeline, skips(), {}, 70);
    std::filesystem::rename(absent_first ? path + ".away" : path, absent_first ? path : path + ".away");
    const Leg second(pipeline, skips(), first.state);
    if (!absent_first) std::filesystem::rename(path + ".away", path);

    const Keys all = sorted(without_padding(first.keys + second.keys));
    CHECK(outside_shard(all, shard) == outside_shard(data.keys, shard));
    CHECK(std::adjacent_find(all.begin(), all.end()) == all.end());
    if (all.size() < 120) CHECK(second.skipped.shards > 0);
    if (all.size() < 120) CHECK(warnings.text() == Mentions(cat("s", shard, ".tar")));
  }
}

TEST_CASE("a shard that is cut short or mended after a save does not pass for another dataset") {
  const Dataset data({20, 20, 20});
  const auto pipeline =
      dataset(data.paths, {.shuffle = 5, .split = GENERATE(Split::shards, Split::even), .workers = 2});
  const std::string whole = read_file(data.paths[1]);
  const bool cut_first = GENERATE(false, true);
  Warnings warnings;
  data.folder.write("s1.tar", whole.substr(0, cut_first ? 9000 : whole.size()));
  const Leg first(pipeline, skips(), {}, 15);
  data.folder.write("s1.tar", whole.substr(0, cut_first ? whole.size() : 9000));
  const Leg second(pipeline, skips(), first.state);
  CHECK(outside_shard(without_padding(first.keys + second.keys), '1') == outside_shard(data.keys, '1'));
  CHECK(warnings.text() == Mentions("1 shards have another size"));
}

TEST_CASE("a few damaged shards among more than 1,024 do not pass for another dataset, but many do") {
  const Dataset data(std::vector<std::size_t>(1100, 2));
  const auto pipeline = dataset(data.paths, {.split = GENERATE(Split::shards, Split::even), .workers = 1});
  Warnings warnings;
  const Leg first(pipeline, skips(), {}, 15);
  const auto cut_short = [&](std::size_t shard) { std::filesystem::resize_file(data.paths[shard], 2700); };
  cut_short(500);
  cut_short(1090);
  const Leg second(pipeline, skips(), first.state);
  Keys intact = data.keys;
  std::erase_if(intact, [](const std::string& key) { return key == "500-1" || key == "1090-1"; });
  Keys found = without_padding(first.keys + second.keys);
  CHECK(std::ranges::includes(sorted(intact), sorted(found)));
  CHECK(found.size() >= intact.size() - 2);  // The sample before the damage may be incomplete too.
  CHECK(warnings.text() == Mentions("2 shards have another size"));
  for (std::size_t shard = 0; shard < 700; ++shard) cut_short(shard);
  CHECK(error_of<UsageError>([&] { Loader(pipeline, skips()).resume(first.state); }) ==
        Mentions("saved with another"));
}

TEST_CASE("a resume repeats the losses of the saved run, and says so") {
  const Dataset data({5, 5, 5});
  std::filesystem::rename(data.paths[1], data.folder / "away");
  Warnings warnings;
  const Leg first(dataset(data.paths), skips(), {}, 7);
  std::filesystem::rename(data.folder / "away", data.paths[1]);
  const Leg second(dataset(data.paths), skips(), first.state);
  CHECK(second.keys == Keys{"2-2", "2-3", "2-4"});
  CHECK(second.skipped.shards == 1);
  CHECK(warnings.text() == Mentions("the rest of 1 shards so far", "stay skipped"));
}

TEST_CASE("a resume that would have to guess is refused") {
  const Dataset data({3000, 3000});
  const auto pipeline = shard_list(data.paths).read_samples().rsample(0.5).shuffle(1500);
  const Leg first(pipeline, skips(), {}, 1400);
  std::filesystem::remove(data.paths[0]);
  const Warnings quiet;
  CHECK(error_of([&] { Leg(pipeline, skips(), first.state); }) ==
        Mentions("cannot resume exactly", "restore"));
}

TEST_CASE("the budget ends a stream in which everything fails") {
  const Dataset data({50});
  const auto pipeline = dataset(data.paths, {.shuffle = 5, .split = Split::resample}).map([](Sample&) {
    throw DataError("bad");
  });
  const Warnings quiet;
  CHECK(error_of([&] { labels(pipeline.shuffle(9).batched(4).with_epoch(3), skips()); }) ==
        Mentions("budget of 1000"));
}

TEST_CASE("states that cannot be of one checkpoint or one dataset are refused") {
  const Dataset data({40, 40});
  const auto even = dataset(data.paths);
  const nlohmann::json apart{Leg(even, as_rank(0, 2), {}, 10).state, Leg(even, as_rank(1, 2), {}, 30).state};
  CHECK(error_of([&] { Leg(even, as_rank(0, 2), apart); }) == Mentions("different steps", "10", "30"));

  CHECK(error_of([&] { Loader(even, as_rank(0, 3)).continue_from(apart); }) == Mentions("different steps"));
  const auto cached = dataset(data.paths, {.streams = 2}).cached();
  CHECK(error_of([&] { Loader(cached, as_rank(0, 2)).continue_from(Leg(cached, {}, {}, 4).state); }) ==
        Mentions("cached cannot tell"));
}

TEST_CASE("remote shards of the same names but other content are told apart") {
  const Dataset data({20, 20});
  const Dataset other({20, 25});
  const bool indexed = GENERATE(true, false);
  if (indexed) write_index(data.paths);
  if (indexed) write_index(other.paths);
  Server server(data.folder);
  Server other_server(other.folder);
  const Leg first(dataset(server.url("s{0..1}.tar")), {}, {}, indexed ? 5 : 25);
  CHECK(error_of([&] { Leg(dataset(other_server.url("s{0..1}.tar")), {}, first.state); }) ==
        (indexed ? Mentions("number of samples") : Mentions("s1.tar", "has changed")));
}

TEST_CASE("shards that differ only in a query or a folder stay distinct") {
  const Dataset data({20, 25, 40});
  Server server([&](const Request& request) {
    const std::size_t id = request.target.find("id=");
    if (!request.target.starts_with("/get.tar") || id == std::string::npos) return reply(404);
    return file_reply(request, read_file(data.paths.at(request.target[id + 3] - '0')));
  });
  write_index(server.url("get.tar?id={0..2}&token=hush"), {.output = data.folder / "all.json"});
  CHECK(read_file(data.folder / "all.json").find("hush") == std::string::npos);
  CHECK(labels(dataset(data.folder / "all.json")) == data.keys);
  const Shards listed =
      Shards(server.url("get.tar?id={2..0}&token=hush")).with_index(data.folder / "all.json");
  CHECK(labels(dataset(listed, {.split = Split::even})).size() == 85);
  CHECK(error_of([&] {
          write_index(server.url("get.tar?id=0{a,b}"), {.output = data.folder / "bad.json"});
        }) == Mentions("differ only in a query"));

  const Leg first(dataset(server.url("get.tar?id={0..2}&token=old")), {}, {}, 45);
  CHECK(Leg(dataset(server.url("get.tar?id={0..2}&token=new")), {}, first.state).keys.size() == 40);
  CHECK(error_of([&] { Leg(dataset(server.url("get.tar?id={2..0}&token=old")), {}, first.state); }) ==
        Mentions("order of the shards"));

  const Keys twins{data.folder.write("a/s.tar", numbered_tar("a", 5)),
                   data.folder.write("b/s.tar", numbered_tar("b", 5))};
  CHECK(error_of([&] {
          Leg(dataset({twins[1], twins[0]}), {}, Leg(dataset(twins), {}, {}, 5).state);
        }) == Mentions("order of the shards"));
}

TEST_CASE("a lack of descriptors is an error, not a damaged shard") {
  // UBSan needs a free descriptor to check a virtual call, and reports a false error where there is none.
  if (environment("UBSAN_OPTIONS")) return;
  const Dataset data(std::vector<std::size_t>(24, 300));
  const Nginx nginx(data.folder);
  const Keys ways{data.folder / "s{0..23}.tar", nginx.url("s{0..23}.tar"),
                  "pipe:cat " + data.folder / "s{0..23}.tar"};
  const Outcome outcome =
      run({"sh", "-c", "ulimit -n 12; exec \"$@\"", "sh", program("wds"), "ls", ways.at(GENERATE(0, 1, 2)),
           "--workers", "24", "--on-error", "skip", "--skip-shards", "100", "--retries", "0"});
  CHECK(outcome.status != 0);
  CHECK(outcome.err == Mentions("open files"));
  CHECK(outcome.err.find("skipping") == std::string::npos);
}

TEST_CASE("a bug in a function and a lack of memory are never skipped, unless the user lists the exception") {
  const Dataset data({3});
  const auto buggy = dataset(data.paths).map([](Sample& sample) {
    if (sample.key == "0-1") throw std::out_of_range("no such label");
  });
  const auto buggy_decoder = decoder("cls", [](const Bytes&) -> Value { throw std::logic_error("oops"); });
  const auto greedy = dataset(data.paths).map([](Sample&) { throw std::bad_alloc(); });
  CHECK(error_of<FunctionError>([&] { labels(buggy, skips()); }) == Mentions("'0-1'", "no such label"));
  CHECK(error_of<FunctionError>([&] { labels(dataset(data.paths).decode(buggy_decoder), skips()); }) ==
        Mentions("'cls'", "oops"));
  CHECK(error_of<ResourceError>([&] { labels(greedy, skips()); }) == Mentions("'0-0'", "out of memory"));

  LoaderOptions lenient = skips();
  lenient.skip_exceptions = [](const std::exception& error) {
    return dynamic_cast<const std::out_of_range*>(&error) != nullptr;
  };
  const Warnings quiet;
  CHECK(labels(buggy, lenient) == Keys{"0-0", "0-2"});
}

TEST_CASE("a missing or extra caption costs at most its own sample") {
  const Dataset images({9});
  std::vector<Member> members;
  for (const char* key : {"0-0", "0-1", "0-3", "extra", "0-4", "0-5", "0-6", "0-7", "0-8"})
    members.push_back({cat(key, ".caption"), key});
  const Shards both =
      Shards(images.paths).joined_with(images.folder.write("captions/c.tar", tar_of(members)));
  Keys expected = images.keys;
  std::erase(expected, "0-2");
  Warnings warnings;
  for (const auto& samples : {dataset(both, {.shuffle = 3}), global_shuffle(both)}) {
    const auto checked = samples.map([](Sample& sample) { sample.key = sample["caption"].bytes().view(); });
    const Leg first(checked, skips(), {}, 4);
    const Leg second(checked, skips(), first.state);
    CHECK(sorted(without_padding(first.keys + second.keys)) == expected);
    CHECK(second.skipped.samples == 1);
  }
  CHECK(warnings.text() == Mentions("lacks the key '0-2'"));
}

TEST_CASE("a shard that could not be counted is reported by the global shuffle too") {
  const Dataset data({4, 4});
  std::filesystem::remove(data.paths[1]);
  Warnings warnings;
  CHECK(Leg(global_shuffle(data.paths), skips(), {}).skipped.shards == 1);
  CHECK(warnings.text() == Mentions("s1.tar"));
}

TEST_CASE("each epoch from a cache counts what the cache lacks") {
  const Dataset data({4, 4});
  std::filesystem::remove(data.paths[1]);
  const Warnings quiet;
  Loader loader(dataset(data.paths).cached(), skips());
  for (const std::uint64_t epoch : {0, 1}) {
    CHECK(labels(loader.epoch(epoch)).size() == 4);
    CHECK(loader.skipped().shards == 1);
  }
}

TEST_CASE("padding of the user's own type is masked, and is made without reading the shard again") {
  const Dataset data({82});
  write_index(data.paths);
  Server server(data.folder);
  const auto pipeline = dataset(server.url("s0.tar"), {.split = Split::even})
                            .decode()
                            .map([](Sample& sample) {
                              if (sample["cls"].integer() % 2 == 1) throw DataError("odd");
                            })
                            .to_tuple<int, bool>("cls", "__mask__");
  const Warnings quiet;
  int position = 0;
  for (const auto& [number, mask] : Loader(pipeline, skips())) CHECK(mask == (position++ % 2 == 0));
  CHECK(position == 82);
  CHECK(std::ranges::count(server.requests(), "/s0.tar", &Request::target) <= 2);
}
