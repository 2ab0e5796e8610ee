#include <csignal>
#include <list>

#include "support/testing.hpp"

namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

LoaderOptions caching(const TempFolder& cache, std::optional<std::uint64_t> max_bytes = {}) {
  return {.io = {.retries = 1, .backoff = 1ms, .cache = {cache.path(), max_bytes}}};
}

std::uint64_t bytes_in(const TempFolder& folder) {
  std::uint64_t total = 0;
  std::error_code gone;
  for (const auto& entry : fs::directory_iterator(folder.path())) {
    const std::uint64_t size = entry.file_size(gone);
    total += gone ? 0 : size;
  }
  return total;
}

std::size_t downloads(Server& server) {
  const std::vector<Request> requests = server.requests();
  return std::count_if(requests.begin(), requests.end(),
                       [](const Request& request) { return request.method == "GET"; });
}

}  // namespace

TEST_CASE("each shard is downloaded once, however many processes want it") {
  const Dataset data({40, 40, 40}, 20'000);
  const Nginx nginx(data.folder, "limit_rate 4m;");
  const TempFolder cache;
  std::list<Process> readers;
  for (int i = 0; i < 4; ++i)
    readers.emplace_back(Keys{program("wds"), "ls", nginx.url("s{0..2}.tar")},
                         Variables{{"WDS_CACHE", cache / "new"}});
  for (Process& reader : readers) CHECK(split(trim(reader.wait().out), '\n').size() == 120);
  std::uint64_t sent = 0;
  const std::string log = nginx.log();
  for (const std::string_view line : split(trim(log), '\n'))
    sent += parse_number<std::uint64_t>(split(line, ' ')[3]).value();
  CHECK(sent == bytes_in(data.folder));
}

TEST_CASE("the cache is keyed by the whole URL, and serves nothing stale or deleted") {
  const TempFolder root;
  const TempFolder cache;
  root.write("train/0.tar", numbered_tar("t", 1));
  root.write("val/0.tar", numbered_tar("v", 1));
  Server server(root);
  const auto pipeline = dataset(server.url("{train,val}/0.tar"));
  for (int run = 0; run < 2; ++run) CHECK(labels(pipeline, caching(cache)) == Keys{"t-0", "v-0"});
  CHECK(downloads(server) == 2);

  root.write("val/0.tar", numbered_tar("w", 1));
  CHECK(labels(pipeline, caching(cache)) == Keys{"t-0", "w-0"});
  CHECK(cache.names().size() == 2);
  fs::remove(root / "val/0.tar");
  CHECK(read_until_error(pipeline, caching(cache)).error == Mentions("val/0.tar", "404"));
}

TEST_CASE("with a warm cache, a run works while the server is down, listing and sidecars included") {
  const Dataset data({4, 5});
  data.folder.write("sizes.json", R"({"s0.tar": 4, "s1.tar": 5})");
  std::optional<Server> server([&](const Request& request) {
    if (request.target.starts_with("/b/?")) {
      return reply(200,
                   "<ListBucketResult><Contents><Key>s0.tar</Key></Contents><Contents><Key>s1.tar</Key></"
                   "Contents></ListBucketResult>");
    }
    const std::string path = data.folder / request.target.substr(3);
    return fs::exists(path) ? file_reply(request, read_file(path)) : reply(404);
  });
  const TempFolder cache;
  LoaderOptions options = caching(cache);
  options.io.s3.endpoint = server->url();
  const auto pipeline = dataset("s3://b/", {.split = Split::even});
  CHECK(labels(pipeline, options) == data.keys);
  server.reset();
  Warnings warnings;
  CHECK(labels(pipeline, options) == data.keys);
  CHECK(warnings.text() == Mentions("cached copies", "down"));
  CHECK(read_until_error(dataset("s3://b/s2.tar"), options).error == Mentions("s2.tar", "onnect"));
}

TEST_CASE("the cache stays under its limit, evicts the least recently used, and spares other files") {
  const Dataset data({10, 10, 10, 10, 100});
  Server server(data.folder);
  const TempFolder cache;
  cache.write("mine.tar", "");
  cache.write("notes.wds-cache-1", "");
  const std::uint64_t limit = 3 * fs::file_size(data.paths[0]);
  Warnings warnings;
  for (const int shard : {0, 1, 2, 0, 3, 0, 2, 4}) {
    CHECK(labels(dataset(server.url(cat("s", shard, ".tar"))), caching(cache, limit)).size() >= 10);
    CHECK(bytes_in(cache) <= limit);
    std::this_thread::sleep_for(20ms);  // file times are coarse
  }
  CHECK(downloads(server) == 5);
  CHECK(cache.names().size() == 5);
  CHECK(warnings.text() == Mentions("s4.tar", "does not fit"));
}

TEST_CASE("after a kill, the download goes on where it stopped, and its start is never taken for the whole") {
  const std::string tar = numbered_tar("a", 20);
  enum class Mood { stalls, down, well };
  std::atomic<Mood> mood = Mood::stalls;
  Server server([&](const Request& request) {
    if (mood == Mood::down) return reply(503);
    return mood == Mood::stalls && request.method == "GET"
               ? file_reply(request, tar).cut(8192, Reply::Then::stall)
               : file_reply(request, tar);
  });
  const TempFolder cache;
  {
    const Process killed({program("wds"), "ls", server.url("a.tar"), "--cache-dir", cache.path()});
    REQUIRE(eventually([&] { return bytes_in(cache) == 8192; }));
  }
  const Warnings quiet;
  mood = Mood::down;
  const Reading partial = read_until_error(dataset(server.url("a.tar")), caching(cache));
  CHECK(partial.keys.size() == 3);
  CHECK(partial.error == Mentions("a.tar", "503"));
  mood = Mood::well;
  CHECK(labels(dataset(server.url("a.tar")), caching(cache)).size() == 20);
  CHECK(server.requests().back().header("range") == "bytes=8192-");
}

TEST_CASE("a process that is suspended while it downloads holds up no other") {
  const std::string tar = numbered_tar("a", 20);
  int gets = 0;
  const Server server([&](const Request& request) {
    return request.method == "GET" && ++gets == 1 ? file_reply(request, tar).cut(8192, Reply::Then::stall)
                                                  : file_reply(request, tar);
  });
  const TempFolder cache;
  const Process suspended({program("wds"), "ls", server.url("a.tar"), "--cache-dir", cache.path()});
  REQUIRE(eventually([&] { return bytes_in(cache) == 8192; }));
  suspended.signal(SIGSTOP);
  CHECK(labels(dataset(server.url("a.tar")), {.io = {.timeout = 500ms, .cache = {cache.path()}}}).size() ==
        20);
}

TEST_CASE("a cache that cannot be written, from the start or midway, gives a warning and the run goes on") {
  const Dataset data({50});
  const Server server(data.folder);
  const TempFolder cache;
  Warnings warnings;
  CHECK(labels(dataset(server.url("s0.tar")), {.io = {.cache = {cache.write("file", "") + "/below"}}}) ==
        data.keys);
  CHECK(warnings.text() == Mentions("below", "cannot be written"));
  const std::string output = shell(cache, cat("trap '' XFSZ; (ulimit -f 40; ", program("wds"), " ls ",
                                              server.url("s0.tar"), " --cache-dir full 2>&1) | cat"));
  CHECK(output == Mentions("cannot be written", "0-49"));
}

TEST_CASE("an object that cannot be told from a later one is not cached") {
  int version = 0;
  const Server server([&](const Request&) { return reply(200, numbered_tar(cat(version), 1)); });
  const TempFolder cache;
  Warnings warnings;
  CHECK(labels(dataset(server.url("a.tar")), caching(cache)) == Keys{"0-0"});
  CHECK(cache.names().empty());
  CHECK(warnings.text() == Mentions("not cached", "ETag"));
}

TEST_CASE("a cache of version 1 still serves") {
  const TempFolder cache;
  fs::copy(WDS_SOURCE_DIR "/testdata/v1/cache", cache.path());
  const Warnings quiet;
  CHECK(labels(dataset("http://127.0.0.1:1/words-0.tar"), caching(cache)) ==
        labels(dataset(WDS_SOURCE_DIR "/testdata/v1/words-0.tar")));
}

TEST_CASE("what the cache creates is private, and a folder that exists keeps its permissions") {
  namespace fs = std::filesystem;
  const Dataset data({3});
  const Server server(data.folder);
  const TempFolder shared;
  fs::permissions(shared.path(), fs::perms::all);
  const Keys urls{server.url("s0.tar"), "pipe:cat " + data.paths[0]};
  for (const std::string& folder : {shared / "", shared / "new/cache"})
    CHECK(labels(dataset(urls), {.io = {.cache = {.folder = folder, .commands = true}}}).size() == 6);
  int files = 0;
  for (const auto& entry : fs::recursive_directory_iterator(shared.path())) {
    CHECK((entry.status().permissions() & ~fs::perms::owner_all) == fs::perms::none);
    files += entry.is_regular_file() ? 1 : 0;
  }
  CHECK(files >= 4);
  CHECK(fs::status(shared.path()).permissions() == fs::perms::all);
}
