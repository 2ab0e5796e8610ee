#include "cli/tool.hpp"

TEST_CASE("ls describes each field, in stored order") {
  const TempFolder folder;
  const Array red(DType::uint8, {1, 2, 3}, Bytes::copy_of("\xc8\x1e\x3c\xc8\x1e\x3c"));
  const std::string png(picture_file("png", red).view());
  const std::string path =
      folder.write("x.tar", tar_of({{"d/a.cls", "7"}, {"d/a.png", png}, {"\x1b[2J.bin", "x"}}));
  const nlohmann::json image{
      {"size", png.size()}, {"dtype", "uint8"}, {"shape", {1, 2, 3}}, {"mean", {200, 30, 60}}};
  CHECK(tool_json({"ls", path, "--decode", "rgb8"})[0] ==
        nlohmann::json{{"key", "d/a"},
                       {"url", path},
                       {"fields", {{"cls", {{"size", 1}, {"value", 7}}}, {"png", image}}}});
  CHECK(tool({"ls", path}).out ==
        cat("d/a\t", path, "\tcls:1 png:", png.size(), "\n\\x1b[2J\t", path, "\tbin:1\n"));
}

TEST_CASE("the exit status tells bad data from a wrong call") {
  const Dataset data({2});
  const Outcome missing = tool({"ls", data.paths[0], data.folder / "none.tar"});
  CHECK(missing.status == 1);
  CHECK(missing.out == Mentions("0-0", "0-1"));
  CHECK(missing.err == Mentions("none.tar"));
  for (const Keys& wrong : std::vector<Keys>{
           {"--split", "odd"}, {"--workers", "0"}, {"--seed", "-1"}, {"--rank", "1"}, {"--decode", "bgr"}}) {
    CHECK(tool(Keys{"ls", data.paths[0]} + wrong).status == 2);
  }
  CHECK(run({"sh", "-c", R"("$0" ls "$1" > /dev/full)", program("wds"), data.paths[0]}).status == 1);
}

TEST_CASE("ls goes on from its saved state in a new process") {
  const Dataset data({9, 14});
  const Keys call{data.folder.path(), "--shuffle", "5", "--seed", "3", "--rank", "0", "--world-size", "2"};
  const std::string state = data.folder / "state.json";
  const Keys first = listed_keys(call + Keys{"--epoch", "2", "--limit", "5", "--save-state", state});
  CHECK(first.size() == 5);
  CHECK(first + listed_keys(call + Keys{"--resume", state}) == listed_keys(call + Keys{"--epoch", "2"}));
}

TEST_CASE("bench counts every sample of each job, and names a limit") {
  const TempFolder folder;
  const std::string path = picture_shard(folder, "x.tar", 60);
  for (const char* job : {"raw", "train", "eval"}) {
    const nlohmann::json result = tool_json({"bench", path, "--job", job})[0];
    CHECK(result["samples"] == 60);
    CHECK(result["samples_per_second"] > 0);
    CHECK(!result["advice"].get<std::string>().empty());
    if (job != std::string("raw")) CHECK(result["bytes"] == 60 * (224 * 224 * 3 + 8));
  }
}

TEST_CASE("bench reports its own peak memory, however large its parent is") {
  const Dataset data({3});
  const std::string ballast(std::size_t{600} << 20U, 'x');
  const std::uint64_t peak = tool_json({"bench", data.paths[0]})[0]["peak_memory"];
  CHECK(peak > 1'000'000);
  CHECK(peak < ballast.size());
}

TEST_CASE("plan gives a rank padding only where it has no sample for a step") {
  const Dataset data({3});
  const Warnings quiet;
  const nlohmann::json plan = tool_json({"plan", data.folder.path(), "--world-size", "4", "--batch", "2"})[0];
  std::size_t total = 0;
  for (unsigned rank = 0; rank < 4; ++rank) {
    std::size_t padding = 0;
    Loader loader(dataset(data.paths).batched(2), as_rank(rank, 4));
    for (const Batch& batch : loader.epoch(0)) padding += batch.size() - batch.real_size();
    CHECK(plan["ranks"][rank]["padding"] == padding);
    total += padding;
  }
  CHECK(total == 1);
}

