#include <sys/resource.h>

#include <csignal>

#include "support/testing.hpp"

namespace {

Sample word_sample(std::size_t number, std::size_t size = 5) {
  return {.key = cat("k", number), .fields = {{"txt", std::string(size, 'x')}, {"cls", number}}};
}

/// Writes a shard for each number.
void write_series(const std::string& pattern, std::initializer_list<std::size_t> numbers,
                  ShardWriterOptions options = {}) {
  options.max_samples = 1;
  ShardWriter writer(pattern, options);
  for (const std::size_t number : numbers) writer.write(word_sample(number));
  writer.close();
}

void write_shard(const std::string& url, const Sample& sample, const WriteOptions& options = {}) {
  TarWriter writer(url, options);
  writer.write(sample);
  writer.close();
}

const WriteOptions overwrite{.overwrite = true};

}  // namespace

TEST_CASE("equal samples give equal bytes, which tar reads, under every compression") {
  const std::string ending = GENERATE("tar", "tgz", "tar.zst", "tar.xz", "tar.bz2", "tar.lz4", "tar.lz");
  const TempFolder folder;
  const std::string long_key = std::string(150, 'd') + "/猫";
  for (const char* name : {"a.", "b."}) {
    TarWriter writer(folder / (name + ending));
    writer.write(word_sample(1));
    writer.write({.key = long_key, .fields = {{"cls", 2}}});
    writer.close();
  }
  const std::string bytes = read_file(folder / ("a." + ending));
  CHECK(bytes == read_file(folder / ("b." + ending)));
  CHECK(bytes.starts_with("k1.cls") == (ending == "tar"));
  if (ending == "tgz") CHECK(bytes.substr(4, 4) == std::string(4, '\0'));  // no time stamp
  CHECK(shell(folder, "LC_ALL=C.UTF-8 bsdtar -tf a." + ending) ==
        cat("k1.cls\nk1.txt\n", long_key, ".cls\n"));
  CHECK(IndexedDataset(folder / "a.index.json").at(1).key == long_key);
}

