#include <csignal>
#include <fstream>

#include "support/testing.hpp"

namespace {

using namespace std::chrono_literals;

/// Whether the process whose number is in a file has ended. One that nobody has reaped yet has.
bool has_ended(const std::string& file) {
  std::string status;
  std::getline(std::ifstream(cat("/proc/", trim(read_file(file)), "/stat")), status);
  return status.empty() || status.find(") Z") != std::string::npos;
}

class TextSource final : public SequentialSource {
 public:
  explicit TextSource(std::string text) : text_(std::move(text)) {}

 private:
  std::size_t produce(std::span<std::byte> out) override {
    return text_.copy(reinterpret_cast<char*>(out.data()), out.size(), offset());
  }
  std::string text_;
};

}  // namespace

TEST_CASE("a command's output is a shard, plain or compressed, and resumes") {
  const Dataset data({200, 3});
  const auto pipeline =
      dataset(cat("pipe:", GENERATE("cat ", "gzip -c ", "xz -c "), data.folder / "s{0,1}.tar"),
              {.shuffle = 5, .workers = 1});
  const Keys whole = labels(pipeline);
  CHECK(sorted(whole) == sorted(data.keys));
  Loader first(pipeline);
  Epoch<Sample> epoch = first.epoch(0);
  for (int i = 0; i < 150; ++i) epoch.next();
  Loader second(pipeline);
  second.resume(first.state());
  CHECK(labels(second.epoch(0)) == Keys(whole.begin() + 150, whole.end()));
}

TEST_CASE("a command that fails is an error with its status, however whole its output") {
  const Dataset data({3});
  for (const char* program :
       {"cat ", "gzip -c ", "xz -c ", "zstd -qc ", "bzip2 -c ", "head -c 3072 ", "true "}) {
    CAPTURE(program);
    CHECK(read_until_error(dataset(cat("pipe:", program, data.paths[0], "; exit 7"))).error ==
          Mentions("s0.tar", "exit status 7"));
  }
  CHECK(read_until_error(dataset("pipe:kill -KILL $$")).error == Mentions("signal 9"));
  CHECK(read_until_error(dataset("pipe:sleep 600"), {.io = {.timeout = 20ms, .retries = 1}}).error ==
        Mentions("pipe:sleep", "silent"));
}

TEST_CASE("a stream with hard links or without an end marker is read whole") {
  const TempFolder folder;
  folder.write(
      "x.tar",
      tar_of({{"a.txt", "1"}, {"b.txt", "2"}, {"c.txt", "", '1', "b.txt"}, {"d.txt", "", '1', "a.txt"}},
             false));
  const auto samples = samples_of("pipe:cat " + folder / "x.tar", {.allow_missing_end_marker = true});
  REQUIRE(samples.size() == 4);
  CHECK(samples[3]["txt"].bytes().view() == "1");
}

TEST_CASE(
    "stopping early is no error, and nothing that a command started outlives the loader or its process") {
  const Dataset data({3});
  const std::string spec = cat("pipe:sleep 600 & echo $! > ", data.folder / "new", "; mv ",
                               data.folder / "new ", data.folder / "pid", "; cat ", data.paths[0], "; wait");
  if (GENERATE(false, true)) {
    Loader loader(dataset(spec));
    CHECK(loader.epoch(0).next());
  } else {
    const Process killed({program("wds"), "ls", spec});
    REQUIRE(eventually([&] { return std::filesystem::exists(data.folder / "pid"); }));
  }
  CHECK(eventually([&] { return has_ended(data.folder / "pid"); }));
}

TEST_CASE("standard input is a shard, once") {
  const Dataset data({2});
  CHECK(shell(data.folder, cat("gzip -c s0.tar | ", program("wds"), " ls - --json")) ==
        Mentions("0-0", "0-1"));
  CHECK(shell(data.folder, cat("! ", program("wds"), " ls - - < s0.tar 2>&1")) ==
        Mentions("0-1", "only once"));
}

