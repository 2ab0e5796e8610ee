#include <filesystem>
#include <future>

#include "jobs/shuffle_plan.hpp"
#include "views/tables.hpp"

namespace {

const jobs::JobOptions quietly{.progress = false};

std::map<std::string, std::string> files_in(const std::string& folder) {
  std::map<std::string, std::string> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder))
    files[entry.path().lexically_relative(folder)] =
        entry.is_directory() ? "" : hex(hash_of(read_file(entry.path())));
  return files;
}

Pipeline<Batch> in_fours(const Pipeline<Sample>& samples) { return samples.decode().batched(4); }

Fields doubled(const Batch& batch) {
  Value::List rows;
  for (const std::int64_t label : batch["cls"].array().values<std::int64_t>()) rows.emplace_back(2 * label);
  return {{"double.cls", rows}};
}

}  // namespace

TEST_CASE("added fields join with their shards, or with the view that they were made of") {
  const Dataset data({9, 0, 5, 3});
  const TempFolder out;
  const Shards view =
      Shards(data.paths).only({"0-2", "0-7", "2-4"}).weighted(key_list({"0-2", "0-7"}, {3, 0.5}), {});
  for (const Shards& shards : {Shards(data.paths), view}) {
    const std::string folder = out / cat(shards.count());
    const jobs::JobReport report = jobs::add_fields(shards, folder, doubled, in_fours, quietly);
    CHECK(report.shards == 4);
    CHECK(report.samples == (shards.view_steps().empty() ? 17 : 3));
    const std::vector<Sample> samples = samples_of(shards.joined_with(folder));
    CHECK(samples.size() == shards.count());
    for (const Sample& sample : samples)
      CHECK(sample["double.cls"].bytes().view() == cat(2 * number_of(sample.key)));
  }
  CHECK(out.names("17") ==
        Keys{"s.index.json", "s.index.offsets", "s.job.json", "s0.tar", "s1.tar", "s2.tar", "s3.tar"});
  const auto too_few = [](const Batch&) { return Fields{{"cls", Value::List(1, 1)}}; };
  CHECK(error_of<UsageError>([&] {
          jobs::add_fields(data.paths, out / "bad", too_few, in_fours, quietly);
        }) == Mentions("'cls'", "one row for each"));
}

TEST_CASE("a job that has failed does only what is missing, and refuses to go on as another") {
  const Dataset data({4, 4, 4});
  const TempFolder out;
  jobs::add_fields(data.paths, out / "whole", doubled, in_fours, quietly);
  Keys seen;
  const auto run_job = [&](const std::string& fatal_key, const jobs::JobOptions& options = quietly) {
    seen.clear();
    return jobs::add_fields(
        data.paths, out / "broken",
        [&](const Batch& batch) {
          if (seen.emplace_back(batch.keys[0]) == fatal_key) throw std::runtime_error("out of luck");
          return doubled(batch);
        },
        in_fours, options);
  };
  CHECK_THROWS_AS(run_job("1-0"), std::runtime_error);
  CHECK(error_of<DataError>([&] { samples_of(out / "broken"); }) == Mentions("unfinished"));
  CHECK(error_of<UsageError>([&] { run_job("", {.version = "2"}); }) ==
        Mentions("job.json", "another version", "version=\"\""));
  CHECK(error_of<UsageError>([&] { run_job("", {.loader = {.seed = 1}}); }) == Mentions("settings", "seed"));
  CHECK(error_of<UsageError>([&] {
          jobs::add_fields(Shards(data.paths).without({"0-1"}), out / "broken", doubled, in_fours);
        }) == Mentions("another view"));
  std::filesystem::remove(out / "broken/s.job.work/shard-0");  // As after a kill just behind the shard.
  CHECK(run_job("").tasks == 4);
  CHECK(seen == Keys{"1-0", "2-0"});
  CHECK(files_in(out / "broken") == files_in(out / "whole"));
  CHECK(run_job("").tasks == 0);
  std::filesystem::remove(out / "broken/s1.tar");
  run_job("");
  CHECK(seen == Keys{"1-0"});
  CHECK(files_in(out / "broken") == files_in(out / "whole"));
}

TEST_CASE("a process notices when another job has taken its output") {
  const Dataset data({4, 4});
  const TempFolder out;
  const auto interrupted = [&](const Batch& batch) {
    jobs::add_fields(data.paths, out.path(), doubled, in_fours, {.version = "other", .progress = false});
    return doubled(batch);
  };
  CHECK(error_of<UsageError>([&] {
          jobs::add_fields(data.paths, out.path(), interrupted, in_fours, quietly);
        }) == Mentions("another version"));
}

TEST_CASE("a job never writes among shards that are not its own") {
  const Dataset data({4});
  const auto before = files_in(data.folder.path());
  CHECK(error_of([&] { jobs::add_fields(data.paths, data.folder.path(), doubled, in_fours); }) ==
        Mentions("s0.tar exists"));
  CHECK(error_of([&] { jobs::reshard(data.paths, data.folder / "s%d.tar"); }) == Mentions("s0.tar exists"));
  CHECK(error_of([&] { jobs::reshard(data.folder.path(), data.folder / "new-%d.tar"); }) ==
        Mentions("is the input"));
  CHECK(error_of([&] { jobs::reshard(data.paths, "pipe:cat > %d.tar"); }) == Mentions("cannot write there"));
  CHECK(error_of([&] { jobs::reshard(data.paths, data.folder / "%d/a.tar"); }) == Mentions("share an index"));
  CHECK(files_in(data.folder.path()) == before);
}

