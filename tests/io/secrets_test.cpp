#include "io/url.hpp"
#include "support/testing.hpp"

namespace {

std::string with_token(std::string pattern, const std::string& token) {
  for (std::size_t at = 0; (at = pattern.find("<T>", at)) != std::string::npos; at += token.size())
    pattern.replace(at, 3, token);
  return pattern;
}

/// Two words that must never show, with punctuation of a real token's between them.
std::string random_token(Random& random, std::string_view punctuation) {
  std::string token = "SECRET";
  for (std::uint64_t left = random.below(3); left > 0; --left)
    token += punctuation[random.below(punctuation.size())];
  return token + (random.below(4) == 0 ? "SECRET.tar" : "SECRET");
}

/// Every message, sample, state, index and cache name that comes of a spec.
std::string all_that_shows(const std::string& spec) {
  const TempFolder cache;
  const TempFolder out;
  Warnings warnings;
  const IoOptions io{.retries = 0, .cache = {.folder = cache.path(), .commands = true}};
  Loader loader(dataset(spec), {.threads = 1, .io = io});
  std::string seen;
  seen += error_of([&] {
    for (const Sample& sample : loader) seen += sample.url;
  });
  seen += error_of([&] { seen += loader.state().dump(); });
  seen += read_until_error(dataset(spec), {.rank = 0, .world_size = 2, .threads = 1, .io = io}).error;
  seen += error_of([&] {
    write_index(spec, {.output = out / "index.json", .threads = 1, .io = io});
    seen += read_file(out / "index.json");
  });
  return lower_case(seen + join(cache.names()) + warnings.text());
}

}  // namespace

TEST_CASE(
    "a token anywhere but in the shard's name shows in no message, sample, state, index or cache name") {
  const Dataset data({2});
  const Server server(data.folder);
  const std::string host = server.url().substr(7);
  const std::string read = "cat " + data.paths[0];
  // Whatever a token holds, these lead to our server or nowhere.
  const Keys in_urls{cat("http://", host, "/s0.tar?sig=<T>"),
                     cat("http://", host, "/s0.tar?<T>"),
                     cat("http://", host, "/s0.tar#<T>"),
                     cat("http://", host, "/none.tar?a=1#<T>"),
                     cat("http://", host, "?key=<T>"),
                     cat("http://", host, "/s{0.tar?sig=<T>"),
                     cat(" http://", host, "/s0.tar?sig=<T>"),
                     cat("http:/", host, "/s0.tar?sig=<T>"),
                     cat(host, "/s0.tar?sig=<T>"),
                     cat("file://", data.paths[0], "?<T>"),
                     "s3://bucket/s0.tar?X-Amz-Signature=<T>",
                     "gs://bucket/s0.tar#<T>",
                     "hf://datasets/o/r/s0.tar?token=<T>"};
  const Keys in_logins{cat("http://me:<T>@", host, "/s0.tar"), cat("http://me:<T>?x@127.0.0.1:bad/"),
                       cat("http://me:<T>@", host), "s3://id:<T>@bucket/s0.tar",
                       "unknown://id:<T>@bucket/s0.tar"};
  const Keys in_commands{"pipe:AUTH=\"Bearer <T>\" " + read,
                         cat("pipe:", read, ";T='<T>'"),
                         "pipe:T='<T>'\t" + read,
                         "pipe:true\n: '<T>'\n" + read,
                         cat("pipe:", read, " # <T>"),
                         "pipe:: '<T>'; exit 3",
                         "pipe:true\t'<T>';" + read,
                         cat("pipe:", read, "; : 'http://h/s0.tar?sig=<T>'")};
  Random random(1);
  for (int round = 0; round < 3; ++round) {
    for (const Keys* patterns : {&in_urls, &in_logins, &in_commands}) {
      for (const std::string& pattern : *patterns) {
        std::string token = random_token(random, patterns == &in_logins ? "/?#=+-_.%" : "/?#=+-_.%@:&");
        if (round == 2 && patterns != &in_logins) token = "SECRET::SECRET";
        // Where a command names no other shard, such a word is the shard's name.
        if (pattern.ends_with("exit 3") || pattern.find("s0.tar") == std::string::npos) token += "x";
        const std::string spec = with_token(pattern, token);
        CAPTURE(spec);
        const std::string seen = all_that_shows(spec);
        CAPTURE(seen);
        CHECK(seen.find("secret") == std::string::npos);
      }
    }
  }
}

