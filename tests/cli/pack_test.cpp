#include "cli/tool.hpp"

namespace {

/// Packs the folder "in", requires that `check` accepts the result, and returns its samples in their stored
/// order.
Keys packed_and_checked(const TempFolder& folder, const Keys& flags = {}, Outcome* outcome = nullptr) {
  std::filesystem::remove_all(folder / "out");
  const Outcome packing = tool(Keys{"pack", folder / "in", folder / "out/s-%d.tar", "--no-shuffle"} + flags);
  INFO(packing.err);
  REQUIRE(packing.status == 0);
  const Outcome checking = tool({"check", folder / "out", "--no-decode"});
  INFO(checking.out);
  CHECK(checking.status == 0);
  if (outcome != nullptr) *outcome = packing;
  return contents(folder / "out");
}

std::string refusal(const TempFolder& folder, const Keys& flags = {}) {
  const Outcome outcome = tool(Keys{"pack", folder / "in", folder / "refused/s-%d.tar"} + flags);
  CHECK(outcome.status != 0);
  CHECK((!std::filesystem::exists(folder / "refused") || folder.names("refused").empty()));
  return outcome.err;
}

void write_named(const TempFolder& folder, const Keys& names) {
  for (const std::string& name : names) folder.write("in/" + name, "x");
}

Keys with_table(const TempFolder& folder, const std::string& table, const Keys& flags = {}) {
  return Keys{"--manifest", folder.write("table.csv", table)} + flags;
}

}  // namespace

TEST_CASE("photos with dots in their names stay apart, and strays are reported") {
  const TempFolder folder;
  write_named(folder, {"IMG 2021.03.04.jpg", "IMG 2021.03.05.jpg", "IMG 2021_03_05.JPG", "ok.JPEG",
                       "St.Louis.jpeg", "St.Paul.png", "metadata.csv", "README.md", "notes.txt"});
  std::filesystem::create_directory_symlink(folder / "in", folder / "in/again");
  Outcome outcome;
  CHECK(packed_and_checked(folder, {}, &outcome) == Keys{"IMG 2021_03_04 jpg=x", "IMG 2021_03_05 jpg=x",
                                                         "IMG 2021_03_05_ jpg=x", "St_Louis jpg=x",
                                                         "St_Paul png=x", "ok jpg=x"});
  CHECK(outcome.err == Mentions("'metadata.csv'", "--manifest", "'README.md'", "'notes.txt'", "'again'"));
  CHECK(outcome.out == Mentions("png (only in 1 of them)", "wds ls '" + folder / "out/s.index.json'",
                                R"(.fields("jpg;png").decode("rgb8"))"));
}

TEST_CASE("a middle part that several samples have names a field") {
  const TempFolder folder;
  write_named(folder, {"a.jpg", "a.seg.png", "b.1.jpg", "b.1.SEG.png", "c.jpg", "d.jpg", "e.jpg"});
  CHECK(packed_and_checked(folder) ==
        Keys{"a jpg=x seg.png=x", "b_1 jpg=x seg.png=x", "c jpg=x", "d jpg=x", "e jpg=x"});
  write_named(folder, {"c.edited.jpg"});
  CHECK(refusal(folder) == Mentions("'c.edited.jpg'", "--dots names", "--dots fields"));
  CHECK(packed_and_checked(folder, {"--dots", "fields"}).at(2) == "c edited.jpg=x jpg=x");
  write_named(folder, {"a.JSON.gz"});
  const Keys by_names = packed_and_checked(folder, {"--dots", "names"});
  CHECK(by_names.size() == 8);
  CHECK(by_names.at(0).starts_with("a jpg=x json.gz="));
}

TEST_CASE("files beside what look like classes ask for a layout") {
  const TempFolder folder;
  write_named(folder, {"cat/a.jpg", "dog/b.jpg", "c.jpg", "d.jpg"});
  CHECK(refusal(folder) == Mentions("--layout classes", "--layout samples"));
  CHECK(packed_and_checked(folder, {"--layout", "samples"}).size() == 4);
}

