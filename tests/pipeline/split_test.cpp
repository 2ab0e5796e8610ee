#include "support/testing.hpp"

namespace {

Pipeline<Sample> by_shards(const Shards& shards, unsigned workers, bool shuffled) {
  const auto listed = shuffled ? shard_list(shards).shuffle() : shard_list(shards);
  return listed.split_by_node().split_by_worker().read_samples().shuffle(shuffled ? 4 : 0).workers(workers);
}

Keys draws(const LoaderOptions& options, std::uint64_t epoch, std::size_t count = 12) {
  return labels(shard_list("{a..j}")
                    .resample()
                    .with_epoch(count)
                    .map([](const Shard& shard) { return shard.url; })
                    .uneven_steps(),
                options, epoch);
}

}  // namespace

TEST_CASE("the shard split gives each sample once, for every small number of shards, ranks and workers") {
  const Warnings quiet;
  for (std::size_t shards = 1; shards <= 6; ++shards) {
    std::vector<std::size_t> sizes{3, 1, 4, 0, 5, 2};
    sizes.resize(shards);
    const Dataset data(sizes);
    for (unsigned ranks = 1; ranks <= 4; ++ranks) {
      for (unsigned workers = 1; workers <= 3; ++workers) {
        for (const bool shuffled : {false, true}) {
          Keys all;
          for (unsigned rank = 0; rank < ranks; ++rank)
            all = all + labels(by_shards(data.paths, workers, shuffled), as_rank(rank, ranks), shards);
          CAPTURE(shards, ranks, workers, shuffled);
          CHECK(sorted(all) == data.keys);
        }
      }
    }
  }
}

TEST_CASE("a rank with nothing warns, and is an error only where it must fill an epoch") {
  const Dataset data({3});
  Warnings warnings;
  CHECK(labels(by_shards(data.paths, 2, false), as_rank(1, 2)).empty());
  CHECK(warnings.text() == Mentions("rank 1 of 2 has no data"));
  CHECK(read_until_error(by_shards(data.paths, 2, false).with_epoch(5), as_rank(1, 2)).error ==
        Mentions("rank 1 has nothing"));
  const auto early = shard_list(data.paths).split_by_worker().read_samples().with_epoch(6).workers(2);
  CHECK(read_until_error(early).error == Mentions("worker 1", "after workers()"));
}

TEST_CASE("unshuffled, a rank's share is the same in every pass, wherever repeat stands") {
  const Dataset data({2, 2, 2, 2, 2});
  for (unsigned rank = 0; rank < 3; ++rank) {
    const Keys once = labels(by_shards(data.paths, 1, false), as_rank(rank, 3));
    CHECK(labels(by_shards(data.paths, 1, false).repeat(3), as_rank(rank, 3)) == once + once + once);
    CHECK(labels(shard_list(data.paths).repeat(3).split_by_node().split_by_worker().read_samples(),
                 as_rank(rank, 3)) == once + once + once);
  }
}

TEST_CASE("shuffled, shards move between ranks from epoch to epoch") {
  const Dataset data(std::vector<std::size_t>(8, 1));
  std::set<Keys> shares;
  for (std::uint64_t epoch = 0; epoch < 5; ++epoch)
    shares.insert(sorted(labels(by_shards(data.paths, 2, true), as_rank(0, 2), epoch)));
  CHECK(shares.size() >= 4);
}

TEST_CASE("a pipeline that would duplicate or lose data is refused with the fix") {
  const Dataset data({2, 2});
  const auto listed = shard_list(data.paths);
  CHECK(read_until_error(listed.read_samples(), as_rank(0, 2)).error ==
        Mentions("no split", "split_by_node()", "replicated()"));
  CHECK(read_until_error(listed.read_samples().workers(2)).error == Mentions("split_by_worker()"));
  CHECK(read_until_error(dataset(data.paths).split_by_node(), as_rank(0, 2)).error ==
        Mentions("already split"));
  CHECK(read_until_error(listed.repeat().shuffle().read_samples()).error == Mentions("never end"));
  CHECK(labels(listed.replicated().read_samples(), as_rank(1, 2)) == data.keys);
}

TEST_CASE("a rank asks the server only for its own shards") {
  const Dataset data({2, 2, 2, 2, 2});
  Server server(data.folder);
  labels(by_shards(server.url("s{0..4}.tar"), 2, false), as_rank(1, 2));
  Keys targets;
  for (const Request& request : server.requests()) targets.push_back(request.target);
  CHECK(sorted(targets) == Keys{"/s1.tar", "/s3.tar"});
}

TEST_CASE("resampling differs between ranks, workers, epochs and seeds, and repeats for the same ones") {
  const Warnings quiet;
  const std::set<Keys> orders{draws(as_rank(0, 2), 0), draws(as_rank(1, 2), 0), draws(as_rank(0, 2), 1),
                              draws(as_rank(0, 2, 1), 0)};
  CHECK(orders.size() == 4);
  CHECK(draws(as_rank(1, 2), 0) == draws(as_rank(1, 2), 0));

  const Dataset data(std::vector<std::size_t>(10, 1));
  const Keys merged = labels(shard_list(data.paths).resample().read_samples().workers(2).with_epoch(24));
  std::array<Keys, 2> by_worker;
  for (std::size_t i = 0; i < merged.size(); ++i) by_worker.at(i % 2).push_back(merged[i]);
  CHECK(by_worker[0] != by_worker[1]);
}

