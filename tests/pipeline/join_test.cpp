#include <barrier>

#include "support/testing.hpp"

namespace {

/// Runs `rank_main` on a thread for each rank, and returns its result or its error for each.
Keys on_ranks(unsigned size, const std::function<std::string(Group&)>& rank_main) {
  struct Member final : Group {
    Member(unsigned number, std::vector<std::vector<std::int64_t>>& all, std::barrier<>& meeting)
        : own(number), posted(all), barrier(meeting) {}
    unsigned rank() const override { return own; }
    unsigned size() const override { return static_cast<unsigned>(posted.size()); }
    void sum(std::span<std::int64_t> values) override {
      posted[own].assign(values.begin(), values.end());
      barrier.arrive_and_wait();
      for (std::size_t i = 0; i < values.size(); ++i) {
        values[i] = 0;
        for (const auto& other : posted) values[i] += other.at(i);
      }
      barrier.arrive_and_wait();
    }
    unsigned own;
    std::vector<std::vector<std::int64_t>>& posted;
    std::barrier<>& barrier;
  };
  std::vector<std::vector<std::int64_t>> posted(size);
  std::barrier<> barrier(size);
  Keys results(size);
  std::vector<std::jthread> threads(size);
  for (unsigned rank = 0; rank < size; ++rank) {
    threads[rank] = std::jthread([&, rank] {
      Member group(rank, posted, barrier);
      try {
        results[rank] = rank_main(group);
      } catch (const Error& error) {
        results[rank] = error.what();
      }
    });
  }
  threads.clear();
  return results;
}

std::string joined_steps(const Keys& paths, Group& group, JoinUntil until = JoinUntil::last) {
  Loader loader(dataset(paths, {.split = Split::shards}).batched(2), as_rank(group.rank(), group.size()));
  std::string steps;
  for (const auto& step : Join(loader, 0, group, until))
    steps += cat(step.batch ? cat(step.samples) : "-", "/", step.total_samples, " ");
  return steps;
}

}  // namespace

TEST_CASE("metrics are summed by name, also where a rank has none") {
  const std::vector<Metrics> own{{{"loss", 0.5}, {"odd", std::nan("")}}, {}, {{"loss", 2}, {"right", 3}}};
  const Keys sums = on_ranks(3, [&](Group& group) {
    Metrics all = sum_metrics(own[group.rank()], group);
    return cat(all["loss"], " ", all["right"], " ", int{std::isnan(all["odd"])});
  });
  CHECK(sums == Keys(3, "2.5 3 1"));
}

TEST_CASE("under Join all ranks step until the last ends, even one that has nothing") {
  const Dataset data({5, 2});
  const Warnings quiet;
  CHECK(on_ranks(3, [&](Group& group) { return joined_steps(data.paths, group); }) ==
        Keys{"2/4 2/2 1/1 ", "2/4 -/2 -/1 ", "-/4 -/2 -/1 "});
  CHECK(on_ranks(2, [&](Group& group) { return joined_steps(data.paths, group, JoinUntil::first); }) ==
        Keys{"2/4 ", "2/4 "});
}

TEST_CASE("one rank's bad shard stops all ranks, with its message") {
  const Dataset data({5});
  for (const std::string& result : on_ranks(2, [&](Group& group) {
         return joined_steps({data.paths[0], data.folder / "gone.tar"}, group);
       })) {
    CHECK(result == Mentions("gone.tar", "No such file"));
  }
}

TEST_CASE("ranks that disagree all fail, and name the difference") {
  const Dataset data({2, 2, 2});
  struct Setup {
    Keys paths;
    std::size_t shuffle = 2;
    LoaderOptions options{};
    std::uint64_t epoch = 0;
  };
  const auto expect = [&](const std::function<void(Setup&)>& change_last_rank, const Mentions& expected) {
    for (const std::string& result : on_ranks(3, [&](Group& group) {
           Setup setup{.paths = data.paths, .options = as_rank(group.rank(), 3, 42)};
           if (group.rank() == 2) change_last_rank(setup);
           check_agreement(Loader(dataset(setup.paths, {setup.shuffle}), setup.options), setup.epoch, group);
           return "agreed";
         })) {
      CHECK(result == expected);
    }
  };
  expect([](Setup&) {}, Mentions("agreed"));
  expect([](Setup& setup) { setup.options.seed += 2; },
         Mentions("seed", "rank 0 has 42", "rank 2 has 44", "do not add the rank"));
  expect([](Setup& setup) { setup.epoch = 1; }, Mentions("epoch", "rank 2 has 1"));
  expect([](Setup& setup) { setup.paths.pop_back(); }, Mentions("shards", "'s2.tar'", "'s1.tar'"));
  expect([](Setup& setup) { setup.shuffle = 3; }, Mentions("pipeline", "shuffle(2)", "shuffle(3)"));
  expect([](Setup& setup) { setup.options.rank = 0; }, Mentions("processes 0 and 2", "rank 0"));
  expect([](Setup& setup) { setup.options.world_size = 4; }, Mentions("world size"));
  expect([](Setup& setup) { setup.paths = {"/no/such/*.tar"}; }, Mentions("no file matches"));
}

TEST_CASE("ranks that resume at different steps all fail") {
  const Dataset data({80});
  for (const std::string& result : on_ranks(2, [&](Group& group) {
         Loader loader(dataset(data.paths), as_rank(group.rank(), 2));
         for (Epoch<Sample> epoch = loader.epoch(0); loader.position() < 10 + 20 * group.rank();)
           epoch.next();
         loader.resume(loader.state());
         check_agreement(loader, 0, group);
         return "agreed";
       })) {
    CHECK(result == Mentions("position", "rank 0 goes on at step 10", "rank 1 at step 30"));
  }
}

TEST_CASE("every rank gets the states of all") {
  const Dataset data({4});
  CHECK(on_ranks(2, [&](Group& group) {
          const nlohmann::json states =
              gather_states(Loader(dataset(data.paths), as_rank(group.rank(), 2)), group);
          return states[0]["rank"].dump() + states[1]["rank"].dump();
        }) == Keys{"01", "01"});
}

TEST_CASE("processes of one model-parallel group may load as the same rank") {
  const Dataset data({9, 7});
  const auto agree = [&](std::vector<unsigned> ranks, unsigned world_size, unsigned replicas) {
    return on_ranks(4, [&](Group& group) {
      LoaderOptions options = as_rank(ranks[group.rank()], world_size);
      options.replicas = replicas;
      Loader loader(dataset(data.paths).batched(2), options);
      check_agreement(loader, 0, group);
      const nlohmann::json states = gather_states(loader, group);
      loader.resume(states);
      return cat(states.size(), " states");
    })[3];
  };
  Warnings warnings;
  CHECK(agree({0, 0, 1, 1}, 2, 2) == "2 states");
  CHECK(agree({0, 0, 0, 0}, 1, 4) == "1 states");
  CHECK(warnings.text().empty());
  CHECK(agree({0, 1, 0, 1}, 2, 1) == "2 states");
  CHECK(warnings.text() == Mentions("held by 2 processes"));
  CHECK(agree({0, 0, 0, 1}, 2, 2) == Mentions("both load as rank 0 of 2"));
  CHECK(agree({0, 0, 1, 1}, 2, 4) == Mentions("both load as rank 0 of 2"));
  CHECK(agree({0, 0, 0, 0}, 1, 1) == Mentions("both load as rank 0 of 1"));
}
