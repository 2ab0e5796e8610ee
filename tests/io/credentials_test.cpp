#include "support/testing.hpp"

TEST_CASE("headers and passwords go to their own origin only") {
  const TempFolder folder;
  Server other([](const Request& request) { return file_reply(request, numbered_tar("a", 1)); });
  Server own([&](const Request& request) {
    if (request.target == "/list.json") {
      return reply(200,
                   cat(R"({"wids_version": 1, "shardlist": [{"url": "hop.tar", "nsamples": 1}, {"url": ")",
                       other.url("a.tar"), R"(", "nsamples": 1}]})"));
    }
    return reply(302, "",
                 cat("Location: ", request.target == "/hop.tar" ? "/again.tar" : other.url("a.tar"), "\r\n"));
  });
  const std::string url = "http://me:p%40ss@" + own.url("list.json").substr(7);
  CHECK(labels(dataset(url), {.io = {.headers = {{own.url(), {{"X-Key", "k"}}}}}}).size() == 2);
  CHECK(own.requests().size() == 3);
  for (const Request& request : own.requests())
    CHECK(request.header("x-key") + request.header("authorization") == "kBasic bWU6cEBzcw==");
  for (const Request& request : other.requests())
    CHECK((request.header("x-key") + request.header("authorization")).empty());
}

TEST_CASE("a callback renews credentials that expire during a shard") {
  const std::string tar = numbered_tar("a", 10);
  int valid = 0;
  const Server server([&](const Request& request) {
    return request.header("authorization") == cat("Bearer ", ++valid) ? file_reply(request, tar).cut(4096)
                                                                      : reply(401);
  });
  std::atomic<int> issued = 0;
  const OriginHeaders renewed{.origin = server.url(), .fresh = [&] {
                                return Headers{{"Authorization", cat("Bearer ", ++issued)}};
                              }};
  CHECK(labels(dataset(server.url("a.tar")), {.io = {.headers = {renewed}}}).size() == 10);
  CHECK(issued > 4);
}

TEST_CASE("a signed location is used until it expires, and then the original URL again") {
  const Dataset data({6});
  int signature = 0;
  int uses = 0;
  Server server([&](const Request& request) {
    if (request.target == "/s0.tar") return reply(302, "", cat("Location: /signed", ++signature, "\r\n"));
    const bool expired = request.target != cat("/signed", signature) || ++uses % 3 == 0;
    return expired ? reply(403) : file_reply(request, read_file(data.paths[0])).cut(2048);
  });
  CHECK(labels(dataset(server.url("s0.tar"))) == data.keys);
  CHECK(server.requests().at(2).target == "/signed1");
}

TEST_CASE("a header that would become two is refused before anything is sent") {
  Server server([](const Request&) { return reply(404); });
  for (const Headers& headers : {Headers{{"X", "a\r\nEvil: 1"}}, Headers{{"X\nEvil", "1"}}}) {
    CHECK(read_until_error(dataset(server.url("a.tar")), {.io = {.headers = {{server.url(), headers}}}})
              .error == Mentions("line break"));
  }
  CHECK(server.requests().empty());
}

TEST_CASE("credentials show in no sample, message, state or cache name") {
  const Dataset data({2});
  const Server server(data.folder);
  const TempFolder cache;
  const std::string web = "http://user:SECRET@" + server.url("s{0,1}.tar?sig=SECRET").substr(7);
  const std::string command =
      cat("pipe:KEY=SECRET cat ", data.folder / "s{0,1}.tar", " 2>/dev/null # -H SECRET");
  Loader loader(dataset(GENERATE(true, false) ? web : command), {.io = {.cache = {cache.path()}}});
  std::string seen;
  seen += error_of([&] {
    for (const Sample& sample : loader) seen += sample.url;
  });
  seen += loader.state().dump() + join(cache.names());
  CHECK(seen == Mentions("s0.tar", "s1.tar"));
  CHECK(seen.find("SECRET") == std::string::npos);
}

