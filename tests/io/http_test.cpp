#include "io/http/response_headers.hpp"
#include "support/testing.hpp"

namespace {

using namespace std::chrono_literals;
using Then = Reply::Then;

const LoaderOptions impatient{.io = {.timeout = 300ms, .retries = 3, .backoff = 1ms}};

std::string contents_of(const Shards& shards, const LoaderOptions& options = {}) {
  std::string all;
  for (const Sample& sample : samples_of(shards, {}, options)) {
    for (const Field& field : sample.fields)
      all += cat(sample.key, ".", field.name, "=", field.value.bytes().view(), "\n");
  }
  return all;
}

}  // namespace

TEST_CASE("nginx serves shards over HTTP and verified HTTPS, on reused connections") {
  const Dataset data({40, 0, 25, 30, 10, 10}, 3000);
  const Nginx nginx(data.folder);
  CHECK(contents_of(nginx.url("s{0..5}.tar")) == contents_of(data.paths));
  std::set<std::string> connections;
  const std::string log = nginx.log();
  for (const std::string_view line : split(trim(log), '\n')) connections.emplace(split(line, ' ')[0]);
  CHECK(connections.size() <= 2);

  CHECK(read_until_error(dataset(nginx.tls_url("s0.tar"))).error ==
        Mentions("s0.tar", "certificate", "SSL_CERT_FILE"));
  const Environment trusted({{GENERATE("SSL_CERT_FILE", "CURL_CA_BUNDLE"), nginx.certificate()}});
  CHECK(contents_of(nginx.tls_url("s{0..5}.tar")) == contents_of(data.paths));
}

TEST_CASE("a refusal is not retried, and comes after the samples before it") {
  const int status = GENERATE(401, 403, 404);
  Server server([&](const Request& request) {
    return request.target == "/a.tar" ? file_reply(request, numbered_tar("a", 2)) : reply(status);
  });
  const Reading reading = read_until_error(dataset(server.url("{a,b}.tar")));
  CHECK(reading.keys == Keys{"a-0", "a-1"});
  CHECK(reading.error == Mentions("/b.tar", cat(status)));
  CHECK(server.requests().size() == 2);
}

TEST_CASE("a body that always ends early gives the whole samples, and then an error") {
  const Warnings quiet;
  const Server server([](const Request&) { return reply(200, numbered_tar("a", 5)).cut(2 * 2048 + 1024); });
  const Reading reading = read_until_error(dataset(server.url("a.tar")), impatient);
  CHECK(reading.keys == Keys{"a-0", "a-1"});
  CHECK(reading.error == Mentions("a.tar", "ended early", "byte 5120"));
}

TEST_CASE("a broken transfer goes on from its last byte, however often, as long as it makes progress") {
  const std::string tar = numbered_tar("a", 10);
  const Then how = GENERATE(Then::close, Then::stall);
  Server server([&](const Request& request) {
    return file_reply(request, tar).cut(how == Then::stall ? 9216 : 1024, how);
  });
  CHECK(labels(dataset(server.url("a.tar")), impatient).size() == 10);
  CHECK(server.requests()[1].header("range") == (how == Then::stall ? "bytes=9216-" : "bytes=1024-"));
  CHECK(server.requests()[1].header("if-range").starts_with('"'));
}

TEST_CASE("an object that changes during a transfer is an error") {
  int served = 0;
  const Server server([&](const Request& request) {
    return file_reply(request, numbered_tar(++served == 1 ? "a" : "b", 10)).cut(5000);
  });
  const Reading reading = read_until_error(dataset(server.url("a.tar")), impatient);
  CHECK(reading.keys == Keys{"a-0", "a-1"});
  CHECK(reading.error == Mentions("a.tar", "changed"));
}

TEST_CASE("two versions are not spliced where a reply has no validator") {
  const std::string tag = "ETag: \"1\"\r\n";
  const std::string date = "Last-Modified: Mon, 01 Jan 2024 00:00:00 GMT\r\n";
  const bool takes_ranges = GENERATE(true, false);
  const auto read = [&](const std::string& first, const std::string& second, const char* prefix) {
    int served = 0;
    const Server server([&](const Request& request) {
      if (++served == 1) return reply(200, numbered_tar("a", 10), first).cut(9000);
      const std::string tar = numbered_tar(prefix, 10);
      if (!takes_ranges) return reply(200, tar, second);
      const std::size_t start = std::stoul(request.header("range").substr(6));
      return reply(206, tar.substr(start),
                   cat(second, "Content-Range: bytes ", start, "-", tar.size() - 1, "/", tar.size(), "\r\n"));
    });
    Reading reading = read_until_error(dataset(server.url("a.tar")), impatient);
    for (const std::string& key : reading.keys) CHECK(key.starts_with('a'));
    return reading;
  };
  for (const auto& [first, second] :
       {std::pair(tag, std::string()), {date, ""}, {date, tag}, {"", ""}, {"", tag}})
    CHECK(read(first, second, "b").error == Mentions("a.tar", "changed"));
  CHECK(read("", "", "a").keys.size() == 10);
  CHECK(read(tag + date, date, "a").keys.size() == 10);
}