TEST_CASE("texts and tables are samples where the folder consists of them") {
  const TempFolder folder;
  const std::string extension = GENERATE("txt", "csv");
  write_named(folder, {"a." + extension, "b." + extension, "Readme.txt"});
  CHECK(packed_and_checked(folder) == Keys{cat("a ", extension, "=x"), cat("b ", extension, "=x")});
}

#ifdef WDS_HAS_LIBCSV

TEST_CASE("more files than one sorted run holds keep their order") {
  const TempFolder folder;
  write_named(folder, {"a.jpg"});
  std::string table = "path,n,filler\n";
  for (int row = 0; row < 3000; ++row) table += cat("a.jpg,", row, ",", std::string(3000, 'x'), "\n");
  const Keys samples = packed_and_checked(folder, with_table(folder, table, {"--class-column", "n"}));
  REQUIRE(samples.size() == 3000);
  for (const int row : {1, 1500, 2999})
    CHECK(samples[row].starts_with(cat("a#wds-", row + 1, " cls=", row, " ")));
}

TEST_CASE("a table gives the same samples however it was saved") {
  const TempFolder folder;
  write_named(folder, {"d/a.1.JPEG", "d/b.png"});
  const Keys flags{"--text-column", "caption", "--class-column", "label"};
  const Keys expected{R"(d/b cls=1 json={"id":"007","score":1.5} png=x txt=two
lines, "quoted")",
                      R"(d/a_1 cls=0 jpg=x json={"id":"8","score":null} txt=a 5" nail)"};
  for (const char* table :
       {"file_name,caption,label,id,score\nd/b.png,\"two\nlines, \"\"quoted\"\"\",dog,007,1.5\nd/a.1.JPEG,a "
        "5\" nail,cat,8,",
        "\xEF\xBB\xBF\r\nFile Name;CAPTION;Label;id;score;\r\n;;;;;\r\nD\\B.PNG;\"two\r\nlines, "
        "\"\"quoted\"\"\";dog;007;1.5;\r\n"
        "\r\n.\\d\\a.1.jpeg;\"a 5\"\" nail\";cat;8;;\r\n",
        "image\tcaption\tlabel\tid\tscore\rd/b.png\t\"two\rlines, "
        "\"\"quoted\"\"\"\tdog\t007\t1.5\rd/a.1.JPEG\ta 5\" nail\tcat\t8\t\r",
        R"({"path": "d/b.png", "caption": "two\nlines, \"quoted\"", "label": "dog", "id": "007", "score": 1.5}

              {"path": "d/a.1.JPEG", "caption": "a 5\" nail", "label": "cat", "id": "8", "score": null})"}) {
    CAPTURE(table);
    CHECK(packed_and_checked(folder, with_table(folder, table, flags)) == expected);
    CHECK(nlohmann::json::parse(read_file(folder / "out/s.classes.json")) == Keys{"cat", "dog"});
  }
}

TEST_CASE("several columns of paths give several fields, and several rows may name one file") {
  const TempFolder folder;
  write_named(folder, {"a.jpg", "m/a.png", "a.json"});
  const std::string table =
      cat("mask_path,image_path,n,note\nm/a.png,a.jpg,3.0,a.json\n,", folder / "in/a.jpg", ",-1,a.json\n");
  CHECK(packed_and_checked(folder,
                           with_table(folder, table, {"--class-column", "n", "--text-column", "note"})) ==
        Keys{"a cls=3 jpg=x mask.png=x txt=a.json", "a#wds-2 cls=-1 jpg=x txt=a.json"});
  CHECK(packed_and_checked(folder, with_table(folder, "note,n\na.json,1\n", {"--path-column", "Note"})) ==
        Keys{R"(a file.json=x json={"n":1})"});
}