TEST_CASE("shards roll over before they would pass a limit, and are announced whole") {
  const TempFolder folder;
  Keys finished;
  const auto on_shard = [&](const Shard& shard) {
    finished.push_back(cat(labels(dataset(Shards(shard.url).allow_unfinished())).size(), " in ",
                           read_file(shard.url).size()));
  };
  ShardWriter writer(folder / "s-%02d.tar", {.max_samples = 3, .max_bytes = 10'000, .on_shard = on_shard});
  std::size_t number = 0;
  for (const std::size_t size : {5, 5, 5, 5, 6000, 20'000, 5}) writer.write(word_sample(number++, size));
  writer.close();
  CHECK(finished == Keys{"3 in 7168", "1 in 3072", "1 in 8704", "1 in 23040", "1 in 3072"});
  CHECK(Loader(dataset(folder / "s.index.json")).length() == 7);
  CHECK(error_of<UsageError>([] { ShardWriter("s-%s.tar"); }) == Mentions("%06d"));
}

TEST_CASE("samples that would not read back are refused, and leave the shard as it was") {
  const TempFolder folder;
  TarWriter writer(folder / "x.tar");
  writer.write(word_sample(1));
  for (const char* key : {"v1.2", "", "d/", ".hidden", "__meta__/a", "k1"}) {
    CHECK(error_of<UsageError>([&] {
            writer.write({.key = key, .fields = {{"txt", "x"}}});
          }) == Mentions("read back"));
  }
  for (const Fields& fields : {Fields{{"TXT", "x"}}, Fields{{"a/b", "x"}}, Fields{{"a", "x"}, {"cls", "x"}},
                               Fields{{"jpg", 1.5}}, Fields{}}) {
    CHECK(error_of<UsageError>([&] { writer.write({.key = "k2", .fields = fields}); }) == Mentions("'k2'"));
  }
  writer.write({.key = "v1.2/a", .fields = {{"txt", "x"}}});
  CHECK(labels(dataset(writer.close().url)) == Keys{"k1", "v1.2/a"});
}

TEST_CASE("a shard has its name only once it is whole, and replaces another only when told to") {
  const TempFolder folder;
  try {
    TarWriter interrupted(folder / "x.tar");
    interrupted.write(word_sample(1, 1'000'000));
    CHECK(folder.names().at(0).starts_with("."));
    throw std::runtime_error("interrupted");
  } catch (const std::runtime_error&) {
    CHECK(folder.names().empty());
  }
  write_shard(folder / "x.tar", word_sample(1));
  CHECK(error_of<IoError>([&] { TarWriter(folder / "x.tar"); }) == Mentions("x.tar", "exists", "overwrite"));
  write_shard(folder / "x.tar", word_sample(2), overwrite);
  CHECK(labels(dataset(folder / "x.tar")) == Keys{"k2"});
}

TEST_CASE("a full disk leaves no shard") {
  const TempFolder folder;
  rlimit before{};
  ::getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{100'000, before.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &small);
  const std::string error = error_of<IoError>([&] {
    TarWriter writer(folder / "x.tar");
    writer.write(word_sample(1, GENERATE(150'000, 1'000'000)));
    writer.close();
  });
  ::setrlimit(RLIMIT_FSIZE, &before);
  CHECK(error == Mentions("x.tar", "cannot write"));
  CHECK(folder.names().empty());
}

TEST_CASE("a series is marked as unfinished until its writer is closed, and its folder is made") {
  const TempFolder folder;
  const auto error_of_reading = [&] { return read_until_error(dataset(folder / "new/deeper")).error; };
  ShardWriter first(folder / "new/deeper/s-%03d.tar", {.max_samples = 1});
  ShardWriter second(folder / "new/deeper/s-%03d.tar", {.max_samples = 1, .first_shard = 100});
  for (std::size_t i = 0; i < 40; ++i) first.write(word_sample(i));
  second.write(word_sample(100));
  CHECK(error_of_reading() == Mentions("s.index.json", "unfinished", "'s-000.tar'", "allow_unfinished()"));
  first.close();
  CHECK(error_of_reading() == Mentions("'s-100.tar'"));
  second.close();
  CHECK(samples_of(folder / "new/deeper").size() == 41);
  CHECK(IndexedDataset(folder / "new/deeper/s.index.json").size() == 41);
}

TEST_CASE("the bytes of index that are written grow linearly with the shards") {
  const TempFolder folder;
  std::size_t index_bytes = 0;
  std::string last;
  const auto on_shard = [&](const Shard& /*shard*/) {
    if (std::string now = read_file(folder / "s.index.json"); now != last)
      index_bytes += (last = std::move(now)).size();
  };
  ShardWriter writer(folder / "s-%03d.tar", {.max_samples = 1, .on_shard = on_shard});
  for (std::size_t i = 0; i < 200; ++i) writer.write(word_sample(i));
  CHECK(index_bytes < 12 * last.size());
  writer.close();
}

TEST_CASE("messages of the writers, and about what they wrote, name the way on") {
  const TempFolder folder;
  write_shard(folder / "s-0.tar", {.key = "a", .fields = {{"v2.txt", "x"}}});
  CHECK(error_of<IoError>([&] { ShardWriter(folder / "s-%d.tar").write(word_sample(1)); }) ==
        Mentions("first_shard"));
  CHECK(read_until_error(dataset(folder.path()).fields({"txt"})).error == Mentions("first dot", "'v2.txt'"));
  CHECK(error_of([&] { samples_of(folder.path()).at(0)["txt"]; }) == Mentions("first dot"));
  ShardWriter piped("pipe:exit 3 # %d", {.max_samples = 1, .first_shard = 7});
  CHECK(error_of<IoError>([&] { piped.write(word_sample(1)); }) == Mentions("shard number 7", "not written"));
  const auto row = [](const Array& array) { return Sample{.key = "k", .fields = {{"npy", array}}}; };
  CHECK(error_of([&] {
          collate({row(Array::of<float>({1})), row(Array::of<float>({1, 2}))});
        }) == Mentions("Padding"));
  shell(folder, "mkfifo fifo.tar");
  CHECK(error_of<UsageError>([&] { TarWriter(folder / "fifo.tar", {.overwrite = true}); }) ==
        Mentions("named pipe"));
}

TEST_CASE("several writers fill one folder and one index") {
  const TempFolder folder;
  std::vector<std::jthread> writers(4);
  for (std::size_t w = 0; w < writers.size(); ++w) {
    writers[w] = std::jthread([&, w] {
      ShardWriter writer(folder / "s-%03d.tar", {.max_samples = 2, .first_shard = 100 * w});
      for (std::size_t i = 0; i < 9; ++i) writer.write(word_sample(100 * w + i));
      writer.close();
    });
  }
  writers.clear();
  CHECK(IndexedDataset(folder / "s.index.json").size() == 36);
  CHECK(labels(dataset(folder / "s.index.json")) == labels(dataset(folder.path())));
}

TEST_CASE("a writer that is never closed keeps its samples, but no way of naming them reads them unasked") {
  const TempFolder folder;
  const bool is_series = GENERATE(true, false);
  Warnings warnings;
  is_series ? ShardWriter(folder / "s-%d.tar").write(word_sample(1))
            : TarWriter(folder / "s-0.tar").write(word_sample(1));
  CHECK(warnings.text() == Mentions("s-0.tar", "never closed"));
  const TempFolder elsewhere;
  const std::string outer = elsewhere.write(
      "all.json",
      cat(R"({"wids_version": 1, "datasets": [{"source_url": ")", folder / "s.index.json", R"("}]})"));
  for (const Shards& shards :
       {Shards(folder.path()), Shards(folder / "s-*.tar"), Shards(folder / "s.index.json"), Shards(outer),
        Shards(folder / "s-0.tar").with_index(folder / "s.index.json")}) {
    CHECK(error_of<DataError>([&] { labels(dataset(shards), {.on_error = OnError::skip}); }) ==
          Mentions("unfinished", "close()"));
    CHECK(error_of<DataError>([&] { IndexedDataset{shards}; }) == Mentions("unfinished"));
    CHECK(labels(dataset(shards.allow_unfinished())) == Keys{"k1"});
  }
  CHECK(error_of<DataError>([&] { write_index(folder.path(), {.output = elsewhere / "i.json"}); }) ==
        Mentions("unfinished"));
  is_series ? write_series(folder / "s-%d.tar", {2}, {.write = overwrite})
            : write_shard(folder / "s-0.tar", word_sample(2), overwrite);
  CHECK(labels(dataset(folder.path())) == Keys{"k2"});
}

TEST_CASE("overwriting leaves the files that a first writer would") {
  const std::string pattern = GENERATE("s-%d.tar", "%d/s.tar");
  const bool has_index = GENERATE(true, false);
  const TempFolder folder;
  write_series(folder / ("again/" + pattern), {1, 2, 3, 4});
  if (pattern == "s-%d.tar") {
    std::filesystem::remove(folder / "again/s-2.tar");
    for (const char* sidecar : {"again/s-0.idx", "again/s-3_stats.json"}) folder.write(sidecar, "old");
  }
  for (const char* name : {"again/", "first/"})
    write_series(folder / (name + pattern), {7}, {.write = {.overwrite = true, .index = has_index}});
  const std::string files = " && find . -type f -exec cksum {} + | sort";
  CHECK(shell(folder, "cd again" + files) == shell(folder, "cd first" + files));
}

TEST_CASE("overwriting removes nothing but the writer's own old shards, and only at the end") {
  const TempFolder folder;
  const std::string pattern = folder / "s-%d.tar";
  write_series(pattern, {0, 1, 2}, {.first_shard = 0});
  write_series(pattern, {3, 4}, {.first_shard = 3});
  CHECK(error_of<UsageError>([&] { write_series(pattern, {9}, {.write = overwrite}); }) ==
        Mentions("s-3.tar", "first_shard=0"));
  ShardWriter writer(pattern, {.max_samples = 1, .first_shard = 0, .write = overwrite});
  writer.write(word_sample(8));
  CHECK(std::filesystem::exists(folder / "s-2.tar"));
  writer.close();
  CHECK(labels(dataset(folder.path())) == Keys{"k8", "k3", "k4"});
  CHECK(labels(dataset(folder / "s.index.json")) == Keys{"k8", "k3", "k4"});

  write_series(folder / "t-%d.tar", {5, 6});
  CHECK(error_of<UsageError>([&] { write_series(folder / "t-%d.tar", {}, {.write = overwrite}); }) ==
        Mentions("no sample"));
  for (const char* lookalike : {"t-%02d.tar", "t-%d.tar.gz", "t-%d-of-1.tar"})
    CHECK(error_of<IoError>([&] { write_series(folder / lookalike, {7}, {.write = overwrite}); }) ==
          Mentions("another series"));
  CHECK(labels(dataset(folder / "t.index.json")) == Keys{"k5", "k6"});
}

TEST_CASE("a writer that finishes leaves the temporary file of a running one alone") {
  const TempFolder folder;
  TarWriter slow(folder / "x.tar", overwrite);
  slow.write(word_sample(1));
  write_shard(folder / "x.tar", word_sample(2));
  CHECK(labels(dataset(slow.close().url)) == Keys{"k1"});
}
