#include "support/testing.hpp"

TEST_CASE("a YAML spec names shards by prefix, bucket, pattern and variable, however it was saved") {
  const Dataset data({1, 1, 1});
  const Environment root(Variables{{"DATA_ROOT", data.folder.path()}});
  const std::string spec =
      "prefix: $DATA_ROOT/\nbuckets: [missing]\n\ndatasets:\n  - name: first\n    buckets: .\n    shards: "
      "s{0..1}.tar\n"
      "  - buckets: []\n    shards:\n      - s2.tar\n";
  CHECK(labels(dataset(data.folder.write("spec.yaml", spec))) == data.keys);
  CHECK(labels(dataset(data.folder.write("SPEC.YML", "\xEF\xBB\xBF" + join(split(spec, '\n'), "\r\n")))) ==
        data.keys);
  CHECK(labels(dataset(data.folder.write("spec.yml", join(split(spec, '\n'), "\r")))) == data.keys);
}

TEST_CASE("choose and resample draw anew in each epoch, and the ranks share the draw") {
  const Dataset data({1, 1, 1, 1, 1, 1, 1});
  const std::string spec = data.folder.write(
      "spec.yaml",
      cat("prefix: ", data.folder / "",
          "\ndatasets:\n- {shards: 's{0..5}.tar', choose: 4}\n- {shards: s6.tar, resample: 2}\n"));
  std::set<Keys> draws;
  for (std::uint64_t epoch = 0; epoch < 6; ++epoch) {
    const auto pipeline = dataset(spec, {.shuffle = 2, .workers = 1});
    const Keys keys = sorted(labels(pipeline, as_rank(0, 2), epoch) + labels(pipeline, as_rank(1, 2), epoch));
    CHECK(keys.size() == 6);
    CHECK(std::set(keys.begin(), keys.end()).size() == 5);
    CHECK(keys[4] == "6-0");
    draws.insert(keys);
  }
  CHECK(draws.size() > 2);
}

TEST_CASE("a wrong YAML spec is an error with its line, and none runs a command") {
  const TempFolder folder;
  const auto error_in = [&](const std::string& spec) {
    return read_until_error(dataset(folder.write("x.yaml", spec))).error;
  };
  CHECK(error_in("datasets:\n- shards: a.tar\n  chose: 1\n") ==
        Mentions("x.yaml, line 3", "'chose'", "choose"));
  CHECK(error_in("datasets:\n- shards: a.tar\n  choose: 2\n") == Mentions("line 3", "from 1 to 1"));
  CHECK(error_in("datasets:\n- shards: a.tar\n  shards: b.tar\n") == Mentions("twice"));
  CHECK(error_in("datasets: [\n") == Mentions("x.yaml, line", "correct the spec"));
  CHECK(error_in("datasets:\n- name: a\n\tshards: a.tar\n") == Mentions("line 3", "tab"));
  CHECK(error_in("datasets:\n- name: a\n\u00a0\u00a0shards: a.tar\n") ==
        Mentions("line 3", "no-break space"));
  CHECK(error_in("") == Mentions("x.yaml", "datasets"));
  CHECK(error_in("datasets:\n- shards: $NOT_SET_ANYWHERE/a.tar\n") ==
        Mentions("NOT_SET_ANYWHERE is not set"));
  CHECK(error_in("prefix: 'pipe:cat '\ndatasets:\n- shards: a.tar\n") == Mentions("pipe: command"));
}

TEST_CASE("a remote YAML spec reads beside itself, and neither local files nor variables") {
  const Dataset data({2});
  const Server server(data.folder);
  const auto reading = [&](const std::string& shards) {
    data.folder.write("x.yaml", "datasets:\n- shards: " + shards);
    return read_until_error(dataset(server.url("x.yaml")));
  };
  CHECK(reading("s0.tar").keys == data.keys);
  CHECK(reading("file://" + data.paths[0]).error == Mentions("local file"));
  CHECK(reading("$HOME.tar").error == Mentions("variables"));
}
