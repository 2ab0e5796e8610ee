// S3's settings and answers, against servers that behave as its documentation says.

#include "io/http/aws_signature.hpp"
#include "io/stores/aws_profile.hpp"
#include "support/testing.hpp"

namespace {

Reply s3_error(int status, const std::string& code, const std::string& headers = "") {
  return reply(status, cat("<Error><Code>", code, "</Code></Error>"), headers);
}

/// A bucket that keeps what is put into it, unless `meddle` answers the request that would publish an object.
struct ScriptedBucket {
  std::function<std::optional<Reply>(const Request&)> meddle;
  std::optional<std::string> stored_mark{};
  std::string begun_mark{};
  Server server{[this](const Request& request) { return answer(request); }};

  Reply answer(const Request& request) {
    if (request.method == "HEAD")
      return stored_mark ? reply(200, "", cat("x-amz-meta-wds-upload: ", *stored_mark, "\r\n")) : reply(404);
    if (request.headers.contains("x-amz-meta-wds-upload"))
      begun_mark = request.header("x-amz-meta-wds-upload");
    if (request.target.ends_with("?uploads=")) return reply(200, "<Started><UploadId>u</UploadId></Started>");
    if (request.target.find("partNumber") != std::string::npos) return reply(200, "", "ETag: \"e\"\r\n");
    if (request.method == "DELETE") return s3_error(404, "NoSuchUpload");
    if (stored_mark && request.method == "POST") return s3_error(404, "NoSuchUpload");
    if (stored_mark && request.header("if-none-match") == "*") return s3_error(412, "PreconditionFailed");
    if (auto reply = meddle(request)) return *reply;
    stored_mark = begun_mark;
    return reply(200);
  }

  std::string upload(std::size_t bytes = 1) const {
    return error_of([&] {
      TarWriter writer("s3://b/a.tar",
                       {.index = false,
                        .io = {.backoff = std::chrono::milliseconds(1), .s3 = {.endpoint = server.url()}}});
      writer.write({.key = "k", .fields = {{"bin", std::string(bytes, 'x')}}});
      writer.close();
    });
  }
};

}  // namespace

TEST_CASE("a request is signed as in Amazon's example") {
  HttpRequest request{.url = "https://examplebucket.s3.amazonaws.com/?prefix=J&max-keys=2",
                      .headers = {{"x-amz-content-sha256",
                                   "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"}},
                      .aws_keys = {"AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"},
                      .region = "us-east-1"};
  sign_for_s3(request, std::chrono::sys_days(std::chrono::year(2013) / 5 / 24));
  CHECK(request.headers["authorization"] ==
        Mentions("Signature=34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7"));
}

TEST_CASE("a profile gives the endpoint and the authorities") {
  const TempFolder folder;
  folder.write("b/a.tar", numbered_tar("a", 1));
  const Nginx nginx(folder);
  const std::string endpoint = nginx.tls_url("");
  const std::string config = folder.write(
      "config",
      cat("[default]\nendpoint_url = http://127.0.0.1:1\n[profile plain]\nendpoint_url = ", endpoint,
          "\n[profile  nested]\nservices = mine\nendpoint_url = http://127.0.0.1:1\nca_bundle = ",
          nginx.certificate(),
          "\n[services mine]\nsts =\n  endpoint_url = http://127.0.0.1:1\ns3 =\n  endpoint_url = ", endpoint,
          "\nsqs =\n  endpoint_url = http://127.0.0.1:1\n"));
  // Should the profile be missed, the request for Amazon goes to a proxy that is not there.
  const Environment files({{"AWS_CONFIG_FILE", config},
                           {"AWS_ENDPOINT_URL", ""},
                           {"AWS_DEFAULT_PROFILE", "plain"},
                           {"https_proxy", "http://127.0.0.1:1"},
                           {"no_proxy", "127.0.0.1"}});
  const auto read = [](const Variables& variables) {
    const Environment further(variables);
    return read_until_error(dataset("s3://b/a.tar"), {.io = {.retries = 0}});
  };
  CHECK(read({}).error == Mentions("certificate"));
  CHECK(read({{"AWS_CA_BUNDLE", nginx.certificate()}}).keys == Keys{"a-0"});
  CHECK(read({{"AWS_PROFILE", "nested"}}).keys == Keys{"a-0"});
  CHECK(read({{"AWS_PROFILE", "typo"}, {"AWS_ENDPOINT_URL", endpoint}}).error == Mentions("typo", "neither"));
}

