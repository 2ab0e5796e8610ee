// Which samples of a shard are read, and how those that are left out are counted.

#include "support/testing.hpp"

namespace {

Member symbolic_link(const std::string& name) { return {name, "", '2', "elsewhere"}; }

/// The pipelines that reach samples in different ways: by walking, by counts and by offsets.
std::vector<Pipeline<Sample>> every_reader_of(const Shards& shards) {
  return {dataset(shards), dataset(shards, {.shuffle = 3}), global_shuffle(shards)};
}

/// The real samples of all ranks, and how many they have skipped.
std::pair<Keys, std::uint64_t> read_on_ranks(const Pipeline<Sample>& pipeline, unsigned world_size,
                                             OnError on_error) {
  Keys keys;
  std::uint64_t skipped = 0;
  for (unsigned rank = 0; rank < world_size; ++rank) {
    LoaderOptions options = as_rank(rank, world_size);
    options.on_error = on_error;
    Loader loader(pipeline, options);
    keys = keys + without_padding(labels(loader.epoch(0)));
    skipped += loader.skipped().samples;
  }
  return {sorted(keys), skipped};
}

}  // namespace

TEST_CASE("a symbolic link makes a bad sample, unless its field is not read") {
  const TempFolder folder;
  const Warnings quiet;
  const bool comes_first = GENERATE(true, false);
  std::vector<Member> members{{"a.txt"}, {"b.txt"}, symbolic_link("b.cls"), {"c.txt"}};
  if (comes_first) std::swap(members[1], members[2]);
  const std::string path = folder.write("x.tar", tar_of(members));
  for (const auto& pipeline : every_reader_of(path)) {
    CHECK(read_until_error(pipeline).error == Mentions("x.tar", "'b'", "'cls' is a symbolic link"));
    CHECK(read_on_ranks(pipeline, 1, OnError::skip) == std::pair(Keys{"a", "c"}, std::uint64_t{1}));
  }
  CHECK(labels(dataset(path).fields({"txt"})) == Keys{"a", "b", "c"});
  CHECK(error_of<DataError>([&] { IndexedDataset(path).at(1); }) == Mentions("symbolic link"));
}

TEST_CASE("lone links and marked samples have no number, and are counted once on any number of ranks") {
  const TempFolder folder;
  const Warnings quiet;
  const bool are_links = GENERATE(true, false);
  std::vector<Member> members;
  const auto add_bad = [&](const std::string& key) {
    members.push_back(are_links ? symbolic_link(key + ".cls") : Member{key + ".cls"});
    members.push_back(are_links ? symbolic_link(key + ".txt") : Member{key + ".__bad__", "1"});
  };
  add_bad("first");
  folder.write("s0.tar", tar_of(members));
  const Keys good{"0", "1", "2", "3", "4", "5"};
  for (const std::string& key : good) {
    members.push_back({key + ".txt"});
    add_bad("after-" + key);
  }
  add_bad("last");
  folder.write("s1.tar", tar_of(members));
  if (GENERATE(true, false)) CHECK(write_index(folder.path()).at(0).samples == good.size());

  for (const auto& pipeline : every_reader_of(folder.path())) {
    for (const unsigned ranks : {1U, 2U, 4U}) {
      CAPTURE(are_links, ranks);
      const auto [keys, skipped] = read_on_ranks(pipeline, ranks, are_links ? OnError::skip : OnError::fail);
      CHECK(keys == good);
      CHECK(skipped == 9);
    }
    if (are_links) CHECK(read_until_error(pipeline).error == Mentions("'first'", "symbolic link"));
  }
}

TEST_CASE("marked samples spend no budget, and a resume counts none twice") {
  const TempFolder folder;
  const Warnings quiet;
  std::vector<Member> members(22, {"twice.txt"});
  for (int i = 0; i < 20; ++i) members[i] = {cat(i, i % 2 == 0 ? ".txt" : ".__bad__"), "1"};
  const auto pipeline = dataset(folder.write("x.tar", tar_of(members)), {.shuffle = 4});
  const LoaderOptions options{.on_error = OnError::skip, .skip_budget = {.samples = 1}};
  Loader first(pipeline, options);
  Epoch<Sample> epoch = first.epoch(0);
  for (int i = 0; i < 3; ++i) epoch.next();
  Loader second(pipeline, options);
  second.resume(first.state());
  CHECK(labels(second.epoch(0)).size() == 7);
  CHECK(second.skipped().samples == 11);
  CHECK(second.skipped().by_stage.at("__bad__") == 10);
}

TEST_CASE("every reader keeps to a shard's range") {
  const Dataset data({30, 4});
  const std::vector<Shard> ranges{{.url = data.paths[0], .begin = 3, .end = 5},
                                  {.url = data.paths[1], .begin = 2}};
  const Keys expected{"0-3", "0-4", "1-2", "1-3"};
  for (const auto& pipeline : every_reader_of(ranges)) {
    for (const unsigned ranks : {1U, 3U})
      CHECK(read_on_ranks(pipeline, ranks, OnError::fail).first == expected);
  }
  const IndexedDataset indexed(ranges);
  REQUIRE(indexed.size() == expected.size());
  for (std::size_t i = 0; i < expected.size(); ++i) {
    CHECK(indexed.at(i).key == expected[i]);
    CHECK(indexed.find(expected[i]).has_value());
  }
  CHECK(!indexed.find("0-5"));

  const auto error_for = [&](std::uint64_t begin, std::uint64_t end) {
    const std::vector<Shard> wrong{{.url = data.paths[1], .begin = begin, .end = end}};
    return error_of<UsageError>([&] { labels(global_shuffle(wrong)); });
  };
  CHECK(error_for(3, 2) == Mentions("s1.tar", "begins at 3"));
  CHECK(error_for(3, 5) == Mentions("s1.tar", "has 4 samples"));
}

TEST_CASE("the cache of scans is private, and may be cleared during a run") {
  namespace fs = std::filesystem;
  const Dataset data({7, 8});
  const TempFolder home;
  const Environment cache({{"XDG_CACHE_HOME", home / "cache"}});
  for (const auto& pipeline : {dataset(data.paths), global_shuffle(data.paths)}) {
    Loader loader(pipeline, as_rank(1, 2));
    const Keys before = labels(loader.epoch(0));
    fs::remove_all(home / "cache");
    CHECK(labels(loader.epoch(0)) == before);
  }
  CHECK(!fs::is_empty(home / "cache/wds/offsets"));
  for (const auto& entry : fs::recursive_directory_iterator(home.path()))
    CHECK((entry.status().permissions() & ~fs::perms::owner_all) == fs::perms::none);
}