TEST_CASE("servers that ignore ranges, send chunks or encode the content all survive a break") {
  const Dataset data({30}, 100);
  const std::string tar = read_file(data.paths[0]);
  const std::string packed = shell(data.folder, "gzip -c s0.tar");
  std::string chunks = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
  for (std::size_t at = 0; at < tar.size(); at += 256) chunks += "100\r\n" + tar.substr(at, 256) + "\r\n";
  const std::vector<Reply> replies{
      reply(200, tar), {chunks + "0\r\n\r\n"}, reply(200, packed, "Content-Encoding: gzip\r\n")};
  for (const Reply& whole : replies) {
    int served = 0;
    const Server server(
        [&](const Request&) { return ++served == 1 ? whole.cut(whole.bytes.size() / 2) : whole; });
    CHECK(contents_of(server.url("a.tar"), impatient) == contents_of(data.paths));
  }
}

TEST_CASE("passing statuses are retried, and lasting ones end in an error") {
  const Warnings quiet;
  const int status = GENERATE(408, 429, 500, 503);
  int served = 0;
  const Server recovers([&](const Request& request) {
    return ++served <= 3 ? reply(status, "busy") : file_reply(request, numbered_tar("a", 2));
  });
  CHECK(labels(dataset(recovers.url("a.tar")), impatient) == Keys{"a-0", "a-1"});
  Server stays_down([&](const Request&) { return reply(status); });
  CHECK(read_until_error(dataset(stays_down.url("a.tar")), impatient).error ==
        Mentions("a.tar", cat(status), "attempts: 4"));
  CHECK(stays_down.requests().size() == 4);
}

TEST_CASE("Retry-After is waited for") {
  std::vector<std::chrono::steady_clock::time_point> times;
  {
    const Server server([&](const Request& request) {
      times.push_back(std::chrono::steady_clock::now());
      return times.size() == 1 ? reply(429, "", "Retry-After: 1\r\n")
                               : file_reply(request, numbered_tar("a", 1));
    });
    CHECK(labels(dataset(server.url("a.tar")), impatient).size() == 1);
  }
  CHECK(times.at(1) - times.at(0) >= 1s);
}

TEST_CASE("a pause of more than an hour is an error at once, whatever the status") {
  const int status = GENERATE(408, 429, 503);
  const auto [headers, seconds] = GENERATE(table<std::string, std::string>(
      {{"Retry-After: 86400", "(86400 s"},
       {"retry-after: 3601.5", "(3601 s"},
       {"Retry-After: 99999999999999999999999", "(4294967295 s"},
       {"Retry-After: Fri, 01 Jan 2100 00:00:00 GMT", " s from now"},
       {"Date: Sun, 06 Nov 1994 08:49:37 GMT\r\nRetry-After: Monday, 07-Nov-94 08:49:37 GMT", "(86400 s"}}));
  Server server([answer = reply(status, "", headers + "\r\n")](const Request&) { return answer; });
  CHECK(read_until_error(dataset(server.url("a.tar")), impatient).error ==
        Mentions("a.tar", cat(status), "more than an hour", seconds));
  CHECK(server.requests().size() == 1);
}

TEST_CASE("a Retry-After that has passed or makes no sense asks for no pause") {
  const std::string value = GENERATE("Sun, 06 Nov 1994 08:49:37 GMT", "-86400", "soon", "");
  const Server server([&](const Request&) { return reply(429, "", cat("Retry-After: ", value, "\r\n")); });
  CHECK(read_until_error(dataset(server.url("a.tar")), impatient).error == Mentions("attempts: 4"));
}

TEST_CASE("headers are those of the last response, unfolded and without its trailers") {
  ResponseHeaders headers;
  for (const char* line : {"HTTP/1.1 103 Early Hints\r\n", "Link: <early>\r\n", "\r\n", "HTTP/2 200\r\n",
                           "etag:  \"first\" \r\n", "ETag: \"second\"\r\n", " and more\r\n", "Folded: a\n",
                           "\tb: c\n", "Empty:\r\n", "\r\n", "Trailer: late\r\n"})
    CHECK(headers.add_line(line));
  CHECK(headers.find("ETag") == "\"first\"");
  CHECK(headers.find("folded") == "a b: c");
  CHECK(headers.find("empty").value().empty());
  CHECK(!headers.find("link"));
  CHECK(!headers.find("trailer"));
  CHECK(!headers.add_line("Endless: " + std::string(std::size_t{1} << 20U, 'x')));
}

