#include <csignal>

#include "io/local/expanded_path.hpp"
#include "support/testing.hpp"

namespace {

using namespace std::chrono_literals;

const IoOptions quick{.timeout = 5s, .retries = 2, .backoff = 1ms};

/// A real S3 server, which checks signatures, with the bucket "data".
struct Minio {
  Minio() {
    std::filesystem::create_directories(home / "disk/data");
    process.emplace(Keys{conda_program("minio"), "server", home / "disk", "--address",
                         cat("127.0.0.1:", port), "--console-address", cat("127.0.0.1:", free_port())},
                    Variables{{"MINIO_ROOT_USER", "the-id"},
                              {"MINIO_ROOT_PASSWORD", "the/secret+key"},
                              {"MINIO_SITE_REGION", "eu-north-1"},
                              {"MINIO_DOMAIN", "s3.localhost"},
                              {"MINIO_UPDATE", "off"},
                              {"MINIO_BROWSER", "off"}});
    const Environment signing(variables());
    const Warnings quiet;
    // While it starts, MinIO asks to be tried again in a minute, which a retry would honour.
    REQUIRE(eventually([&] {
      return read_until_error(dataset("s3://data/none.tar"), {.io = {.retries = 0}}).error ==
             Mentions("NoSuchKey");
    }));
  }

  Variables variables() const {
    return {{"AWS_ENDPOINT_URL", cat("http://127.0.0.1:", port)},
            {"AWS_REGION", "eu-north-1"},
            {"AWS_ACCESS_KEY_ID", "the-id"},
            {"AWS_SECRET_ACCESS_KEY", "the/secret+key"}};
  }

  TempFolder home;
  int port = free_port();
  std::optional<Process> process;
};

std::string bucket_page(const Keys& keys, const std::string& next = "") {
  std::string page = cat(R"(<ListBucketResult xmlns="http://s3.amazonaws.com/doc/2006-03-01/"><IsTruncated>)",
                         next.empty() ? "false" : "true", "</IsTruncated><NextContinuationToken>", next,
                         "</NextContinuationToken>");
  for (const std::string& key : keys) page += cat("<Contents><Key>", key, "</Key></Contents>");
  return page + "</ListBucketResult>";
}

}  // namespace

TEST_CASE("shards are written to, listed in and read from a server that checks signatures", "[conda]") {
  const Minio minio;
  const Environment signing(minio.variables());
  Keys keys;
  {
    ShardWriter writer("s3://data/a b+c=é&/part-%04d.tar", {.max_samples = 1, .write = {.index = false}});
    for (int i = 0; i < 1003; ++i) writer.write({.key = keys.emplace_back(cat(i)), .fields = {{"cls", i}}});
    writer.close();
  }
  CHECK(labels(dataset("s3://data/a b+c=é&/part-*.tar")) == keys);  // more than a page
  CHECK(labels(dataset("s3://data/*/part-000?.tar")).size() == 10);
  CHECK(labels(dataset("s3://data/a b+c=é&/")).size() == 1003);
  CHECK(read_until_error(dataset("s3://data/other-*.tar")).error == Mentions("no shard matches"));
  CHECK(error_of([] { TarWriter("s3://data/a b+c=é&/part-0000.tar").close(); }) ==
        Mentions("exists", "overwrite"));

  const Sample large{.key = "k", .fields = {{"bin", std::string(std::size_t{40} << 20U, 'x') + "end"}}};
  TarWriter first("s3://data/large.tar");
  TarWriter rival("s3://data/large.tar");
  first.write(large);
  first.write({.key = "last", .fields = {{"cls", 1}}});
  CHECK(read_until_error(dataset("s3://data/large.tar")).error == Mentions("404"));
  first.close();
  CHECK(error_of([&] { rival.close(); }) == Mentions("exists"));
  CHECK((samples_of("s3://data/large.tar").at(0)["bin"].bytes().view() == large["bin"].text()));
  write_index("s3://data/large.tar", {.output = minio.home / "index.json"});
  CHECK(IndexedDataset(minio.home / "index.json").at(1).key == "last");  // a signed range

  {
    // Older versions of libcurl do not resolve such a host themselves, so MinIO is its own proxy.
    const Environment hosted({{"http_proxy", cat("http://127.0.0.1:", minio.port)},
                              {"AWS_ENDPOINT_URL", cat("http://s3.localhost:", minio.port)},
                              {"WDS_S3_ADDRESSING_STYLE", "virtual"}});
    TarWriter writer("s3://data/hosted é/a.tar");
    writer.write(large);
    writer.close();
    CHECK(labels(dataset("s3://data/hosted é/*.tar")) == Keys{"k"});
  }
  CHECK(labels(dataset("s3://data/hosted é/a.tar")) == Keys{"k"});

  CHECK(read_until_error(dataset("s3://data/large.tar"), {.io = {.s3 = {.anonymous = true}}}).error ==
        Mentions("403", "AccessDenied"));
  const Environment wrong(Variables{{"AWS_SECRET_ACCESS_KEY", "another-secret"}});
  const std::string error = read_until_error(dataset("s3://data/large.tar")).error;
  CHECK(error == Mentions("s3://data/large.tar", "SignatureDoesNotMatch"));
  CHECK(error.find("another-secret") == std::string::npos);
  CHECK(error_of([] { TarWriter("s3://data/new.tar").close(); }) ==
        Mentions("s3://data/new.tar (upload)", "403"));
}