TEST_CASE("a profile's name may be quoted as in a shell") {
  const auto [title, name] =
      GENERATE(table<std::string, std::string>({{R"(profile "my team")", "my team"},
                                                {"profile\t'my team' ", "my team"},
                                                {R"(profile my\ team)", "my team"},
                                                {"profile my team", "my team"},
                                                {R"(profile 'a'"'"'s \b')", R"(a's \b)"},
                                                {R"(profile "a\"\b")", R"(a"\b)"}}));
  const TempFolder folder;
  const Environment file(Variables{
      {"AWS_CONFIG_FILE",
       folder.write("config",
                    cat("[", title, "]\r\nservices = our own\r\n[profile \"my\"]\r\nservices = no\r\n",
                        "[services 'our own']\r\ns3 =\r\n  endpoint_url = there\r\n"))}});
  CHECK(AwsProfile(name).s3_endpoint() == "there");
}

TEST_CASE("a credential_process is run once, again before its keys expire, and again when they are refused") {
  const TempFolder folder;
  const std::string script = folder.write(
      "keys.sh",
      cat("cd ", folder.path(), "; printf x >> runs\n",
          R"(printf '{"Version": 1, "AccessKeyId": "ID%s", "SecretAccessKey": "s%s", "SessionToken": "t", "Expiration": "%s"}')",
          " $(wc -c < runs) $(wc -c < runs) $(cat expiry)"));
  std::atomic<int> oldest = 1;
  const Server server([&](const Request& request) {
    const std::string authorization = request.header("authorization");
    if (request.header("x-amz-security-token") != "t") return s3_error(403, "AccessDenied");
    if (authorization[authorization.find("=ID") + 3] - '0' < oldest) return s3_error(400, "ExpiredToken");
    return request.target.ends_with(".tar") ? file_reply(request, numbered_tar("a", 1)) : reply(404);
  });
  const Environment files(
      {{"AWS_ENDPOINT_URL", server.url()},
       {"AWS_CONFIG_FILE",
        folder.write("config", cat("[default]\ncredential_process = sh ", script,
                                   "\n[profile bad]\ncredential_process: echo SECRET\n"))}});
  const auto runs_after = [&](const std::string& spec, std::size_t samples) {
    CHECK(labels(dataset(Shards(spec).without_sidecars(), {.workers = 4})).size() == samples);
    return read_file(folder / "runs").size();
  };
  folder.write("expiry", "2001-01-01T00:00:00Z");
  CHECK(runs_after("s3://b/0.tar", 1) == 1);
  folder.write("expiry", "2099-01-01T00:00:00.5+02:00");
  CHECK(runs_after("s3://b/{0..7}.tar", 8) == 2);
  oldest = 3;
  CHECK(runs_after("s3://b/{0..7}.tar", 8) == 3);

  const Environment bad(Variables{{"AWS_PROFILE", "bad"}});
  const std::string error = read_until_error(dataset("s3://b/0.tar")).error;
  CHECK(error == Mentions("credential_process", "bad", "AccessKeyId"));
  CHECK(error.find("SECRET") == std::string::npos);

  folder.write("config", std::string("\xff\xfe[\0d\0", 6));
  CHECK(read_until_error(dataset("s3://b/0.tar")).error == Mentions("config", "UTF-16"));
}

