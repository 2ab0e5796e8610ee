// How many requests and bytes a server is asked for, and when.

#include "io/http/range_planner.hpp"
#include "support/testing.hpp"

namespace {

using namespace std::chrono_literals;

/// The sum of the last column of nginx's log.
std::uint64_t bytes_sent_by(const Nginx& nginx) {
  std::uint64_t total = 0;
  const std::string log = nginx.log();
  for (const std::string_view line : split(trim(log), '\n'))
    total += parse_number<std::uint64_t>(line.substr(line.rfind(' ') + 1)).value_or(0);
  return total;
}

}  // namespace

TEST_CASE("ranks that start together fetch each shard's sidecar once") {
  constexpr std::size_t shards = 40;
  constexpr std::size_t ranks = 4;
  std::atomic<std::size_t> started = 0;
  const TempFolder cache;
  Server server([&](const Request& request) {
    if (request.target == "/sizes.json") ++started;
    if (request.target.ends_with("_stats.json")) return reply(200, R"({"successes": 2})");
    // The search takes until all ranks are there.
    return request.target.ends_with(".idx") && started < ranks ? reply(503) : reply(404);
  });
  std::list<Process> processes;
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    processes.emplace_back(Keys{program("wds"), "plan", server.url("{0..39}.tar"), "--world-size=4",
                                "--batch=1", "--retries=20", "--json"},
                           Variables{{"XDG_CACHE_HOME", cache.path()}});
  }
  std::set<std::string> plans;
  for (Process& process : processes) {
    const Outcome outcome = process.wait();
    CAPTURE(outcome.err);
    CHECK(outcome.status == 0);
    plans.insert(nlohmann::json::parse(outcome.out).at("ranks").dump());
  }
  CHECK(plans.size() == 1);
  const auto is_stats = [](const Request& request) { return request.target.ends_with("_stats.json"); };
  CHECK(std::ranges::count_if(server.requests(), is_stats) == shards);
}

TEST_CASE("a sidecar that has been corrected is read anew") {
  std::atomic<int> count = 2;
  const Server server([&](const Request& request) {
    return request.target.ends_with("_stats.json") ? reply(200, cat(R"({"successes": )", count.load(), "}"))
                                                   : reply(404);
  });
  const std::string spec = server.url("{0..19}.tar");
  const auto planned = [&] {
    return nlohmann::json::parse(
               run({program("wds"), "plan", spec, "--world-size=2", "--batch=1", "--json"}).out)
        .at("ranks")
        .at(0)
        .at("samples");
  };
  CHECK(Loader(dataset(spec), as_rank(0, 2)).length() == 20U);
  count = 3;
  CHECK(Loader(dataset(spec), as_rank(0, 2)).length() == 30U);
  count = 4;
  CHECK(planned() == 40);
}

TEST_CASE("a refused sidecar is reported as refused, and does not hide one that is served") {
  std::atomic<bool> has_stats = false;
  const Server server([&](const Request& request) {
    if (has_stats && request.target.ends_with("_stats.json")) return reply(200, R"({"successes": 4})");
    return reply(403, "<Error><Code>AccessDenied</Code></Error>");
  });
  LoaderOptions options = as_rank(0, 2);
  options.io.s3.endpoint = server.url();
  const std::string error = error_of<IoError>([&] { Loader(dataset("s3://b/t-0.tar"), options).length(); });
  CHECK(error == Mentions("s3://b/t.index.json", "403", "AccessDenied", "wds index"));
  CHECK(error.find("no sample count") == std::string::npos);
  has_stats = true;
  CHECK(Loader(dataset("s3://b/t-0.tar"), options).length() == 2U);
}

TEST_CASE("an included index's base says where its shards are") {
  const Dataset data({2});
  const TempFolder folder;
  folder.write("parts/a.json",
               cat(R"({"wids_version": 1, "shardlist": [{"url": "s0.tar", "nsamples": 2}], "base": ")",
                   data.folder.path(), "\"}"));
  CHECK(labels(dataset(folder.write(
            "all.json", R"({"wids_version": 1, "datasets": [{"source_url": "parts/a.json"}]})"))) ==
        data.keys);
}