TEST_CASE("what is written to S3 has an index, and an interrupted upload goes on", "[conda]") {
  const Minio minio;
  const Environment signing(minio.variables());
  std::vector<std::jthread> writers(3);
  for (std::size_t w = 0; w < writers.size(); ++w) {
    writers[w] = std::jthread([w] {
      ShardWriter writer("s3://data/a b/w-%02d.tar", {.max_samples = 2, .first_shard = 10 * w});
      for (std::size_t i = 0; i < 6; ++i) writer.write({.key = cat(w, i), .fields = {{"cls", i}}});
      writer.close();
    });
  }
  writers.clear();
  CHECK(labels(dataset("s3://data/a b/"), as_rank(1, 2)).size() == 9);
  CHECK(IndexedDataset("s3://data/a b/w.index.json").at(17).key == "25");

  // The second shard is large enough to be sent in parts, and the run is killed meanwhile.
  const TempFolder in;
  in.write("cat/0.bin", "small");
  in.write("dog/1.bin", std::string(std::size_t{60} << 20U, 'x'));
  const Keys pack{program("wds"),    "pack",       in.path(), "s3://data/p-%d.tar", "--no-shuffle",
                  "--max-samples=1", "--threads=1"};
  const auto has_parts = [&] {
    return !shell(minio.home, "find disk/.minio.sys/multipart -name 'part.*' || true").empty();
  };
  Process killed(pack);
  REQUIRE(eventually(has_parts));
  killed.signal(SIGKILL);
  killed.wait();
  CHECK(run({program("wds"), "ls", "s3://data/p-0.tar"}).err == Mentions("is unfinished"));
  const Outcome again = run(pack);
  CHECK(again.err == Mentions("1 of 2 shards are already written"));
  CHECK(again.out == Mentions("s3://data/p.classes.json"));
  CHECK(!has_parts());
  CHECK(run({program("wds"), "check", "s3://data/p.index.json"}).status == 0);

  std::filesystem::remove_all(in / "dog");
  CHECK(run(pack + Keys{"--overwrite"}).status == 0);
  CHECK(labels(dataset("s3://data/")) == Keys{"cat/0"});
  CHECK(shell(minio.home, "cd disk/data && ls -d p[-.]* && ls p.index.offsets | wc -l") ==
        "p-0.tar\np.index.json\np.index.offsets\n1\n");
  ShardWriter fewer("s3://data/a b/w-%02d.tar", {.first_shard = 10, .write = {.overwrite = true}});
  fewer.write({.key = "new", .fields = {{"cls", 0}}});
  fewer.close();
  CHECK(labels(dataset("s3://data/a b/")).size() == 13);
  CHECK(IndexedDataset("s3://data/a b/w.index.json").size() == 13);
}

