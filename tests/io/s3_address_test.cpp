// Where requests to S3 go: addressing styles, and the directory buckets of S3 Express.

#include <span>

#include "io/http/aws_signature.hpp"
#include "io/stores/stored_files.hpp"
#include "io/stores/stores.hpp"
#include "support/testing.hpp"

namespace {

constexpr const char* directory_bucket = "data--usw2-az1--x-s3";

Reply refusal(int status, const std::string& code) {
  return reply(status, cat("<Error><Code>", code, "</Code></Error>"));
}

/// A bucket that takes only virtual-hosted addresses, and lists its keys in reverse. It is reached as a
/// proxy, so that no host's name needs resolving. `check` may refuse a request, or answer it.
struct HostedBucket {
  using Check = std::function<std::optional<Reply>(const Request&, const std::string& path)>;

  std::string name;
  Check check = [](const Request&, const std::string&) { return std::nullopt; };
  std::map<std::string, std::string, std::greater<>> objects{};
  Server server{[this](const Request& request) {
    Reply whole = answer(request);
    return request.method == "HEAD" ? Reply{whole.bytes.substr(0, whole.bytes.find("\r\n\r\n") + 4)} : whole;
  }};
  Environment variables{{{"http_proxy", server.url()},
                         {"AWS_ENDPOINT_URL", "http://s3.localhost:9000"},
                         {"AWS_ACCESS_KEY_ID", "ID"},
                         {"AWS_SECRET_ACCESS_KEY", "s"}}};

  Reply answer(const Request& request) {
    const std::string host = name + ".s3.localhost:9000";
    if (request.header("host") != host) return refusal(400, "PathStyleRequestNotAllowed");
    const std::string path = request.target.substr(cat("http://", host, "/").size());
    if (auto other = check(request, path)) return *other;
    if (path.starts_with('?')) {
      std::string page = "<ListBucketResult>";
      for (const auto& [key, content] : objects) page += cat("<Contents><Key>", key, "</Key></Contents>");
      return reply(200, page + "</ListBucketResult>");
    }
    if (request.method == "PUT") objects[path] = request.body;
    if (!objects.contains(path)) return refusal(404, "NoSuchKey");
    return request.method == "PUT" ? reply(200) : file_reply(request, objects[path]);
  }
};

}  // namespace

// These are the addresses that botocore gives. No request is made.
TEST_CASE("a bucket is named in the host where the style asks for that and a host can hold it") {
  const Environment amazon({{"AWS_ENDPOINT_URL", ""}, {"AWS_REGION", "us-west-2"}});
  const auto target = [](const std::string& bucket, const std::string& endpoint, AddressingStyle style) {
    return s3_target(StoreUrl(cat("s3://", bucket, "/k")), {.endpoint = endpoint, .addressing_style = style});
  };
  constexpr auto automatic = AddressingStyle::automatic;
  constexpr auto path = AddressingStyle::path;
  constexpr auto hosted = AddressingStyle::virtual_hosted;
  CHECK(target("data", "", automatic).url == "https://data.s3.us-west-2.amazonaws.com/k");
  CHECK(target("data", "", path).url == "https://s3.us-west-2.amazonaws.com/data/k");
  CHECK(target("My_Data", "", automatic).url == "https://s3.us-west-2.amazonaws.com/My_Data/k");
  CHECK(target("abc.def", "", hosted).url == "https://s3.us-west-2.amazonaws.com/abc.def/k");
  CHECK(target("data", "https://localhost", automatic).url == "https://localhost/data/k");
  CHECK(target("data", "https://localhost:9/a@b/", hosted).url == "https://data.localhost:9/a@b/k");
  CHECK(target("abc.def", "http://localhost", hosted).url == "http://abc.def.localhost/k");
  CHECK(target("abc.def", "https://localhost", hosted).url == "https://localhost/abc.def/k");
  CHECK(target("abc.def", "https://localhost", hosted).addressing_hint == Mentions("dot", "certificate"));
  CHECK(target("data", "http://127.0.0.1:9", hosted).url == "http://127.0.0.1:9/data/k");
  CHECK(target("data", "http://[::1]:9", hosted).url == "http://[::1]:9/data/k");
  CHECK(target("data", "http://[::1]:9", path).addressing_hint == Mentions("IP address", "virtual"));

  CHECK(target(directory_bucket, "", path).url ==
        "https://data--usw2-az1--x-s3.s3express-usw2-az1.us-west-2.amazonaws.com/k");
  CHECK(target("a--b--usw2-lax1-az1--xa-s3", "", automatic).url ==
        "https://a--b--usw2-lax1-az1--xa-s3.s3express-usw2-lax1-az1.us-west-2.amazonaws.com/k");
  CHECK(error_of([&] { target("data--x-s3", "", automatic); }) == Mentions("names no zone"));
  CHECK(error_of([&] { target("data--use1-az4--x-s3", "", automatic); }) ==
        Mentions("use1-az4", "us-west-2", "AWS_REGION"));

  // Caches of earlier releases know objects by these.
  CHECK(target("data", "", path).identity() == "https://data.s3.us-west-2.amazonaws.com/k");
  CHECK(target("abc.def", "", path).identity() == "https://s3.us-west-2.amazonaws.com/abc.def/k");
  CHECK(target("data", "https://localhost", hosted).identity() == "https://localhost/data/k");
}