TEST_CASE("what is known to be safe is still shown") {
  CHECK(redacted("https://me:pw@example.org:8443/a@v1/b.tar?sig=x@y#z") ==
        "https://example.org:8443/a@v1/b.tar");
  CHECK(redacted("http://[::1]:80/b.tar?x") == "http://[::1]:80/b.tar");
  CHECK(redacted("s3://bucket/date=1/part-00?.tar") == "s3://bucket/date=1/part-00?.tar");
  CHECK(redacted("data/what?#@:.tar") == "data/what?#@:.tar");
  CHECK(redacted("pipe:curl -H 'Key: k' 'https://h/d/a-01.tar.gz?sig=s' || true") ==
        "pipe:curl ... a-01.tar.gz");
  CHECK(redacted("pipe:aws s3 cp s3://b/date=1/a.tar -") == "pipe:aws ... a.tar");
  CHECK(redacted("pipe:unknown a.tar") == "pipe:... a.tar");
  CHECK(redacted("http://to/ken@example.org/a.tar") == "http://.../a.tar");
}

TEST_CASE("a URL that lacks its scheme hides its secrets, and a real file of such a name is shown") {
  CHECK(all_that_shows("me:SECRET@127.0.0.1:1/s0.tar").find("secret") == std::string::npos);
  const TempFolder folder;
  const std::string downloaded = folder.write("a.tar?download=1", "");
  CHECK(redacted(downloaded) == downloaded);
}

TEST_CASE("shards that differ only in their query stay distinct") {
  const TempFolder folder;
  const Server server([](const Request& request) {
    const std::size_t id = request.target.find("id=");
    if (!request.target.starts_with("/get?") || id == std::string::npos) return reply(404);
    const char name = request.target[id + 3];
    return file_reply(request, numbered_tar({name}, name == '1' || name == 'a' ? 1 : 3));
  });
  const std::string spec = server.url("get?pin=987654321&id={1,2}");
  const LoaderOptions cached{.io = {.cache = {folder / "cache"}}};
  for (int pass = 0; pass < 2; ++pass)
    CHECK(labels(dataset(spec), cached) == Keys{"1-0", "2-0", "2-1", "2-2"});
  CHECK(samples_of(spec).front().url == server.url("get#1"));
  CHECK(samples_of(spec).back().url == server.url("get#2"));

  write_index(spec, {.output = folder / "index.json"});
  CHECK(read_file(folder / "index.json").find("987654321") == std::string::npos);
  CHECK(labels(dataset(Shards(spec).with_index(folder / "index.json")), as_rank(1, 2)) == Keys{"2-1", "2-2"});

  const std::string by_hand =
      folder.write("named.json", cat(R"({"wids_version": 1, "shardlist": [{"nsamples": 1, "url": ")",
                                     server.url("get?id=a"), R"("}, {"nsamples": 3, "url": ")",
                                     server.url("get?id=b"), R"("}]})"));
  CHECK(labels(dataset(Shards(server.url("get?id={a,b}&sig=s")).with_index(by_hand)), as_rank(1, 2)) ==
        Keys{"b-1", "b-2"});

  Loader first(dataset(spec));
  first.epoch(0).next();
  Loader swapped(dataset(server.url("get?pin=987654321&id={2,1}")));
  CHECK(error_of([&] { swapped.resume(first.state()); }) == Mentions("shards"));
}
