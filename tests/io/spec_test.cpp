#include "io/spec/spec.hpp"

#include "io/spec/braces.hpp"
#include "io/url.hpp"
#include "support/testing.hpp"

namespace {

Keys expanded(const std::string& spec) {
  Opener opener({});
  return expand_spec(spec, opener);
}

}  // namespace

TEST_CASE("braces expand as in a shell") {
  CHECK(expanded("s{08..10}") == Keys{"s08", "s09", "s10"});
  CHECK(expanded("s{8..010}") == Keys{"s008", "s009", "s010"});
  CHECK(expanded("s{-01..1}") == Keys{"s-01", "s000", "s001"});
  CHECK(expanded("s{3..1}") == Keys{"s3", "s2", "s1"});
  CHECK(expanded("s{0..10..-5}") == Keys{"s0", "s5", "s10"});
  CHECK(expanded("s{Y..b}") == Keys{"sY", "sZ", "sa", "sb"});
  CHECK(expanded("s{a,b{1,2},}") == Keys{"sa", "sb1", "sb2", "s"});
  CHECK(expanded("{a,b}{1,2}") == Keys{"a1", "a2", "b1", "b2"});
  CHECK(expanded("s{a}{}\\{1,2\\}") == Keys{"s{a}{}{1,2}"});
}

TEST_CASE("a broken or enormous pattern is refused before it is expanded") {
  CHECK(error_of<UsageError>([] { expanded("s{1..3.tar"); }) == Mentions("never closed"));
  CHECK(error_of<UsageError>([] { expanded("s1}.tar"); }) == Mentions("closes nothing"));
  CHECK(error_of<UsageError>([] { expanded("{0..99999999999999}"); }) == Mentions("limit"));
  CHECK(error_of<UsageError>([] { expanded("{0..9999}{0..9999}{0..9999}{0..9999}{0..9999}"); }) ==
        Mentions("limit"));
  CHECK(error_of<UsageError>([] { expanded(std::string(100'000, '{')); }) == Mentions("limit"));
}

TEST_CASE("a list is split at double colons, but not inside an IPv6 address") {
  CHECK(expanded("a{1,2}::http://[::1]:8/b") == Keys{"a1", "a2", "http://[::1]:8/b"});
  CHECK(error_of<UsageError>([] { expanded("a::"); }) == Mentions("empty"));
}

TEST_CASE("folders and globs give their shards in byte order, without sidecars") {
  const TempFolder folder;
  for (const char* name : {"b.tar", "B.TGZ", "a.tar.zst", "b.tar.idx", "b.json", "._b.tar", "sub/c.tar"})
    folder.write(name, "");
  CHECK(expanded(folder.path()) == Keys{folder / "B.TGZ", folder / "a.tar.zst", folder / "b.tar"});
  CHECK(expanded(folder / "b*") == Keys{folder / "b.tar"});
  CHECK(expanded(folder / "*/?.tar") == Keys{folder / "sub/c.tar"});
  CHECK(error_of<NotFoundError>([&] { expanded(folder / "z*.tar"); }) ==
        Mentions("z*.tar", "no file matches"));
}

TEST_CASE("two stars pass any number of folders") {
  const TempFolder folder;
  for (const char* name : {"a.tar", "a.json", "README", "d/b.tar", "d/e/f/c.tar", "d/.hidden/x.tar"})
    folder.write(name, "");
  shell(folder, "ln -s .. d/loop; ln -s d same");
  const Keys all{folder / "a.tar", folder / "d/b.tar", folder / "d/e/f/c.tar"};
  for (const char* pattern : {"**/*.tar", "**.tar", "**", "**/", "**/**/?.tar"})
    CHECK(expanded(folder / pattern) == all);
  CHECK(expanded(folder / "?/**/*.tar") == Keys{all[1], all[2]});
  CHECK(expanded(folder / "**/f/*.tar") == Keys{all[2]});
  CHECK(expanded(folder / "**/.hidden/*") == Keys{folder / "d/.hidden/x.tar"});
  CHECK(error_of<NotFoundError>([&] { expanded(folder / "none/**/*.tar"); }) == Mentions("no file matches"));
}

TEST_CASE("two stars pass any number of folders in stores too") {
  const Keys names{"a.tar", "d/b.tar", "d/e/f/c.tar"};
  const Server server([&](const Request& request) {
    const bool is_hub = request.target.starts_with("/api");
    const bool is_deep =
        is_hub == (request.target.find(is_hub ? "recursive" : "delimiter") != std::string::npos);
    Keys entries;
    for (const std::string& name : is_deep ? names + Keys{"d/README"} : Keys{names[0]}) {
      entries.push_back(is_hub ? cat(R"({"type": "file", "path": ")", name, "\"}")
                               : cat("<Contents><Key>", name, "</Key></Contents>"));
    }
    return reply(200, is_hub ? cat("[", join(entries), "]")
                             : cat("<ListBucketResult>", join(entries, ""), "</ListBucketResult>"));
  });
  Opener opener({.s3 = {.endpoint = server.url(), .anonymous = true},
                 .gs = {server.url(), [] { return "token"; }},
                 .hf = {server.url(), [] { return "token"; }}});
  for (const std::string root : {"s3://b/", "gs://b/", "hf://datasets/o/n/"}) {
    for (const char* pattern : {"**/*.tar", "**.tar", "**"})
      CHECK(expand_spec(root + pattern, opener) == Keys{root + names[0], root + names[1], root + names[2]});
  }
}

TEST_CASE("a file that exists is read whatever its name holds") {
  const TempFolder folder;
  const std::string path = folder.write("a{1,2} #[x]::y.tar", numbered_tar("k", 1));
  CHECK(labels(dataset(path)) == Keys{"k-0"});
}

TEST_CASE("file URLs are unescaped") {
  const TempFolder folder;
  folder.write("a b.tar", numbered_tar("k", 1));
  for (const char* prefix : {"file:", "file://", "FILE://localhost"})
    CHECK(labels(dataset(prefix + folder / "a%20b.tar")) == Keys{"k-0"});
  CHECK(local_path("file:relative/a.tar") == "relative/a.tar");
}

TEST_CASE("credentials are cut from a URL, even a malformed one") {
  CHECK(redacted("https://me:secret@host/a@b.tar?sig=secret") == "https://host/a@b.tar");
  CHECK(redacted("https://me:sec/ret@host/a.tar") == "https://host/a.tar");
}

TEST_CASE("a text file with a shard on each line is a spec, however it was saved") {
  const Dataset data({1, 2, 3});
  const Keys expected = labels(dataset(Keys{data.paths[2], data.paths[0], data.paths[1]}));
  for (const std::string& text :
       {std::string("s2.tar\ns0.tar\ns1.tar"), cat(data.paths[2], "\rs{0..1}.tar\r"),
        std::string("\xEF\xBB\xBF# all\r\n\r\n s2.tar \r\n./s0.tar\r\ns1.tar\r\n\r\n")})
    CHECK(labels(dataset(data.folder.write("shards.TXT", text))) == expected);
  CHECK(Loader(dataset(data.folder / "s*"), as_rank(0, 2)).length() == 3);  // A glob passes the list over.
  const auto fault = [&](std::string_view text) {
    return read_until_error(dataset(data.folder.write("bad.txt", text))).error;
  };
  CHECK(fault("s0.tar\npipe:cat s1.tar\n") == Mentions("bad.txt, line 2", "pipe:"));
  CHECK(fault("\n") == Mentions("names no shard"));
  CHECK(fault(std::string_view("\xff\xfes\0", 4)) == Mentions("UTF-16"));
}