TEST_CASE("a store that refuses path style names the way on, which a profile, a variable or a flag takes") {
  HostedBucket bucket{"data"};
  const TempFolder folder;
  folder.write("in/cat/0.txt", "text");
  const Keys pack{program("wds"), "pack", folder / "in", "s3://data/p-%d.tar"};
  CHECK(read_until_error(dataset("s3://data/*.tar")).error ==
        Mentions("PathStyleRequestNotAllowed", "addressing_style", "WDS_S3_ADDRESSING_STYLE=virtual"));
  CHECK(run(pack).err == Mentions("WDS_S3_ADDRESSING_STYLE=virtual"));

  const std::size_t refused = bucket.server.requests().size();
  CHECK(run(pack + Keys{"--s3-addressing-style=virtual"}).status == 0);
  CHECK(run({program("wds"), "ls", "s3://data/", "--s3-addressing-style=virtual"}).out == Mentions("cat/0"));
  const std::vector<Request> requests = bucket.server.requests();
  for (const Request& request : std::span(requests).subspan(refused))
    CHECK(request.header("host") == "data.s3.localhost:9000");

  const Environment profile(
      Variables{{"AWS_CONFIG_FILE",
                 folder.write("config", "[default]\r\ns3 =\r\n    addressing_style = Virtual\r\n")}});
  const auto read = [](const std::string& variable, const S3Options& s3 = {}) {
    const Environment style(Variables{{"WDS_S3_ADDRESSING_STYLE", variable}});
    return read_until_error(dataset("s3://data/p-*.tar"), {.io = {.s3 = s3}});
  };
  CHECK(read("").keys == Keys{"cat/0"});
  CHECK(read("auto").error == Mentions("PathStyleRequestNotAllowed"));
  CHECK(read("path", {.addressing_style = AddressingStyle::virtual_hosted}).keys == Keys{"cat/0"});
  CHECK(read("host").error == Mentions("WDS_S3_ADDRESSING_STYLE", "host", "virtual, path or auto"));
}

TEST_CASE("what the cache holds serves in any addressing style") {
  HostedBucket bucket{.name = "data", .objects = {{"a.tar", numbered_tar("a", 1)}}};
  const TempFolder cache;
  LoaderOptions options{.io = {.retries = 0,
                               .cache = {cache.path()},
                               .s3 = {.addressing_style = AddressingStyle::virtual_hosted}}};
  CHECK(labels(dataset("s3://data/"), options) == Keys{"a-0"});
  const Environment down(Variables{{"http_proxy", "http://127.0.0.1:1"}});
  const Warnings quiet;
  options.io.s3.addressing_style = AddressingStyle::path;
  CHECK(labels(dataset("s3://data/"), options) == Keys{"a-0"});
}

