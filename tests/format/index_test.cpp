#include "format/index/index_file.hpp"
#include "support/testing.hpp"

namespace {

Keys read_evenly(const Shards& shards, unsigned world_size = 3) {
  Keys keys;
  for (unsigned rank = 0; rank < world_size; ++rank)
    keys = keys + labels(dataset(shards, {.remainder = Remainder::keep}), as_rank(rank, world_size));
  return keys;
}

std::string dali_index(std::size_t shard, std::size_t samples, bool named) {
  std::string text = cat(named ? "v1.2 " : "v1.1 ", samples, "\n");
  for (std::size_t i = 0; i < samples; ++i) {
    const std::string key = cat(shard, "-", i);
    text += cat("cls ", 2048 * i + 512, " 1", named ? " " + key + ".cls" : "", " txt ", 2048 * i + 1536, " 3",
                named ? " " + key + ".txt" : "", "\n");
  }
  return text;
}

/// As Notepad saves it.
std::string from_windows(const std::string& text) {
  return "\xef\xbb\xbf" + join(split(text, '\n'), "\r\n") + "\r\n\r\n";
}

}  // namespace

TEST_CASE("each family of shards has its own index name") {
  CHECK(index_name_for("d/train-000012.tar") == "train.index.json");
  CHECK(index_name_for("https://host/v1.0-val-00003-of-00016.tar.gz?x=1") == "v1.0-val.index.json");
  CHECK(index_name_for("00000.tgz") == "index.json");
}

TEST_CASE("an index is found beside local and remote shards, and is a spec itself") {
  const Dataset data({5, 0, 8});
  write_index(data.paths);
  const auto index = nlohmann::json::parse(read_file(data.folder / "s.index.json"));
  CHECK(index["wids_version"] == 1);
  CHECK(index["shardlist"][2]["url"] == "s2.tar");
  CHECK(index["shardlist"][2]["nsamples"] == 8);
  CHECK(index["shardlist"][2]["filesize"] == 8 * 2048 + 1024);

  const Server server(data.folder);
  for (const std::string& spec :
       {data.folder / "s.index.json", server.url("s.index.json"), server.url("s{0..2}.tar")}) {
    CHECK(read_evenly(spec) == data.keys);
  }
}

TEST_CASE("remote shards are indexed to a place of the user's choice") {
  const Dataset data({5, 8});
  const Server server(data.folder);
  const TempFolder elsewhere;
  const std::string spec = server.url("s{0,1}.tar?token=secret");
  CHECK(error_of<UsageError>([&] { read_evenly(spec); }) == Mentions("s0.tar", "wds index", "another split"));
  CHECK(error_of<UsageError>([&] { write_index(spec); }) == Mentions("-o"));
  write_index(spec, {.output = elsewhere / "all.json"});
  CHECK(read_evenly(elsewhere / "all.json") == data.keys);
  CHECK(read_evenly(Shards(spec).with_index(elsewhere / "all.json")) == data.keys);
  CHECK(read_file(elsewhere / "all.json").find("secret") == std::string::npos);
}

TEST_CASE("the sidecars of other tools give the counts, however they were saved") {
  const Dataset data({5, 8});
  const Server server(data.folder);
  const std::vector<std::vector<Member>> kinds{
      {{"sizes.json", "{\"s0.tar\": 5,\n\"s1.tar\": \"8\"}"}},
      {{"s0_stats.json", R"({"count": 9, "successes": 5})"},
       {"s1_stats.json", R"({"count": 9, "successes": 8})"}},
      {{"s0.idx", dali_index(0, 5, true)}, {"s1.tar.idx", dali_index(1, 8, false)}},
      {{"index.json",
        R"({"wids_version": 1, "shardlist": [{"url": "s0.tar", "nsamples": 5}, {"url": "s1.tar", "nsamples": 8.0}]})"}}};
  const bool windows = GENERATE(false, true);
  for (const auto& files : kinds) {
    CAPTURE(files[0].name);
    for (const Member& file : files)
      data.folder.write(file.name, windows ? from_windows(file.content) : file.content);
    CHECK(read_evenly(server.url("s{0,1}.tar")) == data.keys);
    for (const Member& file : files) std::filesystem::remove(data.folder / file.name);
  }
}