TEST_CASE("a 401 asks once for a new token") {
  std::atomic<int> issued = 0;
  Server server([&](const Request& request) {
    const bool is_valid = request.header("authorization") == "Bearer 2";
    return is_valid ? file_reply(request, numbered_tar("a", 1)) : reply(401);
  });
  IoOptions io{.gs = {server.url(), [&] { return cat(++issued); }}};
  const bool by_header = GENERATE(false, true);
  if (by_header)
    io = {.headers = {{server.url(), {}, [&] {
                         return Headers{{"Authorization", cat("Bearer ", ++issued)}};
                       }}}};
  const std::string url = by_header ? server.url("a.tar") : "gs://b/a.tar";
  CHECK(labels(dataset(url), {.io = io}) == Keys{"a-0"});
  CHECK(read_until_error(dataset(url), {.io = io}).error == Mentions("401"));
  CHECK(issued == 4);
}

TEST_CASE("Google's default credentials come from gcloud, which is kept from the metadata service") {
  const TempFolder folder;
  const std::string gcloud = folder.write(
      "gcloud",
      cat("#!/bin/sh\ncd ", folder.path(),
          "\necho \"$GCE_METADATA_ROOT ${GOOGLE_APPLICATION_CREDENTIALS##*/} $*\" >> calls\ncat token"));
  std::filesystem::permissions(gcloud, std::filesystem::perms::owner_all);
  std::string valid = "Bearer first";
  const Server store([&](const Request& request) {
    if (request.target == "/b/last.tar") valid = "Bearer second";
    const bool is_public = request.target == "/b/public.tar" && !request.headers.contains("authorization");
    return is_public || request.header("authorization") == valid ? file_reply(request, numbered_tar("a", 1))
                                                                 : reply(401);
  });
  const Environment variables({{"STORAGE_EMULATOR_HOST", store.url()},
                               {"PATH", folder.path() + ":/usr/bin:/bin"},
                               {"GOOGLE_APPLICATION_CREDENTIALS", folder.write("it's.json", "{}")}});
  const std::string call = "127.0.0.1:0 it's.json --quiet auth application-default print-access-token\n";
  folder.write("token", "first\n");
  CHECK(labels(dataset("gs://b/{0..7}.tar", {.workers = 4})).size() == 8);
  CHECK(read_file(folder / "calls") == call);
  folder.write("token", "second\n");
  CHECK(labels(dataset("gs://b/last.tar")).size() == 1);
  CHECK(read_file(folder / "calls") == call + call);

  Warnings warnings;
  const Environment lacking(
      {{"PATH", folder / "none"}, {"GOOGLE_APPLICATION_CREDENTIALS", folder.write("other.json", "{}")}});
  CHECK(labels(dataset("gs://b/public.tar")).size() == 1);
  CHECK(read_until_error(dataset("gs://b/0.tar")).error == Mentions("401", "gcloud"));
  CHECK(warnings.text() == Mentions("gcloud", "not found"));
}

TEST_CASE("Google's metadata service is asked only when that is turned on") {
  Server metadata([](const Request& request) {
    const bool is_right = request.header("metadata-flavor") == "Google" &&
                          request.target == "/computeMetadata/v1/instance/service-accounts/default/token";
    return is_right ? reply(200, R"({"access_token": "own", "expires_in": 3599, "token_type": "Bearer"})")
                    : reply(403);
  });
  const Server store([](const Request& request) {
    return request.header("authorization") == "Bearer own" ? file_reply(request, numbered_tar("a", 1))
                                                           : reply(401);
  });
  const Environment variables(
      {{"STORAGE_EMULATOR_HOST", store.url()}, {"GCE_METADATA_HOST", metadata.url().substr(7)}});
  CHECK(read_until_error(dataset("gs://b/0.tar")).error == Mentions("401", "WDS_CLOUD_METADATA=1"));
  CHECK(metadata.requests().empty());
  CHECK(labels(dataset("gs://b/{0..3}.tar"), {.io = {.cloud_metadata = true}}).size() == 4);
  CHECK(metadata.requests().size() == 1);
}