TEST_CASE("a command is run only if the caller wrote it, and never under WDS_SECURE") {
  const TempFolder folder;
  const std::string spec = "pipe:touch " + folder / "ran";
  const auto index = [&](const std::string& url) {
    return folder.write(
        "index.json",
        nlohmann::json{{"wids_version", 1}, {"shardlist", {{{"url", url}, {"nsamples", 1}}}}}.dump());
  };
  CHECK(read_until_error(dataset(index(spec))).error == Mentions("only when the caller writes it"));
  {
    const Environment rule(Variables{{"GOPEN_REWRITE", "mine://=pipe:cat "}});
    CHECK(read_until_error(dataset(index("mine://a; touch " + folder / "ran"))).error == Mentions("shell"));
  }
  const Environment secure(Variables{{"WDS_SECURE", "1"}});
  CHECK(read_until_error(dataset(spec)).error == Mentions("WDS_SECURE"));
  CHECK(error_of([&] { TarWriter(spec).close(); }) == Mentions("WDS_SECURE"));
  CHECK_FALSE(std::filesystem::exists(folder / "ran"));
}

TEST_CASE("shards are written to commands, whose failures are reported") {
  const TempFolder folder;
  const Sample large{.key = "k", .fields = {{"bin", std::string(std::size_t{3} << 20U, 'x')}}};
  ShardWriter(cat("pipe:cat > ", folder / "%d.tar")).write(large);
  CHECK(labels(dataset(folder / "0.tar")) == Keys{"k"});
  for (const char* command : {"pipe:exit 3", "pipe:cat > /dev/null; exit 3"}) {
    CHECK(error_of<IoError>([&] {
            TarWriter writer(command);
            writer.write(large);
            writer.close();
          }) == Mentions("not written", "exit status 3"));
  }
  error_of([&] {
    const TarWriter discarded("pipe:cat > /dev/null && touch " + folder / "finished");
    throw DataError("the source broke");
  });
  CHECK_FALSE(std::filesystem::exists(folder / "finished"));
}

TEST_CASE("variables and rewriting rules lead to the shards") {
  const Dataset data({1, 1});
  const Environment variables(
      {{"WDS_ROOT", data.folder.path()}, {"WDS_ALL", "${ROOT}/s{0..1}.tar"}, {"WDS_LOOP", "${LOOP}"}});
  CHECK(labels(dataset("${ALL}")) == data.keys);
  CHECK(read_until_error(dataset("${NONE}/a.tar")).error == Mentions("WDS_NONE", "not set"));
  CHECK(read_until_error(dataset("${LOOP}")).error == Mentions("without end"));
  const Environment rules({{"GOPEN_REWRITE", cat("s0=wrong;a://(s.)-old=", data.folder / "\\1",
                                                 ";b://=pipe:cat ", data.folder / "")}});
  CHECK(labels(dataset("a://s0-old.tar::b://s1.tar")) == data.keys);
}

TEST_CASE("a scheme of the user's serves shards and their sidecars") {
  IoOptions io;
  io.schemes["mine"] = [](const std::string& url, const std::stop_token&) -> std::unique_ptr<ByteSource> {
    if (url == "mine://d/sizes.json") return std::make_unique<TextSource>(R"({"a.tar": 4})");
    return url == "mine://d/a.tar" ? std::make_unique<TextSource>(numbered_tar("a", 4)) : nullptr;
  };
  CHECK(labels(dataset("mine://d/a.tar"), {.rank = 1, .world_size = 2, .io = io}) == Keys{"a-2", "a-3"});
  CHECK(read_until_error(dataset("mine://d/b.tar"), {.io = io}).error ==
        Mentions("mine://d/b.tar", "no such object"));
  CHECK(read_until_error(dataset("mine://d/a.tar")).error == Mentions("'mine:'", "'schemes' of IoOptions"));
}