TEST_CASE("all rows that name one photo land in one fold") {
  const TempFolder folder;
  std::string table = "path,caption\n";
  for (int row = 0; row < 90; ++row) table += cat(row % 30, ".jpg,", row % 30, "\n");
  for (int photo = 0; photo < 30; ++photo) write_named(folder, {cat(photo, ".jpg")});
  packed_and_checked(folder, with_table(folder, table, {"--text-column", "caption", "--max-samples", "40"}));
  const Pipeline<Sample> all = dataset(folder / "out");
  for (const std::uint64_t salt : {0, 1}) {
    std::map<std::string, int> rows;
    for (const std::string& key : labels(all.held_out(0.3, salt))) ++rows[key.substr(0, key.find('#'))];
    CHECK((rows.size() > 2 && rows.size() < 20));
    for (const auto& [photo, count] : rows) CHECK(count == 3);
    if (salt == 0) CHECK(Loader(all.held_out(0.3)).length() == 3 * rows.size());
  }
  CHECK(IndexedDataset(folder / "out").find("7#wds-3").value_or(Sample()).key == "7#wds-3");
}

TEST_CASE("a column of numbers gives numbers, or an error that names the odd cell") {
  const TempFolder folder;
  write_named(folder, {"a.jpg"});
  const auto table = [&](const Keys& cells, const char* delimiter = ",", const Keys& flags = {}) {
    return with_table(
        folder, cat("path", delimiter, "n\na.jpg", delimiter, join(cells, cat("\na.jpg", delimiter))), flags);
  };
  const auto values = [&](const Keys& flags) {
    Keys found;
    for (const std::string& line : packed_and_checked(folder, flags))
      found.push_back(line.substr(line.find(':') + 1, line.size() - line.find(':') - 2));
    return join(found, " ");
  };
  CHECK(values(table({"1.5", "NaN", "-inf", "n/a", "", ".5"})) == "1.5 NaN -Infinity null null 0.5");
  CHECK(values(table({"0,5", "2", "1,234"}, ";")) == "0.5 2 1.234");
  CHECK(values(table({"12", "007", "13"})) == R"("12" "007" "13")");
  CHECK(values(table({"NA", "DE"})) == R"("NA" "DE")");
  CHECK(values(table({"1", "2", "x"}, ",", {"--keep-text", "n"})) == R"("1" "2" "x")");
  CHECK(refusal(folder, table({"1", "2", "x"})) == Mentions("line 4", "'x'", "--keep-text 'n'"));
  CHECK(refusal(folder, table({"1", "1,234"}, ";")) == Mentions("line 3", "thousands"));
  CHECK(refusal(folder, table({"1", "\"2,5\""})) == Mentions("line 3", "a fraction or a list"));
  CHECK(refusal(folder, table({"0,5", "1.234"}, ";")) == Mentions("line 3", "decimal comma"));
  CHECK(refusal(folder, table({"2", "10", "n/a"}, ",", {"--class-column", "n"})) ==
        Mentions("line 4", "'n/a'"));
  CHECK(values(with_table(folder, R"({"path": "a.jpg", "n": NaN})")) == "NaN");
  CHECK(values(with_table(folder, R"({"path": "a.jpg", "n": 123456789012345678901})")) ==
        "123456789012345678901");
}

TEST_CASE("a name is the same in either Unicode form, and a class of one row is warned of") {
  const TempFolder folder;
  write_named(folder, {"e\u0301.jpg"});
  Outcome outcome;
  const std::string table = "path,label\n\u00c9.jpg,caf\u00e9\n\u00e9.jpg,cafe\u0301\n\u00e9.jpg,cfa\n";
  CHECK(packed_and_checked(folder, with_table(folder, table, {"--class-column", "label"}), &outcome).size() ==
        3);
  CHECK(nlohmann::json::parse(read_file(folder / "out/s.classes.json")) == Keys{"caf\u00e9", "cfa"});
  CHECK(outcome.err == Mentions("the classes 'cfa';"));
  write_named(folder, {"caf\u00e9/a.jpg", "cafe\u0301/b.jpg", "tea/c.jpg"});
  packed_and_checked(folder);
  CHECK(nlohmann::json::parse(read_file(folder / "out/s.classes.json")) == Keys{"caf\u00e9", "tea"});
}