TEST_CASE("S3 keys, tokens and regions come from the options, the variables or the files") {
  Server server([](const Request& request) { return file_reply(request, numbered_tar("a", 1)); });
  const auto request_with = [&](S3Options s3) {
    s3.endpoint = server.url();
    CHECK(labels(dataset("s3://bucket/a b.tar"), {.io = {.s3 = s3}}) == Keys{"a-0"});
    return server.requests().back();
  };
  CHECK(request_with({}).target == "/bucket/a%20b.tar");
  CHECK(request_with({}).header("authorization").empty());

  const TempFolder folder;
  const std::string token(900, 't');
  const Environment files(
      {{"AWS_PROFILE", "work"},
       {"AWS_CONFIG_FILE",
        folder.write("config", "[default]\nregion=no\n[profile work]\nregion = ap-south-1\n")},
       {"AWS_SHARED_CREDENTIALS_FILE",
        folder.write("keys",
                     cat("\xef\xbb\xbf[work]\r\n\r\n# note\r\nAWS_ACCESS_KEY_ID = "
                         "FILED\r\naws_secret_access_key=s\r\n",
                         "aws_session_token = ", token, "==\r\n[default]\r\naws_access_key_id=NO\r\n"))}});
  CHECK(request_with({}).header("authorization") ==
        Mentions("Credential=FILED/", "/ap-south-1/s3/", "x-amz-security-token"));
  CHECK(request_with({}).header("x-amz-security-token") == token + "==");
  CHECK(request_with({.anonymous = true}).header("authorization").empty());

  const Environment variables(
      {{"AWS_ACCESS_KEY_ID", "SET"}, {"AWS_SECRET_ACCESS_KEY", "s"}, {"AWS_REGION", "us-west-2"}});
  CHECK(request_with({}).header("authorization") == Mentions("Credential=SET/", "/us-west-2/"));
  CHECK(request_with({.region = "mine",
                      .keys =
                          [] {
                            return S3Keys{"GIVEN", "s"};
                          }})
            .header("authorization") == Mentions("GIVEN/", "/mine/"));
}

TEST_CASE("a bucket in another region is named as such") {
  const Server server([](const Request&) { return reply(301, "", "x-amz-bucket-region: eu-west-3\r\n"); });
  CHECK(read_until_error(dataset("s3://b/a.tar"), {.io = {.s3 = {.endpoint = server.url()}}}).error ==
        Mentions("eu-west-3", "AWS_REGION"));
}

TEST_CASE("an upload that fails after its status of 200 is reported, and its parts are removed") {
  Server server([](const Request& request) {
    if (request.method == "HEAD") return reply(404);
    if (request.target.ends_with("?uploads="))
      return reply(200, "<Started><UploadId>u/1</UploadId></Started>");
    return request.method == "POST" ? reply(200, "<Error><Code>InternalError</Code></Error>")
                                    : reply(200, "", "ETag: \"e\"\r\n");
  });
  IoOptions io = quick;
  io.s3.endpoint = server.url();
  TarWriter writer("s3://b/a.tar", {.io = io});
  writer.write({.key = "k", .fields = {{"bin", std::string(std::size_t{17} << 20U, 'x')}}});
  CHECK(error_of<IoError>([&] { writer.close(); }) == Mentions("s3://b/a.tar", "InternalError"));
  CHECK(cat(server.requests().back().method, server.requests().back().target) ==
        "DELETE/b/a.tar?uploadId=u%2F1");
}

TEST_CASE("gs:// sends its token and follows the pages of a listing") {
  Server server([](const Request& request) {
    if (request.header("authorization") != "Bearer t0ken") return reply(401);
    if (request.target == "/b/?delimiter=%2F&list-type=2&prefix=d%2Fs")
      return reply(200, bucket_page({"d/s.index.json", "d/s1.tar"}, "n+1"));
    if (request.target.starts_with("/b/?continuation-token=n%2B1&"))
      return reply(200, bucket_page({"d/s0&amp;.tar"}));
    if (request.target.starts_with("/cut/?")) return reply(200, bucket_page({"a.tar"}, "again"));
    return file_reply(request, numbered_tar(request.target.substr(5, 2), 1));
  });
  const Environment emulator({{"STORAGE_EMULATOR_HOST", server.url().substr(7)}});
  CHECK(read_until_error(dataset("gs://b/d/s*")).error == Mentions("gs://b/d/s", "401", "GCS_OAUTH_TOKEN"));
  const Environment token(Variables{{"GCS_OAUTH_TOKEN", "t0ken\n"}});
  CHECK(labels(dataset("gs://b/d/s*")) == Keys{"s0-0", "s1-0"});
  CHECK(read_until_error(dataset("gs://cut/")).error == Mentions("cut short"));
}