TEST_CASE("a silent server and a closed port end in errors") {
  const Warnings quiet;
  const Server silent([](const Request&) { return Reply{"", Then::stall}; });
  CHECK(read_until_error(dataset(silent.url("a.tar")), {.io = {.timeout = 50ms, .retries = 1}}).error ==
        Mentions("a.tar", "silent for 0.05 s"));
  CHECK(read_until_error(dataset(cat("http://127.0.0.1:", free_port(), "/a.tar")), impatient).error ==
        Mentions("a.tar", "onnect"));
}

TEST_CASE("a consumer that pauses past every timeout loses nothing") {
  const Dataset data({300}, 100'000);
  const Nginx nginx(data.folder, "send_timeout 1s;");
  Loader loader(dataset(nginx.url("s0.tar")), {.queue_bytes = 1, .io = {.timeout = 1s, .retries = 0}});
  Keys keys;
  for (const Sample& sample : loader.epoch(0)) {
    if (keys.empty()) REQUIRE(eventually([&] { return !nginx.log().empty(); }));  // nginx has hung up
    keys.push_back(sample.key);
  }
  CHECK(keys == data.keys);
}

TEST_CASE("redirects are followed from the original URL each time, and only to the web") {
  const std::string tar = numbered_tar("a", 5);
  int signature = 0;
  const Server server([&](const Request& request) {
    if (request.target == "/a.tar")
      return reply(302, "moved", cat("Location: /signed?n=", ++signature, "\r\n"));
    if (request.target == "/local.tar") return reply(302, "", "Location: file:///dev/null\r\n");
    if (request.target == "/loop.tar") return reply(302, "", "Location: /loop.tar\r\n");
    return request.target == cat("/signed?n=", signature) ? file_reply(request, tar).cut(3000) : reply(403);
  });
  CHECK(labels(dataset(server.url("a.tar")), impatient).size() == 5);
  CHECK(read_until_error(dataset(server.url("local.tar")), impatient).error ==
        Mentions("local.tar", "not supported"));
  CHECK(read_until_error(dataset(server.url("loop.tar")), impatient).error ==
        Mentions("loop.tar", "redirects"));
}

TEST_CASE("the proxy variables are honoured") {
  Server proxy([](const Request& request) { return file_reply(request, numbered_tar("a", 1)); });
  const Environment variables({{"http_proxy", proxy.url()}});
  CHECK(labels(dataset("http://127.0.0.1:1/a.tar")) == Keys{"a-0"});
  CHECK(proxy.requests()[0].target == "http://127.0.0.1:1/a.tar");
}

TEST_CASE("all workers download at once, however few the threads") {
  Server server([](const Request& request) {
    return file_reply(request, numbered_tar("a", 5)).cut(3000, Then::stall);
  });
  Loader loader(dataset(server.url("{0..7}.tar"), {.workers = 8}), {.threads = 1});
  Epoch<Sample> epoch = loader.epoch(0);
  CHECK(epoch.next());
  CHECK(eventually([&] { return server.requests().size() >= 8; }));
}

TEST_CASE("the next shard is asked for before this one ends") {
  Server server([](const Request& request) {
    return file_reply(request, numbered_tar("a", 5)).cut(3000, Then::stall);
  });
  Loader loader(dataset(server.url("{a,b}.tar")));
  Epoch<Sample> epoch = loader.epoch(0);
  CHECK(epoch.next());
  CHECK(eventually([&] { return server.requests().size() == 2; }));
}

TEST_CASE("a thousand faults leave no trace in the samples") {
  const Warnings quiet;
  const Dataset data(std::vector<std::size_t>(8, 60), 1500);
  std::map<std::string, Random> dice;
  std::atomic<int> faults = 0;
  const Server server([&](const Request& request) {
    Random& random = dice.try_emplace(request.target, hash_of(request.target)).first->second;
    Reply whole = file_reply(request, read_file(data.folder.path() + request.target));
    if (faults >= 1000) return whole;
    ++faults;
    const std::uint64_t kind = random.below(10);
    if (kind < 2) return reply(503);
    return whole.cut(random.below(2500), kind < 3 ? Then::stall : kind < 6 ? Then::reset : Then::close);
  });
  const auto contents = [](const Shards& shards, const LoaderOptions& options) {
    return labels(dataset(shards, {.shuffle = 20}).map([](const Sample& s) {
      return cat(s.key, s["cls"].bytes().view(), s["txt"].bytes().view());
    }),
                  options);
  };
  const bool same =
      contents(server.url("s{0..7}.tar"), {.io = {.timeout = 100ms, .retries = 40, .backoff = 1us}}) ==
      contents(data.paths, {});
  CHECK(same);
  CHECK(faults == 1000);
}
