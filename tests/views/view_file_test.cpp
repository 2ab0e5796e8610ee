#include <filesystem>

#include "views/tables.hpp"

namespace {

Keys fields_and_keys(const Shards& shards, std::uint64_t epoch = 0) {
  return labels(dataset(shards).map([](const Sample& sample) {
    std::string line = sample.key;
    for (const Field& field : sample.fields) line += cat(" ", field.name, "=", field.value.bytes().view());
    return line;
  }),
                {}, epoch);
}

}  // namespace

TEST_CASE("a saved view keeps its weights, fields and joined shards, wherever it is moved or served") {
  const Dataset data({5, 3, 4});
  for (int shard = 0; shard < 3; ++shard)
    data.folder.write(cat("more/m", shard, ".tar"), tar_of({{cat(shard, "-2.cls"), "9"}}));
  write_index(data.folder / "more");
  write_index(data.paths, {.output = data.folder / "elsewhere.json"});
  const Shards view = weighted_by(data.folder / "elsewhere.json", data.keys,
                                  [](std::size_t n) { return 0.75 * static_cast<double>(n); })
                          .without({"1-1", "1-2"})
                          .with_table(table_of({"key", "text"}, {{"2-3", "new"}}),
                                      {.columns = {{"txt", "text"}}, .missing = Missing::keep})
                          .joined_with(data.folder / "more", {Missing::keep, {"cls"}});
  const Keys expected = fields_and_keys(view, 3);
  REQUIRE(join(expected) == Mentions("2-3 cls=3 txt=new", "0-2 cls=9"));
  view.save(data.folder / "top.view.json");

  const TempFolder moved;
  std::filesystem::copy(data.folder.path(), moved.path(), std::filesystem::copy_options::recursive);
  std::filesystem::remove(data.paths[0]);
  Server server(moved);
  for (const std::string& spec : {moved / "top.view.json", server.url("top.view.json")}) {
    CHECK(fields_and_keys(spec, 3) == expected);
    CHECK(IndexedDataset(spec).find("2-3")->fields["txt"].bytes().view() == "new");
  }

  // A view of a view may replace it, even under a loader that runs.
  Loader running(dataset(moved / "top.view.json"));
  REQUIRE(running.length() == expected.size());
  Shards(moved / "top.view.json").only({"2-3"}).save(moved / "top.view.json");
  CHECK(times_of(fields_and_keys(moved / "top.view.json")).size() == 1);
  CHECK(labels(running.epoch(3)).size() == expected.size());
  CHECK(error_of<UsageError>([&] { view.save(moved / "top.view"); }) == Mentions("top.view.json"));
  CHECK(error_of<UsageError>([&] { Shards(moved / "s0.tar").save(moved / "elsewhere.json"); }) ==
        Mentions("is no view"));
}

TEST_CASE("a view whose shard has changed is stale") {
  const Dataset data({4, 4});
  const bool is_indexed = GENERATE(false, true);
  if (is_indexed) write_index(data.paths);
  Shards(data.paths).only({"0-1", "1-2"}).save(data.folder / "top.view.json");
  data.folder.write("s1.tar", GENERATE(numbered_tar("7", 4), numbered_tar("1", 5)));
  if (is_indexed) write_index(data.paths);
  for (const auto& samples :
       {dataset(data.folder / "top.view.json"), global_shuffle(data.folder / "top.view.json")})
    CHECK(error_of<DataError>([&] { labels(samples); }) ==
          Mentions("top.view.json", "stale", "s1.tar", "make the view again"));
}

TEST_CASE("a damaged view is an error, and never other samples") {
  const Dataset data({20, 9});
  const std::string path = data.folder / "v.json";
  weighted_by(data.paths, data.keys, [](std::size_t n) { return static_cast<double>(n % 3); }).save(path);
  const Keys expected = sorted(labels(dataset(path)));
  const std::string bin = nlohmann::json::parse(read_file(path))["data"];
  for (const std::string& name : {std::string("v.json"), bin}) {
    const std::string whole = read_file(data.folder / name);
    for (std::size_t at = 0; at < whole.size(); ++at) {
      std::string changed = whole;
      changed[at] = static_cast<char>(changed[at] ^ 1);
      data.folder.write(name, changed);
      CAPTURE(changed);
      Keys found = expected;
      error_of([&] { found = sorted(labels(dataset(path))); });
      REQUIRE(found == expected);
    }
    data.folder.write(name, whole);
  }
  std::filesystem::remove(data.folder / bin);
  CHECK(error_of<NotFoundError>([&] { labels(dataset(path)); }) ==
        Mentions("v.json", bin, "copy that along"));
  data.folder.write("v.json", R"({"wds_view_version": 2})");
  CHECK(error_of<DataError>([&] { labels(dataset(path)); }) == Mentions("upgrade libwds"));
}

TEST_CASE("a filter takes a bit for each sample, and a rank fetches only its own part") {
  const Dataset data({800, 800, 800, 800});
  write_index(data.paths);
  Shards(data.paths)
      .only(those(data.keys, [](std::size_t n) { return n % 200 == 0; }))
      .save(data.folder / "v.json");
  const std::string text = read_file(data.folder / "v.json");
  CHECK(text.find("wids_version") == std::string::npos);  // So readers of indexes refuse it.
  CHECK(read_file(data.folder / nlohmann::json::parse(text)["data"].get<std::string>()).size() == 3200 / 8);
  Server server(data.folder);
  CHECK(labels(dataset(server.url("v.json")), as_rank(2, 4)) == Keys{"2-0", "2-200", "2-400", "2-600"});
  Keys parts;
  std::set<std::string> others;
  for (const Request& request : server.requests()) {
    if (request.target.starts_with("/v.") && request.target.ends_with(".bin")) {
      parts.push_back(request.header("range"));
    } else if (!request.target.ends_with(".json")) {
      others.insert(request.target);
    }
  }
  CHECK(parts == Keys{"bytes=200-299"});
  CHECK(others.size() == 2);  // Its shard, and that one's offsets.
}

TEST_CASE("a view of version 1 gives what it gave when it was saved") {
  const std::string folder = WDS_SOURCE_DIR "/testdata/view-v1/";
  const auto expected = nlohmann::json::parse(read_file(folder + "passes.json")).get<std::vector<Keys>>();
  REQUIRE(expected.size() == 2);
  for (std::size_t pass = 0; pass < expected.size(); ++pass)
    CHECK(fields_and_keys(folder + "top.view.json", pass) == expected[pass]);
}