TEST_CASE("hf:// lists by pages, and its token stays with the hub") {
  Server files([](const Request& request) {
    return file_reply(request, numbered_tar(request.target.substr(1, 1), 1));
  });
  std::string base;
  Server hub([&](const Request& request) {
    const std::string tree = "/api/datasets/o/r/tree/refs%2Fpr%2F1/d";
    if (request.header("authorization") != "Bearer hf_secret") return reply(401);
    if (request.target == tree) {
      return reply(200, R"([{"type": "file", "path": "d/a.tar"}, {"type": "directory", "path": "d/x.tar"}])",
                   cat("Link: <", base, tree, "?cursor=2>; rel=\"next\"\r\n"));
    }
    if (request.target == tree + "?cursor=2") return reply(200, R"([{"type": "file", "path": "d/b.tar"}])");
    return reply(302, "",
                 cat("Location: ", files.url(request.target.substr(request.target.size() - 5)), "\r\n"));
  });
  base = hub.url();
  const TempFolder home;
  home.write("token", "hf_secret\r\n");
  const Environment variables({{"HF_ENDPOINT", base + "/"}, {"HF_HOME", home.path()}});
  CHECK(labels(dataset("hf://datasets/o/r@refs/pr/1/d/*.tar")) == Keys{"a-0", "b-0"});
  CHECK(labels(dataset("hf://datasets/o/r/c.tar")) == Keys{"c-0"});
  CHECK(hub.requests().back().target == "/datasets/o/r/resolve/main/c.tar");
  for (const Request& request : files.requests()) CHECK(request.header("authorization").empty());
  CHECK(read_until_error(dataset("hf://o/r/c.tar")).error == Mentions("hf://datasets/OWNER"));
}

TEST_CASE("a bucket on the hub is listed and read, and has no revisions") {
  const TempFolder folder;
  const Server hub([&](const Request& request) {
    const std::string tree = "/api/buckets/o/b/tree";
    if (request.header("authorization") != "Bearer hf_secret") return reply(401);
    // The hub takes the folder as a prefix of names.
    if (request.target == tree + "/d%2Fe%20f?recursive=false") {
      return reply(200, R"([{"type": "file", "path": "d/e f/a.tar"}, {"type": "file", "path": "d/e f.tar"},
                            {"type": "directory", "path": "d/e f/x.tar"}])");
    }
    if (request.target == tree + "?recursive=true")
      return reply(200, R"([{"type": "file", "path": "d/e f/a.tar"}, {"type": "file", "path": "b.tar"}])");
    if (request.target == tree + "/local?recursive=false")
      return reply(200, "[]", cat("Link: <file://", folder.write("page", "[]"), ">; rel=\"next\"\r\n"));
    if (request.target == "/buckets/o/b/resolve/d/e%20f/a.tar")
      return file_reply(request, numbered_tar("a", 1));
    return request.target == "/buckets/o/b/resolve/b.tar" ? file_reply(request, numbered_tar("b", 1))
                                                          : reply(404);
  });
  const Environment variables({{"HF_ENDPOINT", hub.url()}, {"HF_TOKEN", "hf_secret"}});
  CHECK(labels(dataset("hf://buckets/o/b/d/e f/")) == Keys{"a-0"});
  CHECK(labels(dataset("hf://buckets/o/b/**/*.tar")) == Keys{"b-0", "a-0"});
  CHECK(read_until_error(dataset("hf://buckets/o/b@main/b.tar")).error == Mentions("no revisions"));
  CHECK(read_until_error(dataset("hf://buckets/o/b/local/")).error == Mentions("anything but HTTP"));
}

TEST_CASE("a tilde and variables are expanded in the paths of the hub's token and of AWS's files") {
  Server server([](const Request& request) { return file_reply(request, numbered_tar("a", 1)); });
  const TempFolder home;
  home.write("my/huggingface/token", "hf_secret");
  home.write("my/aws", "[default]\naws_access_key_id = FILED\naws_secret_access_key = s\n");
  const Environment base({{"HOME", home.path()},
                          {"PART", "my"},
                          {"HF_ENDPOINT", server.url()},
                          {"AWS_ENDPOINT_URL", server.url()}});
  const auto authorization = [&](const std::string& url, const std::string& name, const std::string& value) {
    const Environment variable(Variables{{name, value}});
    labels(dataset(url));
    return server.requests().back().header("authorization");
  };
  for (const std::string folder : {"~/my", "$HOME/my", "~/${PART}"}) {
    const std::string url = "hf://datasets/o/r/a.tar";
    CHECK(authorization(url, "HF_HOME", folder + "/huggingface") == "Bearer hf_secret");
    CHECK(authorization(url, "HF_TOKEN_PATH", folder + "/huggingface/token") == "Bearer hf_secret");
    CHECK(authorization(url, "XDG_CACHE_HOME", folder) == "Bearer hf_secret");
    for (const char* name : {"AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"})
      CHECK(authorization("s3://b/a.tar", name, folder + "/aws") == Mentions("FILED"));
  }
  CHECK(expanded_path("~") == home.path());
  CHECK(expanded_path("~root/$PART$PART.x") == "/root/mymy.x");
  for (const char* kept : {"~no-such-user/a", "a/~/$", "$NOT_SET/${NOT_SET}/${PART", "${}$PARTS"})
    CHECK(expanded_path(kept) == kept);
}