TEST_CASE("resampling draws shards uniformly, or by their weights") {
  const Keys drawn = draws({}, 0, 20'000);
  double chi_square = 0;
  for (const std::string& shard : std::set(drawn.begin(), drawn.end()))
    chi_square += std::pow(std::count(drawn.begin(), drawn.end(), shard) - 2000, 2) / 2000;
  CHECK(chi_square < 27.9);  // exceeded once in a thousand, with 9 degrees of freedom

  const auto weight = [](const Shard& shard) { return shard.url == "a" ? 3 : shard.url == "b" ? 1 : 0; };
  const Keys weighted = labels(shard_list("{a..c}").resample(weight).with_epoch(4000).map(
      [](const Shard& shard) { return shard.url; }));
  CHECK(std::abs(std::count(weighted.begin(), weighted.end(), "a") - 3000) < 100);
  CHECK(std::count(weighted.begin(), weighted.end(), "c") == 0);
}

TEST_CASE("a seed keeps its order") {
  const Dataset data({4, 3, 5});
  CHECK(join(draws(as_rank(0, 2, 42), 0), "") == "ffaaajhdbbfg");
  CHECK(join(draws(as_rank(1, 2, 42), 3), "") == "jgciigfhhjaa");
  CHECK(join(labels(dataset(data.paths, {.shuffle = 3, .workers = 2}), {.seed = 42}, 1), " ") ==
        "2-1 1-0 2-0 1-2 2-2 1-1 2-4 2-3 0-0 0-3 0-1 0-2");
  CHECK(join(labels(dataset(data.paths, {.shuffle = 3, .remainder = Remainder::drop, .workers = 1}),
                    as_rank(3, 5, 42)),
             " ") == "2-4 2-3");
  CHECK(join(labels(global_shuffle(data.paths), {.seed = 42}), " ") ==
        "2-0 0-3 0-2 0-0 1-1 2-4 2-1 2-2 1-0 0-1 1-2 2-3");
  CHECK(labels(dataset(data.paths).map([](const Sample&, Random& random) {
          return cat(random.below(1'000'000));
        }),
               {.seed = 42})[5] == "640427");
}

TEST_CASE("the even split and the global shuffle hold their remainder rule for any sizes") {
  const Warnings quiet;
  for (std::uint64_t seed = 0; seed < 120; ++seed) {
    Random random(seed);
    std::vector<std::size_t> sizes(1 + random.below(5));
    for (std::size_t& size : sizes) size = random.chance(0.2) ? 0 : random.below(random.chance(0.5) ? 4 : 30);
    const Dataset data(sizes);
    if (seed % 10 == 0) shell(data.folder, "gzip s0.tar; mv s0.tar.gz s0.tar");
    const auto ranks = static_cast<unsigned>(1 + random.below(5));
    const auto workers = static_cast<unsigned>(1 + random.below(3));
    const auto remainder = static_cast<Remainder>(seed % 3);
    const auto pipeline = seed % 4 == 0
                              ? global_shuffle(data.paths, {remainder}).workers(workers)
                              : dataset(data.paths, {random.below(2) * 5, Split::even, remainder, workers});
    CAPTURE(seed, sizes, ranks, workers);

    Keys all;
    std::set<std::size_t> lengths;
    for (unsigned rank = 0; rank < ranks; ++rank) {
      const Keys own = labels(pipeline, as_rank(rank, ranks, seed));
      CHECK(Loader(pipeline, as_rank(rank, ranks, seed)).length() == own.size());
      lengths.insert(own.size());
      all = all + own;
    }
    const Keys real = sorted(without_padding(all));
    const std::size_t streams = std::size_t{ranks} * workers;
    const std::size_t total = data.keys.size();
    CHECK(std::adjacent_find(real.begin(), real.end()) == real.end());
    CHECK(real.size() == (remainder == Remainder::drop ? total / streams * streams : total));
    CHECK(all.size() == (remainder == Remainder::pad ? (total + ranks - 1) / ranks * ranks : real.size()));
    CHECK(*lengths.rbegin() - *lengths.begin() <= (remainder == Remainder::keep ? 1U : 0U));
  }
}

TEST_CASE("under drop, other samples of one giant shard are left out in each shuffled epoch") {
  const Dataset data({11});
  std::set<Keys> kept;
  for (std::uint64_t epoch = 0; epoch < 6; ++epoch) {
    kept.insert(sorted(labels(dataset(data.paths, {2, Split::even, Remainder::drop, 3}), {}, epoch)));
  }
  CHECK(kept.size() >= 4);
}

TEST_CASE("select after the even split is refused on several ranks, unless the steps are settled") {
  const Dataset data({9});
  const auto selected =
      dataset(data.paths).decode().select([](const Sample& sample) { return sample["cls"].integer() != 5; });
  CHECK(read_until_error(selected, as_rank(1, 3)).error ==
        Mentions("select", "with_epoch", "uneven_steps()"));
  CHECK(labels(selected.uneven_steps(), as_rank(1, 3)) == Keys{"0-3", "0-4"});
  CHECK(labels(selected.with_epoch(3), as_rank(1, 3)) == Keys{"0-3", "0-4", "0-3"});
  CHECK(labels(selected).size() == 8);
}

TEST_CASE("the rank is read when iteration starts, and an explicit one wins") {
  const Dataset data({1, 1});
  Loader early(by_shards(data.paths, 1, false));
  const Environment launcher({{"RANK", "1"}, {"WORLD_SIZE", "2"}});
  CHECK(labels(early.epoch(0)) == Keys{"1-0"});
  CHECK(labels(by_shards(data.paths, 1, false), as_rank(0, 2)) == Keys{"0-0"});
  CHECK(labels(by_shards(data.paths, 1, false), as_rank(0, 1)) == data.keys);
}

TEST_CASE("a program typed into the shell of 'srun --pty' runs alone, and the steps started there do not") {
  const Warnings quiet;
  const Environment step({{"SLURM_PROCID", "0"},
                          {"SLURM_STEP_NUM_TASKS", "4"},
                          {"SLURM_PTY_PORT", "40000"},
                          {"PMI_RANK", "0"},
                          {"PMI_SIZE", "4"}});
  const TempFolder folder;
  const auto world_size_under = [&](const std::string& task) {
    // The task tells its id, and then waits for input. A script first reads the line that a shell would run.
    const Process process(
        {"sh", "-c",
         cat("cd ", folder.path(), "; rm -f id in; mkfifo in; exec 3<>in; ",
             "echo 'echo $$ > new; mv new id; read a; read b' | tee script >&3; exec ", task, " <&3")});
    REQUIRE(eventually([&] { return std::filesystem::exists(folder / "id"); }));
    const Environment own(Variables{{"SLURM_TASK_PID", std::string(trim(read_file(folder / "id")))}});
    std::filesystem::remove(folder / "id");
    return discover_rank().world_size;
  };
  CHECK(world_size_under("bash --norc") == 1);
  CHECK(world_size_under("bash script") == 4);
  CHECK(discover_rank().world_size == 1);
  const Environment torchrun({{"RANK", "1"}, {"WORLD_SIZE", "2"}});
  CHECK(discover_rank().world_size == 2);
}

TEST_CASE("each launcher's variables are understood, and wrong ones refused") {
  const auto found = [](const Variables& variables) {
    const Environment launcher(variables);
    const RankInfo info = discover_rank();
    return cat(info.rank, "/", info.world_size, " ", info.local_rank, "/", info.local_size);
  };
  CHECK(found({}) == "0/1 0/1");
  CHECK(found({{"OMPI_COMM_WORLD_RANK", "3"},
               {"OMPI_COMM_WORLD_SIZE", "4"},
               {"OMPI_COMM_WORLD_LOCAL_RANK", "1"},
               {"OMPI_COMM_WORLD_LOCAL_SIZE", "2"}}) == "3/4 1/2");
  CHECK(found({{"PMI_RANK", "1"}, {"PMI_SIZE", "2"}}) == "1/2 0/1");
  CHECK(found({{"SLURM_PROCID", "4"},
               {"SLURM_STEP_NUM_TASKS", "5"},
               {"SLURM_STEP_TASKS_PER_NODE", "2(x2),1"}}) == "4/5 0/2");
  for (const auto& [node, tasks] : Variables{{"0", "3"}, {"1", "4"}, {"2", "4"}, {"3", "2"}})
    CHECK(found({{"SLURM_NODEID", node}, {"SLURM_STEP_TASKS_PER_NODE", "3,4(x2),2"}}) == "0/1 0/" + tasks);
  CHECK(found({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}}) == "0/1 0/1");
  CHECK(found({{"RANK", "5"}, {"WORLD_SIZE", "8"}, {"SLURM_PROCID", "0"}, {"SLURM_STEP_NUM_TASKS", "1"}}) ==
        "5/8 0/1");
  CHECK(found({{"RANK", "5"}, {"WORLD_SIZE", "8"}, {"MASTER_ADDR", "127.0.0.1"}}) == "5/8 0/8");
  CHECK(error_of<UsageError>([&] { found({{"RANK", "1"}}); }) == Mentions("WORLD_SIZE is not"));
  CHECK(error_of<UsageError>([&] { found({{"WORLD_SIZE", "2"}}); }) == Mentions("RANK is not"));
  CHECK(error_of<UsageError>([&] {
          found({{"RANK", "2"}, {"WORLD_SIZE", "2"}});
        }) == Mentions("outside the world"));
  CHECK(error_of<UsageError>([&] {
          found({{"RANK", "-1"}, {"WORLD_SIZE", "2"}});
        }) == Mentions("not a whole number"));
  CHECK(error_of<UsageError>([] { discover_rank(1, {}); }) == Mentions("both or neither"));
  CHECK(error_of<UsageError>([] { discover_rank(2, 2); }) == Mentions("outside the world"));
}