TEST_CASE("plan agrees with real runs") {
  const Dataset data({30, 4, 17});
  const Warnings quiet;
  for (const auto& [flags, options] : std::vector<std::pair<Keys, DatasetOptions>>{
           {{}, {.shuffle = 3}},
           {{"--split", "shards"}, {3, Split::shards}},
           {{"--remainder", "drop"}, {3, Split::even, Remainder::drop}},
           {{"--remainder", "keep"}, {3, Split::even, Remainder::keep}}}) {
    const nlohmann::json plan = tool_json(Keys{"plan", data.folder.path(), "--world-size", "4", "--batch",
                                               "4", "--shuffle", "3", "--epoch", "1"} +
                                          flags)[0];
    std::set<std::size_t> step_counts;
    for (unsigned rank = 0; rank < 4; ++rank) {
      std::size_t steps = 0;
      std::size_t real = 0;
      std::size_t all = 0;
      std::set<std::string> urls;
      Loader loader(dataset(data.paths, options).batched(4), as_rank(rank, 4));
      for (const Batch& batch : loader.epoch(1)) {
        ++steps;
        real += batch.real_size();
        all += batch.size();
        urls.insert(batch.urls.begin(), batch.urls.end());
      }
      const nlohmann::json& planned = plan["ranks"][rank];
      CHECK(nlohmann::json{planned["steps"], planned["samples"], planned["padding"], planned["shards"]} ==
            nlohmann::json{steps, real, all - real, urls});
      step_counts.insert(steps);
    }
    CHECK(plan["uneven"] == (step_counts.size() > 1));
    CHECK(plan["idle_ranks"].size() == step_counts.count(0));
    CHECK(plan["with_epoch"] == nlohmann::json{{"samples", 16}, {"batches", 4}});
  }
}

TEST_CASE("plan predicts how much of the data a resampled epoch reaches") {
  const Dataset data({60, 20, 40, 40, 50, 30});
  const Warnings quiet;
  const nlohmann::json plan = tool_json({"plan", data.folder.path(), "--world-size", "2", "--batch", "10",
                                         "--split", "resample", "--shuffle", "20"})[0];
  const auto pipeline = dataset(data.paths, {20, Split::resample}).with_epoch(plan["with_epoch"]["samples"]);
  double reached = 0;
  for (std::uint64_t epoch = 0; epoch < 40; ++epoch) {
    const Keys keys = labels(pipeline, as_rank(0, 2), epoch) + labels(pipeline, as_rank(1, 2), epoch);
    reached += static_cast<double>(std::set(keys.begin(), keys.end()).size()) / 240 / 40;
  }
  CHECK(std::abs(plan["coverage"].get<double>() - reached) < 0.04);
}

