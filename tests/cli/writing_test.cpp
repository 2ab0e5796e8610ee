#include <csignal>

#include "cli/tool.hpp"

TEST_CASE("pack groups files by base name, and shuffles by its seed") {
  const TempFolder folder;
  for (int i = 0; i < 9; ++i) {
    folder.write(cat("in/d.", i % 2, "/", i, ".TXT"), cat("t", i));
    folder.write(cat("in/d.", i % 2, "/", i, ".cls"), cat(i));
  }
  folder.write("in/README", "");
  folder.write("in/.git/a.txt", "");
  const auto packed = [&](const std::string& name, const Keys& flags) {
    const Outcome outcome =
        tool(Keys{"pack", folder / "in", folder / (name + "/s-%d.tar"), "--max-samples", "4"} + flags);
    CHECK(outcome.err == Mentions("'README'"));
    CHECK(outcome.out == Mentions("s-0.tar: 3 samples", "s-2.tar: 3 samples"));
    return contents(folder / name);
  };
  const Keys in_order = packed("plain", {"--no-shuffle"});
  CHECK(in_order.at(1) == "d.0/2 cls=2 txt=t2");
  CHECK(sorted(packed("a", {})) == in_order);
  CHECK(packed("b", {}) == contents(folder / "a"));
  CHECK(packed("c", {"--seed", "1"}) != contents(folder / "a"));
  CHECK(tool({"pack", folder / "in", folder / "a/s-%d.tar"}).err ==
        Mentions("s-0.tar exists", "--overwrite"));
  CHECK(packed("a", {"--no-shuffle", "--overwrite"}) == in_order);
}

TEST_CASE("pack numbers one folder for each class") {
  const TempFolder folder;
  for (const char* name : {"in/dog/a.v2.JPEG", "in/cat/b.png", "in/cat/c.jpg"}) folder.write(name, "x");
  REQUIRE(tool({"pack", folder / "in", folder / "pets-%d.tar"}).status == 0);
  CHECK(sorted(contents(folder / "pets-0.tar")) ==
        Keys{"cat/b cls=0 png=x", "cat/c cls=0 jpg=x", "dog/a_v2 cls=1 jpg=x"});
  CHECK(nlohmann::json::parse(read_file(folder / "pets.classes.json")) == Keys{"cat", "dog"});
}

TEST_CASE("reshard mends split samples, and keeps repeated keys apart") {
  const TempFolder folder;
  folder.write("in/a.tar",
               tar_of({{"a.txt", "1"}, {"b.cls", "2"}, {"a.cls", "3"}, {"b.txt", "4"}, {"a.txt", "5"}}));
  folder.write("in/b.tar", tar_of({{"a.cls", "6"}}));
  REQUIRE(tool({"reshard", folder / "in", folder / "out/s-%d.tgz"}).status == 0);
  CHECK(contents(folder / "out") == Keys{"a cls=3 txt=1", "b cls=2 txt=4", "a txt=5", "a cls=6"});
}

TEST_CASE("reshard evens out sizes under either limit, and can shuffle everything") {
  const Dataset data({70, 3, 28});
  const TempFolder out;
  REQUIRE(tool(Keys{"reshard", data.folder.path(), out / "s-%d.tar", "--shuffle"} +
               GENERATE(Keys{"--max-samples", "30"}, Keys{"--max-bytes", "60000"}))
              .status == 0);
  CHECK(sorted(contents(out.path())) == sorted(contents(data.folder.path())));
  for (int shard = 0; shard < 4; ++shard) {
    const Keys keys = labels(dataset(out / cat("s-", shard, ".tar")));
    CHECK((keys.size() == 25 || keys.size() == 26));
    CHECK(sorted(keys).front()[0] != sorted(keys).back()[0]);
  }
}