TEST_CASE("resharding keeps the order or shuffles it, into even shards, and alike on any number of ranks") {
  const Dataset data({40, 0, 3, 25, 35});
  const TempFolder out;
  const bool shuffle = GENERATE(false, true);
  const jobs::ReshardOptions layout{.shuffle = shuffle, .max_samples = 20};
  const auto prepare = [](const Pipeline<Sample>& samples) {
    return samples.select([](const Sample& sample) { return sample.key != "0-5"; })
        .map([](Sample& sample, Random& random) { sample.fields.set("noise.cls", random.below(1000)); });
  };
  const jobs::JobReport report = jobs::reshard(data.paths, out / "one/s-%d.tar", layout, prepare, quietly);
  Keys expected = data.keys;
  std::erase(expected, "0-5");
  const Keys keys = labels(dataset(report.index));
  CHECK(sorted(keys) == sorted(expected));
  CHECK((keys == expected) == !shuffle);
  REQUIRE(report.shards == 6);
  for (int shard = 0; shard < 6; ++shard) {
    const Keys own = labels(dataset(out / cat("one/s-", shard, ".tar")));
    CHECK(own.size() == 17);
    const auto of_first = std::ranges::count_if(own, [](const std::string& key) { return key[0] == '0'; });
    if (shuffle) CHECK((of_first == 6 || of_first == 7));
  }

  std::vector<std::future<jobs::JobReport>> ranks;
  for (unsigned rank = 0; rank < 3; ++rank) {
    ranks.push_back(std::async(std::launch::async, [&, rank] {
      return jobs::reshard(data.paths, out / "three/s-%d.tar", layout, prepare,
                           {.loader = as_rank(rank, 3), .progress = false});
    }));
  }
  std::uint64_t tasks = 0;
  for (auto& rank : ranks) tasks += rank.get().tasks;
  CHECK(tasks == report.tasks);
  CHECK(files_in(out / "three") == files_in(out / "one"));

  Warnings warnings;
  jobs::reshard(data.paths, out / "alone/s-%d.tar", layout, prepare,
                {.loader = as_rank(1, 2), .progress = false, .patience = {}});
  CHECK(warnings.text() == Mentions("takes theirs over"));
  CHECK(files_in(out / "alone") == files_in(out / "one"));
}

TEST_CASE("a weighted view is written out with distinct keys, and bad samples are counted") {
  const Dataset data({3});
  const TempFolder out;
  const auto fails = [](const Pipeline<Sample>& samples) {
    return samples.map([](Sample& sample) {
      if (sample.key == "0-2") throw DataError("bad luck");
    });
  };
  const Warnings quiet;
  const jobs::JobReport report = jobs::reshard(Shards(data.paths).weighted(key_list({"0-1"}, {3}), {}),
                                               out / "%d.tgz", {.target_bytes = 4096}, fails,
                                               {.loader = {.on_error = OnError::skip}, .progress = false});
  CHECK(sorted(labels(dataset(report.index))) == Keys{"0-0", "0-1", "0-1#wds-2", "0-1#wds-3"});
  CHECK(report.shards == 2);
  CHECK(report.skipped == 1);
}

TEST_CASE("a shuffle's plan deals each sample once, into shards that differ by one at most") {
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    Random random(seed);
    const bool is_large = seed % 3 == 0;
    std::vector<std::uint64_t> counts(is_large ? 257 + random.below(100) : 1 + random.below(20));
    std::vector<std::vector<std::uint64_t>> runs;
    std::uint64_t total = 0;
    for (std::uint64_t& count : counts) {
      count = random.chance(0.2) && total > 0 ? 0 : 1 + random.below(40);
      runs.emplace_back();
      while (runs.back().size() < count) runs.back().push_back(total++);
    }
    const jobs::ShufflePlan plan(counts, is_large ? 257 + random.below(300) : 1 + random.below(total),
                                 seed % 4 != 1, seed);
    CAPTURE(seed);
    CHECK((plan.mixed_runs() > 0) == (is_large && seed % 4 != 1));
    const auto gather = [&](const std::vector<jobs::ShufflePlan::Slice>& slices) {
      std::vector<std::uint64_t> samples;
      for (const auto& [run, begin, end] : slices) {
        for (std::uint64_t i = begin; i < end; ++i) samples.push_back(runs.at(run).at(i));
      }
      return samples;
    };
    decltype(runs) mixed;
    for (std::uint64_t run = 0; run < plan.mixed_runs(); ++run)
      mixed.push_back(gather(plan.slices_of_mixed_run(run)));
    if (!mixed.empty()) runs = mixed;
    std::set<std::uint64_t> dealt;
    for (std::uint64_t shard = 0; shard < plan.shards(); ++shard) {
      const std::vector<std::uint64_t> own = gather(plan.slices_of_shard(shard));
      REQUIRE(own.size() - total / plan.shards() <= 1);
      for (const std::uint64_t sample : own) REQUIRE(dealt.insert(sample).second);
    }
    CHECK(dealt.size() == total);
  }
}

TEST_CASE("shuffling 100,000 shards takes one temporary file for each in two rounds") {
  const jobs::ShufflePlan plan(std::vector<std::uint64_t>(100'000, 10'000), 100'000, true, 0);
  CHECK(plan.mixed_runs() == 100'489);
  CHECK(plan.slices_of_mixed_run(5).size() <= 317);
  CHECK(plan.slices_of_shard(99'999).size() == 317);
}

TEST_CASE("the record of a job of version 1 still says that it has finished") {
  const TempFolder folder;
  std::filesystem::copy(WDS_SOURCE_DIR "/testdata/view-v1", folder.path(),
                        std::filesystem::copy_options::recursive);
  const jobs::JobReport report = jobs::reshard(folder / "top.view.json", folder / "job/top-%d.tar",
                                               {.shuffle = true}, {}, {.version = "1", .progress = false});
  CHECK(report.tasks == 0);
  CHECK(report.samples == Shards(folder / "top.view.json").count());
}