TEST_CASE("a wids index may hold several datasets and include another") {
  const Dataset data({1, 2, 3});
  data.folder.write("sub/more.json",
                    R"({"wids_version": 1, "shardlist": [{"url": "../s2.tar", "nsamples": 3}]})");
  const std::string index = data.folder.write(
      "sub/all.json", R"({"datasets": [{"shardlist": [{"url": "s1.tar", "nsamples": 2}], "base": ".."},
      {"source_url": "more.json"}], "info": {"shardlist": 1}, "shardlist": [{"url": "../s0.tar", "nsamples": 1, "md5sum": "x"}], "wids_version": 1})");
  CHECK(read_evenly(index) == data.keys);
}

TEST_CASE("a wrong index is refused with its fault") {
  const TempFolder folder;
  const auto error_for = [&](const std::string& text) {
    return read_until_error(dataset(folder.write("i.json", text))).error;
  };
  CHECK(error_for("{\"wids_version\": 1,") == Mentions("i.json", "not valid JSON"));
  CHECK(error_for("[1]") == Mentions("not an index"));
  CHECK(error_for(R"({"wids_version": 1, "wds_index_version": 2})") == Mentions("upgrade"));
  CHECK(error_for(R"({"wids_version": 1, "shardlist": [{"url": "a.tar"}]})") ==
        Mentions("entry 1", "nsamples"));
  CHECK(error_for(R"({"wids_version": 1, "shardlist": [{"url": "a.tar", "nsamples": -1}]})") ==
        Mentions("not a whole number"));
  CHECK(error_for(R"({"wids_version": 1, "shardlist": [{"url": "pipe:true", "nsamples": 1}]})") ==
        Mentions("pipe: command"));
}

