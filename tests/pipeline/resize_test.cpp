// Runs that nobody prepared change their world size or their number of workers.

#include <set>

#include "support/testing.hpp"

namespace resizing {

/// A job whose ranks all run here, one after the other.
struct Job {  // NOLINT(bugprone-exception-escape): JSON moves without throwing.
  /// Goes on for so many steps of one epoch, or to its end. Returns each rank's position then.
  template <class T>
  std::set<std::uint64_t> run(const Pipeline<T>& pipeline, unsigned ranks, std::size_t steps = SIZE_MAX) {
    const nlohmann::json from = std::exchange(states, {});
    std::set<std::uint64_t> positions;
    for (unsigned rank = 0; rank < ranks; ++rank) {
      Loader loader(pipeline, as_rank(rank, ranks, 7));
      if (!from.is_null()) changes = loader.continue_from(from);
      Epoch<T> epoch = loader.epoch(loader.next_epoch());
      std::optional<T> item;
      for (std::size_t step = 0; step < steps && (item = epoch.next()); ++step)
        keys = keys + without_padding(words({label_of(*item)}));
      if (loader.finished()) CHECK(loader.length().value_or(loader.position()) == loader.position());
      positions.insert(loader.position());
      states.push_back(nlohmann::json::parse(loader.state().dump()));
    }
    return positions;
  }