TEST_CASE("titles and comments are passed over") {
  const TempFolder folder;
  write_named(folder, {"a.jpg"});
  for (const char* table :
       {"Photos, \"2024\nImage\n\npath;caption\na.jpg;hi\n", "sep=|\nTitle|\npath|caption\na.jpg|hi\n",
        "# path,caption\n\n// b\n{\"path\": \"a.jpg\", \"caption\": \"hi\"}\n# end\n"}) {
    CHECK(packed_and_checked(folder, with_table(folder, table, {"--text-column", "caption"})) ==
          Keys{"a jpg=x txt=hi"});
  }
  CHECK(packed_and_checked(folder, with_table(folder, "#,path\n1,a.jpg\n")) ==
        Keys{R"(a jpg=x json={"#":1})"});
  CHECK(refusal(folder, with_table(folder, "Title\npath\nb.jpg\n")) == Mentions("line 3", "'b.jpg'"));
}

TEST_CASE("what is wrong with a table is named with its line, before anything is written") {
  const TempFolder folder;
  write_named(folder, {"a.jpg"});
  folder.write("outside.jpg", "");
  const auto fault = [&](const std::string& table, const Keys& flags = {}) {
    return refusal(folder, with_table(folder, table, flags));
  };
  CHECK(fault("path\nb.jpg\na.jpg\nc\x1b.jpg\n") ==
        Mentions("line 2", "'b.jpg'", "line 4", "'c\\x1b.jpg'", "2 in all"));
  CHECK(fault("path,text\na.jpg,one, two\n") == Mentions("line 2", "3 cells", "quotes"));
  CHECK(fault("path,text\n\na.jpg\n") == Mentions("line 3", "1 cells"));
  CHECK(fault("path,text\na.jpg,\"open\na.jpg,b\n") == Mentions("line 2", "never closed"));
  CHECK(fault("path\ttext\na.jpg\t\"No,\" he said\n") == Mentions("line 2", "--no-quotes"));
  CHECK(fault("path\ttext\na.jpg\t\"Go\na.jpg\tsaid he.\"\n") == Mentions("line 3", "--no-quotes"));
  CHECK(fault("path,text\na.jpg,caf\xe9\n") == Mentions("line 2", "UTF-8"));
  CHECK(fault("path;text,more\na.jpg;b\n") == Mentions("line 1", "--delimiter"));
  CHECK(fault("path,Path\na.jpg,a.jpg\n") == Mentions("line 1", "two columns"));
  CHECK(fault("name,n\na.jpg,1\n") == Mentions("--path-column", "'name', 'n'"));
  CHECK(fault("path\n../outside.jpg\n") == Mentions("line 2", "outside"));
  CHECK(fault("path\n") == Mentions("no rows"));
  CHECK(fault("{\"path\": \"a.jpg\"}\n{\"path\": \n") == Mentions("line 2", "JSON"));
  CHECK(fault("path,n\na.jpg,1\n", {"--text-column", "caption"}) ==
        Mentions("no column 'caption'", "'path', 'n'"));
  CHECK(fault("path,n\na.jpg,1\na.jpg,\n", {"--class-column", "n"}) == Mentions("line 3", "no class"));
  CHECK(fault("path,n\na.jpg,Cat\na.jpg,cat\n", {"--class-column", "n"}) ==
        Mentions("line 3", "'Cat' in line 2"));
  CHECK(fault("path,n\na.jpg,\u00c9a\na.jpg,\u00e9a.\n", {"--class-column", "n"}) ==
        Mentions("line 3", "is spelled"));
  CHECK(packed_and_checked(folder, with_table(folder, "path\tt\na.jpg\t\"No,\" he said\n",
                                              {"--no-quotes", "--text-column", "t"})) ==
        Keys{"a jpg=x txt=\"No,\" he said"});
}

TEST_CASE("classes keep the numbers of a list, and ids find their files") {
  const TempFolder folder;
  write_named(folder, {"ant/1.jpg", "cat/2.jpg"});
  const Keys flags{"--classes", folder.write("classes.json", R"(["cat", "bee", "ant"])")};
  const Keys expected{"ant/1 cls=2 jpg=x", "cat/2 cls=0 jpg=x"};
  CHECK(packed_and_checked(folder, flags) == expected);
  const Keys columns{"--path-column", "id", "--class-column", "kind"};
  CHECK(packed_and_checked(folder, with_table(folder, "id,kind\nant/1,ant\ncat/2,cat\n", flags + columns)) ==
        expected);
  write_named(folder, {"dog/3.jpg"});
  CHECK(refusal(folder, flags) == Mentions("lacks the class 'dog'"));
  write_named(folder, {"images/a.jpg", "masks/a.png"});
  CHECK(refusal(folder) == Mentions("do not look like classes", "--manifest"));
}

#else

TEST_CASE("a build without libcsv says so, and takes JSON Lines") {
  const TempFolder folder;
  write_named(folder, {"a.jpg"});
  CHECK(refusal(folder, with_table(folder, "file_name,caption\na.jpg,hi\n")) ==
        Mentions("libcsv", "JSON Lines"));
  const std::string lines = folder.write("table.jsonl", R"({"file_name": "a.jpg", "caption": "hi"})");
  CHECK(packed_and_checked(folder, {"--manifest", lines, "--text-column", "caption"}) ==
        Keys{"a jpg=x txt=hi"});
}

#endif

TEST_CASE("earlier shards in the folder are not packed, and reshard keeps what pack has noted") {
  const TempFolder folder;
  write_named(folder, {"a.jpg", "a.txt", "b.jpg", "b.txt", "c.jpg"});
  for (const char* name : {"in/out/train-%d.tar", "in/out/val-%d.tar", "in/out/val-%d.tar"})
    REQUIRE(tool({"pack", folder / "in", folder / name, "--overwrite"}).status == 0);
  CHECK(contents(folder / "in/out/val-0.tar").size() == 3);
  REQUIRE(tool({"reshard", folder / "in/out/val-0.tar", folder / "again/s-%d.tar"}).status == 0);
  CHECK(tool({"check", folder / "again", "--no-decode"}).status == 0);
  CHECK(tool({"reshard", folder / "in/out/val-0.tar", folder / "again/s-%d.tgz"}).err ==
        Mentions("another series"));
  for (const char* input : {"- <again/s-0.tar", "'pipe:cat \"again/s-0.tar\"'"}) {
    CHECK(shell(folder, cat(program("wds"), " reshard ", input,
                            " again/s-%d.tar --overwrite 2>&1 || true")) == Mentions("is an input"));
  }
}

TEST_CASE("the bytes do not depend on the threads") {
  const TempFolder folder;
  for (std::size_t i = 0; i < 60; ++i) folder.write(cat("in/", i, ".bin"), std::string(100 * i, 'x'));
  for (const char* threads : {"1", "3", "16"}) {
    const std::string out = folder / threads;
    REQUIRE(tool({"pack", folder / "in", out + "/p-%d.tar.zst", "--max-bytes", "50000", "--threads", threads})
                .status == 0);
    REQUIRE(tool({"reshard", out + "/p.index.json", out + "/r-%d.tgz", "--max-samples", "25", "--shuffle",
                  "--threads", threads})
                .status == 0);
  }
  CHECK(shell(folder, "diff -r 1 3 && diff -r 1 16").empty());
}

TEST_CASE("an index of version 1 that is marked as unfinished is reported") {
  const std::string folder = WDS_SOURCE_DIR "/testdata/unfinished-v1";
  const Outcome outcome = tool({"check", folder, "--json"});
  CHECK(outcome.status == 1);
  const nlohmann::json problems = nlohmann::json::parse(outcome.out)["problems"];
  REQUIRE(problems.size() == 1);  // Its second sample lacks a field, which the index calls optional.
  CHECK(problems[0]["kind"] == "unfinished");
  const TempFolder out;
  for (const std::string& spec : {folder, folder + "/s.index.json"}) {
    for (const Keys& command : {Keys{"ls", spec}, Keys{"reshard", spec, out / "s-%d.tar", "--overwrite"}}) {
      const Outcome refused = tool(command);
      CHECK(refused.status == 1);
      CHECK(refused.err == Mentions("is unfinished", "--allow-unfinished"));
      CHECK(tool(command + Keys{"--allow-unfinished"}).status == 0);
    }
  }
}