TEST_CASE("local shards with no sidecar are counted once, with nothing written beside them") {
  const Dataset data({300, 200});
  CHECK(read_evenly(data.paths) == data.keys);
  CHECK(data.folder.names() == Keys{"s0.tar", "s1.tar"});
  const std::uint64_t before = bytes_read();
  CHECK(Loader(dataset(data.paths), as_rank(0, 2)).length() == 250);
  CHECK(bytes_read() - before < 10'000);

  data.folder.write("s1.tar", numbered_tar("1", 100));
  CHECK(Loader(dataset(data.paths), as_rank(0, 2)).length() == 200);
}

TEST_CASE("counting works without a usable cache folder") {
  const Dataset data({5, 8});
  const Environment no_cache({{"XDG_CACHE_HOME", data.paths[0]}});
  Warnings warnings;
  CHECK(read_evenly(data.paths) == data.keys);
  CHECK(warnings.text() == Mentions("not cached"));
}

TEST_CASE("counts can be passed in code, and wrong ones are errors") {
  const Dataset data({5, 8});
  const Server server(data.folder);
  const auto counted = [&](std::uint64_t first) {
    return std::vector<Shard>{{server.url("s0.tar"), first}, {server.url("s1.tar"), 8}};
  };
  CHECK(read_evenly(counted(5)) == data.keys);
  CHECK(error_of<DataError>([&] { read_evenly(counted(6)); }) ==
        Mentions("s0.tar", "ends after 5 samples", "stale"));
  for (const std::uint64_t too_few : {0, 4})
    CHECK(error_of<DataError>([&] { read_evenly(counted(too_few)); }) ==
          Mentions("s0.tar", "more than", "stale"));
}

TEST_CASE("a stale index is an error that says how to renew it") {
  const Dataset data({9});
  write_index(data.paths);
  data.folder.write("s0.tar", GENERATE(numbered_tar("0", 8), numbered_tar("0", 10), numbered_tar("x", 9)));
  CHECK(error_of<DataError>([&] { read_evenly(data.paths); }) ==
        Mentions("s0.tar", "s.index.json", "wds index"));
  CHECK(error_of<DataError>([&] { IndexedDataset(data.paths).at(3); }) == Mentions("wds index"));
  write_index(data.paths);
  CHECK(read_evenly(data.paths) == labels(dataset(data.paths)));
  CHECK(data.folder.names("s.index.offsets").size() == 1);
}

TEST_CASE("a shard that the index lists is missed by a folder or a glob that would have found it") {
  const Dataset data({3, 4, 5});
  write_index(data.paths);
  std::filesystem::remove(data.paths[1]);
  const std::string folder = std::filesystem::path(data.paths[0]).parent_path();
  for (const std::string& spec : {folder, folder + "/", folder + "/s*.tar"})
    CHECK(read_until_error(dataset(spec)).error ==
          Mentions("lists 's1.tar', which the folder lacks; restore"));
  CHECK(labels(dataset(folder + "/s[02].tar")).size() == 8);
  CHECK(labels(dataset(data.paths[0])).size() == 3);

  Warnings warnings;
  CHECK(labels(dataset(folder), {.on_error = OnError::skip}).size() == 8);
  CHECK(warnings.text() == Mentions("lists 's1.tar'"));
  write_index(Shards(folder));
  CHECK(labels(dataset(folder)).size() == 8);
}

TEST_CASE("a rank fetches only the offsets of its own shards") {
  const Dataset data({10, 10, 10, 10, 11});
  write_index(data.paths);
  Server server(data.folder);
  CHECK(labels(dataset(server.url("s.index.json")), as_rank(1, 2)).front() == "2-5");
  std::set<std::string> targets;
  for (const Request& request : server.requests()) targets.insert(request.target);
  CHECK(targets.size() == 5);  // the index, one table, and three shards
  CHECK(!targets.contains("/s0.tar"));
}

TEST_CASE("samples are found by number and key from many threads, with few files open") {
  const Dataset data({7, 0, 9, 3, 5, 8, 2, 6});
  shell(data.folder, "gzip s2.tar; mv s2.tar.gz s2.tar");
  write_index(data.paths);
  const Nginx nginx(data.folder);
  const std::size_t descriptors = open_descriptors();
  const IndexedDataset indexed(GENERATE(true, false) ? data.folder.path() : nginx.url("s.index.json"),
                               {.open_shards = 2});
  REQUIRE(indexed.size() == data.keys.size());

  std::atomic<int> right = 0;
  {
    std::vector<std::jthread> threads(4);
    for (std::size_t t = 0; t < threads.size(); ++t) {
      threads[t] = std::jthread([&, t] {
        Random random(t);
        for (int i = 0; i < 50; ++i) {
          const std::size_t index = random.below(data.keys.size());
          const Sample sample = i % 2 == 0 ? indexed.at(index) : indexed.find(data.keys[index]).value();
          right += sample["txt"].bytes().view() == data.keys[index] ? 1 : 0;
        }
      });
    }
  }
  CHECK(right == 200);
  CHECK(open_descriptors() - descriptors <= 8);  // two connections and libcurl's two sockets for each
  CHECK(!indexed.find("nobody"));
  CHECK(error_of<UsageError>([&] { indexed.at(40); }) == Mentions("no sample 40"));
}

TEST_CASE("the stored formats of version 1 still open") {
  const std::string folder = WDS_SOURCE_DIR "/testdata/v1/";
  CHECK(IndexedDataset(folder + "words.index.json").find("w17").value()["txt"].bytes().view() == "word 17");
  Loader loader(dataset(folder + "words-{0..2}.tar", {.shuffle = 5, .workers = 2}), {.seed = 7});
  const Keys whole = labels(loader.epoch(3));
  loader.resume_from({folder + "state.json"});
  CHECK(loader.current_epoch() == 3);
  CHECK(labels(loader.epoch(3)) == Keys(whole.begin() + 9, whole.end()));
}