TEST_CASE("requests to a directory bucket are signed as botocore signs them") {
  const auto authorization = [](const std::string& path, const S3Keys& keys, const Headers& headers) {
    HttpRequest request{
        .url = cat("https://", directory_bucket, ".s3express-usw2-az1.us-west-2.amazonaws.com/", path),
        .headers = headers,
        .aws_keys = keys,
        .region = "us-west-2",
        .aws_service = "s3express"};
    sign_for_s3(request, std::chrono::sys_days(std::chrono::year(2024) / 5 / 24));
    return request.headers["authorization"];
  };
  CHECK(authorization("?session", {"ID", "s", "T"}, {}) ==
        Mentions("68b50fe8126e52d57eceb3824c7e904dba3e611c4d6987129e36d26eba1f38a7"));
  CHECK(authorization("a.tar", {"SID", "SS"}, {{"x-amz-s3session-token", "ST"}}) ==
        Mentions("99251ee6b8673c9b95efd79445418b892f510a81df3e0c1633ac389b683c3ec2"));
}

TEST_CASE("a directory bucket is written, listed and read in one session, which is renewed when it ends") {
  std::atomic<int> sessions = 0;
  std::atomic<bool> has_ended = false;
  const auto check = [&](const Request& request, const std::string& path) -> std::optional<Reply> {
    const std::string authorization = request.header("authorization");
    if (path == "?session") {
      if (!(authorization == Mentions("=ID/", "/s3express/")) ||
          request.header("x-amz-security-token") != "own")
        return refusal(403, "AccessDenied");
      has_ended = false;
      return reply(200, cat("<CreateSessionResult><Credentials><SessionToken>t", ++sessions,
                            "</SessionToken><SecretAccessKey>s</SecretAccessKey><AccessKeyId>SESSION"
                            "</AccessKeyId></Credentials></CreateSessionResult>"));
    }
    if (!(authorization == Mentions("=SESSION/", "/s3express/", "x-amz-s3session-token")) ||
        request.header("x-amz-s3session-token") != cat("t", sessions.load()) ||
        request.headers.contains("x-amz-security-token"))
      return refusal(403, "AccessDenied");
    if (has_ended) return refusal(400, "ExpiredToken");
    if (path.starts_with('?') && !path.ends_with("prefix=d%2F") && !path.ends_with("prefix=d%2F&uploads="))
      return refusal(400, "InvalidRequest");
    return std::nullopt;
  };
  const HostedBucket bucket{directory_bucket, check, {{"d/other.tar", ""}}};
  const std::string folder = cat("s3://", directory_bucket, "/d/");
  CHECK(read_until_error(dataset(folder)).error == Mentions("403", "s3express:CreateSession"));

  const Environment token(Variables{{"AWS_SESSION_TOKEN", "own"}});
  Warnings warnings;
  ShardWriter writer(folder + "p-%d.tar", {.max_samples = 1});
  for (const char* key : {"a", "b", "c"}) writer.write({.key = key, .fields = {{"cls", 0}}});
  writer.close();
  abort_uploads(folder + "p-0.tar", {}, [](const std::string&) { return true; });
  CHECK(list_stored(folder + "p-", {}).size() == 3);
  CHECK(labels(dataset(folder + "p-*.tar")) == Keys{"a", "b", "c"});
  CHECK(sessions == 1);
  has_ended = true;
  CHECK(labels(dataset(folder + "p-1.tar")) == Keys{"b"});
  CHECK(sessions == 2);
  CHECK(warnings.text().empty());
}