TEST_CASE("a killed writer leaves only whole shards") {
  const Dataset data({600}, 20'000);
  const TempFolder out;
  Process writer({program("wds"), "reshard", data.paths[0], out / "s-%03d.tar.xz", "--max-samples", "10"});
  REQUIRE(eventually([&] { return std::filesystem::exists(out / "s-002.tar.xz"); }));
  writer.signal(SIGKILL);
  writer.wait();
  CHECK(labels(dataset(Shards(out.path()).allow_unfinished())).size() % 10 == 0);
}

TEST_CASE("no command overwrites its own input, however the two are spelled") {
  const Dataset data({5, 5, 5});
  const Keys before = contents(data.folder.path());
  const TempFolder links;
  std::filesystem::create_directory_symlink(data.folder.path(), links / "folder");
  std::filesystem::create_symlink(data.paths[2], links / "other.tar");
  for (const Keys& command : {Keys{"reshard", data.folder.path(), data.folder / "s%d.tar"},
                              Keys{"reshard", data.paths[1], data.folder / "./s%01d.tar"},
                              Keys{"reshard", data.folder.path(), links / "folder/s%d.tar"},
                              Keys{"reshard", links / "other.tar", data.folder / "s%d.tar"},
                              Keys{"pack", data.folder.path(), data.folder / "s%d.tar"}}) {
    const Outcome outcome = tool(command + Keys{"--overwrite", "--max-samples", "2"});
    CHECK(outcome.status != 0);
    CHECK(outcome.err == Mentions("is an input", "another folder"));
    CHECK(contents(data.folder.path()) == before);
  }
  CHECK(tool({"reshard", data.folder.path(), data.folder / "s%02d.tar", "--overwrite"}).err ==
        Mentions("another series", "another folder"));
  CHECK(tool({"reshard", data.folder.path(), data.folder / "t%d.tar", "--overwrite"}).status == 0);
}

TEST_CASE("pack and reshard prepare JPEGs, and bench says when that would help") {
  const TempFolder folder;
  const Bytes large = picture_file("jpg", picture(1100, 40));
  const Bytes mask = picture_file("png", picture(1100, 40, 1));
  for (int i = 0; i < 3; ++i) {
    for (const char* field : {"jpg", "seg.jpg"})
      folder.write(cat("in/", i, ".", field), std::string(large.view()));
    folder.write(cat("in/", i, ".png"), std::string(mask.view()));
    folder.write(cat("in/", i, ".cls"), "1");
  }
  const auto advice = [&](const std::string& name, const std::string& job = "train") {
    return tool_json({"bench", folder / name, "--job", job}).at(0).at("preparation").get<std::string>();
  };
  const auto reshard = [&](const std::string& from, const std::string& to, const Keys& flags) {
    return tool(Keys{"reshard", folder / from, folder / (to + "/s-%d.tar")} + flags);
  };
  REQUIRE(tool({"pack", folder / "in", folder / "marked/s-%d.tar", "--restart-markers"}).status == 0);
  const Sample marked = samples_of(folder / "marked").at(0);
  CHECK(marked["jpg"].bytes().view() != large.view());
  CHECK(psnr(image::decode(marked["seg.jpg"].bytes()), image::decode(large)) == 100);
  CHECK(advice("marked") == Mentions("--max-side"));

  REQUIRE(reshard("marked", "small", {"--max-side", "110", "--quality", "80"}).status == 0);
  const Sample small = samples_of(folder / "small").at(0);
  CHECK(image::dimensions(small["jpg"].bytes()) == image::Size(110, 4));
  CHECK(small["seg.jpg"].bytes().view() == marked["seg.jpg"].bytes().view());
  CHECK(small["png"].bytes().view() == mask.view());
  REQUIRE(reshard("small", "smaller", {"--max-side", "55"}).status == 0);
  for (const char* name : {"small", "smaller"}) {
    CHECK(samples_of(folder / name).at(0)["original_size.json"].bytes().view() ==
          R"({"jpg":{"height":40,"width":1100}})");
  }
  CHECK(!marked.fields.contains("original_size.json"));
  CHECK(advice("small", "recipe") == Mentions("--restart-markers"));
  CHECK(advice("small", "multicrop").empty());

  REQUIRE(reshard("marked", "both",
                  {"--max-side", "110", "--restart-markers", "--photo", "jpg", "--photo", "seg.jpg"})
              .status == 0);
  CHECK(image::dimensions(samples_of(folder / "both").at(0)["seg.jpg"].bytes()).width == 110);
  CHECK(advice("both").empty());
  CHECK(reshard("marked", "wrong", {"--quality", "80", "--photo", "jpeg"}).err ==
        Mentions("cls, jpg, png, seg.jpg"));

  folder.write("in/1.jpg", std::string(large.view().substr(0, 2000)));
  REQUIRE(tool({"pack", folder / "in", folder / "cut/s-%d.tar"}).status == 0);
  CHECK(reshard("cut", "failed", {"--restart-markers"}).err == Mentions("key '1'", "truncated"));
  CHECK(reshard("cut", "rest", {"--restart-markers", "--on-error", "skip"}).err ==
        Mentions("skipping", "key '1'"));
  CHECK(sorted(listed_keys({folder / "rest"})) == Keys{"0", "2"});

  const Keys pack{"pack", folder / "in", folder / "direct/s-%d.tar", "--restart-markers"};
  CHECK(tool(pack).err == Mentions("key '1'", "truncated", "--on-error skip"));
  CHECK(tool(pack + Keys{"--on-error", "skip"}).err == Mentions("skipping", "key '1'"));
  CHECK(sorted(listed_keys({folder / "direct"})) == Keys{"0", "2"});
}

TEST_CASE("--overwrite leaves the files that a first run would") {
  const TempFolder folder;
  for (const char* name : {"cat/a.jpg", "cat/b.jpg", "dog/c.jpg", "dog/d.png"})
    folder.write(cat("old/", name), "x");
  folder.write("new/e.txt", "x");
  REQUIRE(tool({"pack", folder / "old", folder / "again/s-%d.tar", "--max-samples", "1"}).status == 0);
  for (const char* lost : {"again/s-0.tar", "again/s-2.tar"}) std::filesystem::remove(folder / lost);
  CHECK(tool({"pack", folder / "new", folder / "again/s-%d.tar"}).err == Mentions("s-1.tar exists"));
  for (const char* name : {"again/s-%d.tar", "first/s-%d.tar"})
    REQUIRE(tool({"pack", folder / "new", folder / name, "--overwrite"}).status == 0);
  CHECK(shell(folder, "diff -r again first").empty());
}

TEST_CASE("a class keeps its number in a second set, and through reshard") {
  const TempFolder folder;
  for (const char* name :
       {"train/ant/a.jpg", "train/bee/b.jpg", "train/cat/c.jpg", "val/ant/d.jpg", "val/cat/e.jpg"})
    folder.write(name, "x");
  REQUIRE(tool({"pack", folder / "train", folder / "out/train-%d.tar"}).status == 0);
  const Keys val{"pack", folder / "val", folder / "out/val-%d.tar"};
  CHECK(tool(val).err == Mentions("'cat'", "train.classes.json", "--classes"));
  REQUIRE(tool(val + Keys{"--classes", folder / "out/train.classes.json"}).status == 0);
  REQUIRE(tool({"reshard", folder / "out", folder / "all/s-%d.tar"}).status == 0);
  CHECK(read_file(folder / "all/s.classes.json") == read_file(folder / "out/train.classes.json"));
  REQUIRE(tool({"pack", folder / "val", folder / "alone/val-%d.tar"}).status == 0);
  CHECK(tool({"reshard", folder / "all", folder / "alone", folder / "mixed/s-%d.tar"}).err ==
        Mentions("'bee'", "'cat'", "--classes"));
}

TEST_CASE("check counts the photos that EXIF data turns") {
  const TempFolder folder;
  const std::string plain(picture_file("jpg", picture(8, 8)).view());
  for (const char orientation : {'\1', '\3', '\6'}) {
    std::string exif(
        "\xff\xe1\0\x22"
        "Exif\0\0II*\0\x08\0\0\0\1\0\x12\1\3\0\1\0\0\0?\0\0\0\0\0\0\0",
        36);
    exif[exif.find('?')] = orientation;
    folder.write(cat("in/", int{orientation}, ".jpg"), cat(plain.substr(0, 2), exif, plain.substr(2)));
  }
  REQUIRE(tool({"pack", folder / "in", folder / "out/s-%d.tar", "--max-samples", "1"}).status == 0);
  const nlohmann::json problems = tool_json({"check", folder / "out"}).at(0).at("problems");
  REQUIRE(problems.size() == 1);
  CHECK(problems[0]["kind"] == "exif_rotation");
  CHECK(problems[0]["count"] == 2);
}