TEST_CASE("check finds each kind of fault, and nothing in sound shards") {
  const Dataset data({20, 20, 20, 2, 20});
  CHECK(tool_json({"check", data.folder / "s{0..2}.tar"})[0] ==
        nlohmann::json{{"shards", 3}, {"samples", 60}, {"problems", nlohmann::json::array()}});
  REQUIRE(tool({"index", data.folder.path()}).status == 0);
  data.folder.write("s0.tar", numbered_tar("x", 20));
  data.folder.write("s1.tar", numbered_tar("1", 20).substr(0, 30'000));
  data.folder.write("t.tar", tar_of({{"a.cls", "1"},
                                     {"b.cls", "x"},
                                     {"b.txt"},
                                     {"a.txt"},
                                     {"c.txt"},
                                     {"v1.2.txt"},
                                     {"2-0.cls", "1"},
                                     {"2-0.txt"},
                                     {"e.txt"},
                                     {"e.txt"}}));
  const Outcome outcome = tool({"check", data.folder.path(), "--json"});
  CHECK(outcome.status == 1);
  Keys found;
  const nlohmann::json report = nlohmann::json::parse(outcome.out);
  for (const auto& problem : report["problems"])
    found.push_back(cat(problem["url"].get<std::string>().substr(data.folder.path().size() + 1), " ",
                        problem["kind"].get<std::string>()));
  CHECK(sorted(found) == Keys{"s0.tar stale_count", "s1.tar damaged_shard", "s3.tar uneven_shards",
                              "t.tar bad_sample", "t.tar dot_in_name", "t.tar missing_field",
                              "t.tar repeated_key", "t.tar split_sample", "t.tar undecodable_field"});
  CHECK(tool({"check", data.folder.path()}).out ==
        Mentions("the key '2-0' is also in", "to mend: run 'wds index'"));
}

TEST_CASE("show draws the pictures that the trainer would get") {
  const TempFolder folder;
  const std::string path = picture_shard(folder, "x.tar", 8);
  REQUIRE(tool({"show", path, "-o", folder / "sheet.png", "--job", "eval"}).status == 0);
  Loader loader(dataset(path).decode(image::resize_center_crop("jpg", 256, 224)));
  const Array first_cell =
      image::decode_resized(Bytes::copy_of(read_file(folder / "sheet.png")), {8, 8, 224, 224}, 224, 224);
  CHECK(psnr(first_cell, (*loader.begin())["jpg"].array()) == 100);
}

TEST_CASE("ls and plan take a global batch, and go on at another size with more shards") {
  const Dataset data({40, 33, 21, 30});
  const Keys order{"--streams=8", "--shuffle=5"};
  std::map<int, Keys> steps;
  const auto run_ranks = [&](unsigned ranks, std::ptrdiff_t shards, const Keys& flags) {
    Keys saved;
    for (unsigned rank = 0; rank < ranks; ++rank) {
      saved.push_back(data.folder / cat(ranks, "-", rank, ".json"));
      const Keys own{cat("--rank=", rank), cat("--world-size=", ranks), "--save-state", saved.back()};
      for (const auto& row : tool_json(Keys{"ls"} + Keys(data.paths.begin(), data.paths.begin() + shards) +
                                       order + own + flags)) {
        if (!row.contains("padding")) steps[row["step"]] = sorted(steps[row["step"]] + Keys{row["key"]});
      }
    }
    return saved;
  };
  const auto each = [](const char* flag, Keys files) {
    for (std::string& file : files) file.insert(0, flag);
    return files;
  };
  run_ranks(1, 3, {"--global-batch=16", "--steps=4"});
  const auto alone = std::exchange(steps, {});
  const Keys first = run_ranks(4, 3, {"--global-batch=16", "--steps=1"});
  const Keys second = run_ranks(3, 3, Keys{"--global-batch=16", "--steps=3"} + each("--resume=", first));
  CHECK(steps == alone);
  run_ranks(5, 4, Keys{"--global-batch=8"} + each("--continue-from=", second));
  Keys all;
  for (const auto& [step, keys] : steps) all = all + keys;
  CHECK(sorted(all) == sorted(data.keys));

  const auto plan = tool_json(Keys{"plan", "--world-size=3", "--global-batch=16"} + order + data.paths)[0];
  CHECK(plan["movable"] == true);
  for (const int rank : {0, 1, 2})
    CHECK(cat(plan["ranks"][rank]["batch"].dump(), " ", plan["ranks"][rank]["steps"].dump()) ==
          (rank < 2 ? "6 8" : "4 8"));
  CHECK(tool(Keys{"plan", "--world-size=2", "--batch=4"} + data.paths).out ==
        Mentions("depend on the world size", "--continue-from"));
}

TEST_CASE("ls takes one step, or finds the step of a key") {
  const Dataset data({30, 25});
  const Keys run = Keys{"--shuffle=9", "--epoch=2", "--rank=1", "--world-size=2", "--workers=1"} + data.paths;
  const Keys all = listed_keys(run);
  CHECK(listed_keys(run + Keys{"--step=3", "--batch=4"}) == Keys(all.begin() + 12, all.begin() + 16));
  const auto found = tool_json(Keys{"ls", "--batch=4", "--key=" + all[14]} + run);
  REQUIRE(found.size() == 1);
  CHECK(found[0]["key"] == all[14]);
  CHECK(found[0]["step"] == 3);
  CHECK(tool(Keys{"ls", "--key=nowhere"} + run).err == Mentions("'nowhere'", "rank 1 of 2"));
  CHECK(tool(Keys{"ls", "--step=3"} + run).err ==
        Mentions("step 3 of epoch 2 on rank 1 of 2, with seed 0, a shuffle buffer of 9 and batches of 1"));
  CHECK(tool(Keys{"ls", "--step=99"} + run).err == Mentions("has only 28 steps"));
}

TEST_CASE("a mistyped flag is named without its value, which may be a token") {
  for (const Keys& slip : {Keys{"--heder=Key: SECRET"}, Keys{"--heder", "Key: SECRET"},
                           Keys{"--heder Key: SECRET"}, Keys{"-HKey: SECRET"}}) {
    for (const Keys& command : {Keys{"ls", "a.tar"}, Keys{"pack", "in", "s-%d.tar"}}) {
      const auto result = tool(command + slip);
      CHECK(result.status == 2);
      CHECK(result.err == Mentions(slip[0].starts_with("--") ? "--heder;" : "-H;", "--help"));
      CHECK(result.err.find("SECRET") == std::string::npos);
    }
  }
  CHECK(tool({"pack", "in", "s-%d.tar", "https://example.org/b.tar?sig=SECRET"}).err ==
        Mentions("too many arguments: https://example.org/b.tar;"));
}