TEST_CASE("a role that cannot be used is an error, and no metadata service is asked unbidden") {
  const TempFolder folder;
  Server metadata([](const Request&) { return reply(404); });
  Server store([](const Request&) { return s3_error(403, "AccessDenied"); });
  const Environment files(
      {{"AWS_ENDPOINT_URL", store.url()},
       {"AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.url()},
       {"AWS_CONTAINER_CREDENTIALS_FULL_URI", metadata.url("keys")},
       {"AWS_CONFIG_FILE",
        folder.write("config",
                     "[profile sso]\nsso_account_id = 1\nsso_role_name = r\n"
                     "[profile ec2]\nrole_arn = a\ncredential_source = Ec2InstanceMetadata\n"
                     "[profile loop]\nrole_arn = a\nsource_profile = loop\n")}});
  const auto error_for = [](const std::string& profile) {
    const Environment chosen(Variables{{"AWS_PROFILE", profile}});
    return read_until_error(dataset("s3://b/a.tar")).error;
  };
  CHECK(error_for("sso") == Mentions("single sign-on", "aws"));
  CHECK(error_for("ec2") == Mentions("WDS_CLOUD_METADATA=1"));
  CHECK(error_for("loop") == Mentions("circle"));
  CHECK(store.requests().empty());
  CHECK(error_for("") == Mentions("403", "WDS_CLOUD_METADATA=1"));
  CHECK(metadata.requests().empty());
}

TEST_CASE("a request goes on to the region that the server names, and later ones start there") {
  const Reply elsewhere = GENERATE(
      s3_error(301, "PermanentRedirect", "x-amz-bucket-region: eu-west-3\r\n"),
      s3_error(307, "TemporaryRedirect",
               "x-amz-bucket-region: eu-west-3\r\nLocation: http://127.0.0.1:1/\r\n"),
      reply(400, "<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-west-3</Region></Error>"));
  Server server([&](const Request& request) {
    return request.header("authorization") == Mentions("/eu-west-3/")
               ? file_reply(request, numbered_tar("a", 1))
               : elsewhere;
  });
  const S3Options s3{.endpoint = server.url(), .keys = [] { return S3Keys{"ID", "s"}; }};
  const std::string spec = cat("s3://b", hash_of(elsewhere.bytes), "/{0..2}.tar");
  CHECK(labels(dataset(Shards(spec).without_sidecars()), {.io = {.s3 = s3}}).size() == 3);
  CHECK(server.requests().size() == 4);
}

TEST_CASE(
    "an object that still says it was uploaded in chunks is read, and an unknown encoding is an error") {
  const Server server([](const Request& request) {
    const std::string index = R"({"wids_version": 1, "shardlist": [{"url": "a.tar", "nsamples": 9}]})";
    Reply answer = file_reply(request, request.target.ends_with(".json") ? index : numbered_tar("a", 9));
    answer.bytes.insert(
        answer.bytes.find('\n') + 1,
        cat("Content-Encoding: ", request.target.ends_with("odd.tar") ? "odd" : "aws-chunked", "\r\n"));
    return answer.cut(8192);
  });
  const TempFolder cache;
  LoaderOptions options{.io = {.s3 = {.endpoint = server.url()}}};
  CHECK(labels(dataset("s3://b/a.json"), options).size() == 9);
  CHECK(read_until_error(dataset("s3://b/odd.tar"), options).error == Mentions("Content-Encoding", "odd"));
  options.io.cache.folder = cache.path();
  CHECK(labels(dataset("s3://b/a.json"), options).size() == 9);
}

TEST_CASE("an upload outlasts a store without conditions, a conflict and a lost reply") {
  const std::string success = error_of([] {});
  int meddled = 0;
  ScriptedBucket plain{[&](const Request& request) {
    meddled += static_cast<int>(request.headers.contains("if-none-match"));
    return request.headers.contains("if-none-match") ? std::optional(s3_error(501, "NotImplemented"))
                                                     : std::nullopt;
  }};
  CHECK(plain.upload() == success);
  CHECK(meddled == 1);
  CHECK(plain.upload() == Mentions("exists"));

  ScriptedBucket busy{[&](const Request&) {
    return ++meddled <= 3 ? std::optional(s3_error(409, "ConditionalRequestConflict")) : std::nullopt;
  }};
  CHECK(busy.upload() == success);
  CHECK(meddled == 4);

  for (const std::size_t bytes : {std::size_t{1}, std::size_t{17} << 20U}) {
    ScriptedBucket lossy{[&](const Request&) {
      lossy.stored_mark = lossy.begun_mark;
      return Reply{"", Reply::Then::reset};
    }};
    CHECK(lossy.upload(bytes) == success);
  }

  ScriptedBucket contested{[&](const Request&) {
    contested.stored_mark = "a rival's";
    return Reply{"", Reply::Then::reset};
  }};
  CHECK(contested.upload() == Mentions("exists"));
}