TEST_CASE("a rate limit is waited out as the server says, and uses up no attempts") {
  std::atomic<int> refused = 0;
  std::chrono::steady_clock::time_point reset;
  const Server hub([&](const Request& request) {
    if (request.header("authorization") != "Bearer older") return reply(401);
    if (request.target.ends_with("long.tar"))
      return reply(429, "", "RateLimit: \"resolvers\";r=0;t=4000\r\n");
    const auto now = std::chrono::steady_clock::now();
    if (now >= reset && refused >= 2) return file_reply(request, numbered_tar("a", 1));
    reset = now + 1s;
    return reply(
        429, "",
        ++refused == 1 ? "RateLimit: \"day\";r=9;t=4000, \"resolvers\";r=0;t=0\r\n" : "Retry-After: 1\r\n");
  });
  const Environment variables({{"HF_ENDPOINT", hub.url()}, {"HUGGING_FACE_HUB_TOKEN", "older"}});
  const LoaderOptions options{.io = {.retries = 1, .backoff = 1ms}};
  CHECK(labels(dataset("hf://datasets/o/r/a.tar"), options) == Keys{"a-0"});
  CHECK(refused == 2);
  CHECK(read_until_error(dataset("hf://datasets/o/r/long.tar"), options).error == Mentions("429", "4001 s"));
}

TEST_CASE("a server that was slow to begin is asked for the next shard long before this one ends") {
  const std::string tar = numbered_tar("a", 22, 500'000);
  Server server([&](const Request& request) {
    if (request.target == "/a.tar") std::this_thread::sleep_for(500ms);
    return reply(200, tar).cut(2'100'000, Reply::Then::stall);  // More than 8 MB never come.
  });
  Loader loader(dataset(server.url("{a,b}.tar")));
  Epoch<Sample> epoch = loader.epoch(0);
  for (int i = 0; i < 4; ++i) CHECK(epoch.next());
  CHECK(eventually([&] { return server.requests().size() == 2; }));
}

TEST_CASE("large members that are left out are not downloaded") {
  const TempFolder folder;
  std::vector<Member> members;
  for (int sample = 0; sample < 4; ++sample) {
    for (int field = 0; field < 20; ++field)
      members.push_back(
          {cat(sample, ".f", field), cat(sample, "-", field, std::string(200'000, 'x'), "end")});
  }
  const std::string tar = tar_of(members);
  folder.write("a.tar", tar);
  const Nginx nginx(
      folder, "limit_rate_after 1m; limit_rate 1m; location /whole/ { max_ranges 0; limit_rate 0; alias " +
                  folder.path() + "/; }");
  const auto contents = [](const Shards& shards) {
    std::string all;
    for (const Sample& sample : samples_of(shards, {.fields = {"f7"}})) all += sample["f7"].bytes().view();
    return all;
  };
  const std::uint64_t before = bytes_read();
  const std::string expected = contents(Keys(4, folder / "a.tar"));
  const std::uint64_t local = bytes_read() - before;
  CHECK((contents(Keys(4, nginx.url("a.tar"))) == expected));
  CHECK(bytes_sent_by(nginx) <= 2 * local);
  CHECK((contents(Keys(4, nginx.url("whole/a.tar"))) == expected));
}

TEST_CASE("a gap is read through where a new request would take longer") {
  RangePlanner far;
  for (int i = 0; i < 16; ++i) far.note_latency(30ms);
  far.note_gap(200'000);
  CHECK(!far.uses_ranges());
  far.note_gap(2'000'000);
  CHECK(far.uses_ranges());
  far.note_read(3'000'000);
  CHECK(!far.uses_ranges());
}

TEST_CASE("a command's shard is cached by choice, once it is known to be whole") {
  const Dataset data({3, 3});
  const TempFolder cache;
  const auto counted = [&](const std::string& command) {
    return cat("pipe:printf x >> ", data.folder / "runs", "; ", command);
  };
  const auto runs_for_two_passes = [&](const std::string& command, CacheOptions options) {
    data.folder.write("runs", "");
    options.folder = cache.path();
    const Reading first = read_until_error(dataset(counted(command)), {.io = {.cache = options}});
    const Reading second = read_until_error(dataset(counted(command)), {.io = {.cache = options}});
    CHECK(first.keys == second.keys);
    CHECK(first.error == second.error);
    return read_file(data.folder / "runs").size();
  };
  const Warnings quiet;
  const std::string whole = "cat " + data.paths[0];
  CHECK(runs_for_two_passes(whole, {}) == 2);
  CHECK(runs_for_two_passes(whole, {.max_bytes = 5000, .commands = true}) == 2);
  CHECK(runs_for_two_passes(whole, {.commands = true}) == 1);
  CHECK(runs_for_two_passes("gzip -c " + data.paths[1], {.commands = true}) == 1);
  CHECK(runs_for_two_passes(whole + "; exit 1", {.commands = true}) == 2);
  CHECK(runs_for_two_passes("head -c 4096 " + data.paths[0], {.commands = true}) == 2);
  CHECK(runs_for_two_passes("echo '<html>'", {.commands = true}) == 2);
  CHECK(cache.names("arriving.wds-cache-1").empty());
  const Environment chosen(Variables{{"WDS_CACHE_COMMANDS", "1"}});
  CHECK(runs_for_two_passes(whole, {}) == 0);
}