  nlohmann::json states;
  Keys changes;
  Keys keys;
};

TEST_CASE("the default pipeline changes its size again and again within a pass, with each sample once") {
  const Dataset data({70, 0, 91, 13, 64});
  if (GENERATE(false, true)) write_index(data.paths);
  const std::size_t shuffle = GENERATE(0, 9);
  const auto samples = dataset(data.paths, {.shuffle = shuffle}).decode();
  Job job;
  CHECK(job.run(samples.batched(6), 2, 4) == std::set<std::uint64_t>{4});
  CHECK(job.run(samples.batched(4), 3, 3) == std::set<std::uint64_t>{7});
  CHECK(job.changes ==
        Keys{"the batch size has changed from 6 to 4", "the world size has changed from 2 to 3"});
  CHECK(job.run(samples.batched(4), 5, 0) == std::set<std::uint64_t>{7});
  CHECK(job.run(samples.batched(4), 1, 5) == std::set<std::uint64_t>{12});
  CHECK(job.run(samples.batched(4), 1, 2) == std::set<std::uint64_t>{14});
  CHECK(job.run(samples.batched(4), 4).size() == 1);
  CHECK(sorted(job.keys) == sorted(data.keys));

  job.keys.clear();
  job.run(samples.batched(4), 2);
  const Keys fresh =
      labels(samples.batched(4), as_rank(0, 2, 7), 1) + labels(samples.batched(4), as_rank(1, 2, 7), 1);
  CHECK(job.keys == without_padding(words(fresh)));
}

TEST_CASE("a rank that has ended does not read the last pass of nested repeats again") {
  const Dataset data({2, 20});
  const auto samples =
      shard_list(data.paths).split_by_node().read_samples().repeat(2).repeat(2).uneven_steps();
  Job job;
  job.run(samples, 2, 9);
  job.run(samples, 1);
  CHECK(sorted(job.keys) == sorted(data.keys + data.keys + data.keys + data.keys));
}

TEST_CASE("the counts that a change of size has needed do not outlast its epoch") {
  const Dataset data({7, 9, 5});
  const auto mixed = [&](unsigned workers) {
    const auto shards = shard_list(data.paths);
    return round_robin(std::vector{shards.split_evenly().read_samples(),
                                   shards.split_by_node().split_by_worker().read_samples()},
                       WhenExhausted::drop)
        .workers(workers)
        .batched(1);
  };
  Job job;
  job.run(mixed(1), 1, 3);
  Loader resized(mixed(2), as_rank(0, 1, 7));
  resized.continue_from(job.states);
  const Warnings quiet;
  Keys next;
  for (const Batch& batch : resized.epoch(1)) next.push_back(label_of(batch));
  CHECK(next == labels(mixed(2), as_rank(0, 1, 7), 1));
}

TEST_CASE("batches that were cut without counts stay as they were, once a change of size has counted") {
  const Dataset data({19, 4, 12});
  const auto shards = shard_list(data.paths);
  const auto samples = concat(std::vector{shards.split_by_node().split_by_worker().read_samples().workers(3),
                                          shards.split_evenly().read_samples().workers(3)});
  Job job;
  job.run(samples.batched(5).uneven_steps(), 3, 2);
  job.run(samples.batched(1).uneven_steps(), 1);
  CHECK(sorted(job.keys) == sorted(data.keys + data.keys));
}

TEST_CASE("a row that the last batch has taken from a dropped remainder is not left over") {
  const Dataset data({3, 3, 1});
  write_index(data.paths);
  std::filesystem::remove(data.paths[1]);
  const Warnings quiet;
  LoaderOptions options = as_rank(0, 1);
  options.on_error = OnError::skip;
  const auto samples = shard_list(data.paths).split_evenly().read_samples();
  Loader saved(samples.workers(1).batched(3, {}, LastBatch::drop), options);
  Epoch<Batch> epoch = saved.epoch(0);
  REQUIRE(epoch.next());
  REQUIRE(label_of(epoch.next().value()) == "2-0");
  Loader resized(samples.workers(2).batched(1, {}, LastBatch::drop), options);
  resized.continue_from(saved.state());
  CHECK(labels(resized.epoch(0)).empty());
}

TEST_CASE("a rank that is a whole outer repeat ahead does not give its samples again") {
  const Dataset data({2, 20});
  const auto pipeline =
      shard_list(data.paths).split_by_node().read_samples().repeat(2).repeat(2).uneven_steps();
  Job job;
  job.run(pipeline, 2, 5);
  job.run(pipeline, 1);
  CHECK(sorted(job.keys) == sorted(data.keys + data.keys + data.keys + data.keys));
}

TEST_CASE("a run changes its number of workers, and a fold its world size") {
  const Dataset data({70, 91, 13});
  write_index(data.paths);
  const auto fold = [&](unsigned workers) {
    return dataset(data.paths, {.shuffle = 8, .workers = workers}).not_held_out(0.3).batched(3);
  };
  Job job;
  job.run(fold(1), 1, 5);
  job.run(fold(3), 1, 4);
  CHECK(job.changes == Keys{"the number of workers has changed from 1 to 3"});
  job.run(fold(2), 3, 4);
  job.run(fold(2), 1, 3);
  CHECK(job.run(fold(4), 2).size() == 1);
  CHECK(sorted(job.keys) == sorted(words(labels(fold(1)))));
}

TEST_CASE("epochs of a fixed length go on through the passes at another size") {
  const Dataset data({31, 29});
  const auto batches = dataset(data.paths, {.shuffle = 5, .workers = 1}).batched(2).with_epoch(10);
  Job job;
  job.run(batches, 2, 3);
  CHECK(job.run(batches, 3) == std::set<std::uint64_t>{10});
  job.run(batches, 1, 3);
  CHECK(sorted(job.keys) == sorted(data.keys));
  job.keys.clear();
  job.run(batches, 6, 5);
  CHECK(sorted(job.keys) == sorted(data.keys));
}

TEST_CASE("a stage that holds half a sample changes its size only between epochs") {
  const Dataset data({20, 21});
  const auto doubled = dataset(data.paths).repeat_each(2).batched(3);
  Job job;
  job.run(doubled, 2, 3);
  Loader loader(doubled, as_rank(0, 3, 7));
  CHECK(error_of([&] { loader.resume(job.states); }) == Mentions("world size 2, not 3", "continue_from"));
  CHECK(error_of([&] { loader.continue_from(job.states); }) ==
        Mentions("repeat_each(2) cannot tell", "until this epoch has ended"));
  job.run(doubled, 2);
  job.run(doubled, 3);
  CHECK(sorted(job.keys) == sorted(data.keys + data.keys + data.keys + data.keys));
}

TEST_CASE("a change of size refuses shards that hold other samples under the same names and sizes") {
  const Dataset data({21, 21, 21});
  const auto pipeline = dataset(data.paths, {.shuffle = 5}).batched(2);
  const unsigned before = GENERATE(1, 2, 4);
  Job job;
  job.run(pipeline, before, 3);
  for (std::size_t i = 0; i < 3; ++i) data.folder.write(cat("s", i, ".tar"), numbered_tar(cat(i + 3), 21));
  for (unsigned rank = 0; rank < 3; ++rank) {
    Loader loader(pipeline, as_rank(rank, 3, 7));
    CHECK(error_of<DataError>([&] { loader.continue_from(job.states); }) == Mentions("holds other data now"));
  }
}

}  // namespace resizing
