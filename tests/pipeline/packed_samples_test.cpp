#include <cmath>
#include <numeric>

#include "pipeline/stages/fullest_subset.hpp"
#include "support/testing.hpp"

namespace whole_samples {

using Lengths = std::vector<std::size_t>;

/// Sample i has `lengths[i]` tokens, all of which are i + 1.
Pipeline<Sample> documents(const Pipeline<Sample>& samples, const Lengths& lengths) {
  return samples.decode().map([lengths](Sample& sample) {
    const std::int64_t number = sample["cls"].integer();
    sample.fields.set("t", Array::of(std::vector<int>(lengths.at(number), static_cast<int>(number) + 1)));
  });
}

Lengths log_normal(std::size_t count, double median, double deviation, std::size_t most) {
  Random random(5);
  Lengths lengths;
  while (lengths.size() < count) {
    const auto length = static_cast<std::size_t>(1 + median * std::exp(random.normal(0, deviation)));
    if (length <= most) lengths.push_back(length);
  }
  return lengths;
}

template <class T = int>
std::vector<T> all_of(const Value& value) {
  const auto values = value.array().values<T>();
  return {values.begin(), values.end()};
}

Keys texts_of(const Value& list) {
  Keys texts;
  for (const Value& entry : list.list())
    texts.push_back(entry.kind() == Value::Kind::none ? "none" : entry.text());
  return texts;
}

Pipeline<Sample> named_by_keys(const Pipeline<Sample>& rows) {
  return rows.map([](Sample& row) { row.key = join(texts_of(row["__keys__"]), "+"); });
}

TEST_CASE("a row holds whole samples, says where each lies, and lists their other fields") {
  const Dataset data({4});
  const auto samples = documents(dataset(data.paths), {3, 5, 0, 2}).map([](Sample& sample) {
    sample.fields.set("labels", sample["t"]);
    if (sample.key == "0-3") sample.fields.set("note", "last");
  });
  const auto rows = samples.packed_samples("t", 7, {.fill = -1, .aligned = {{"labels", -100}}});
  const Sample row = *Loader(rows).begin();
  CHECK(texts_of(row["__keys__"]) == Keys{"0-0", "0-2", "0-3"});
  CHECK(texts_of(row["txt"]) == Keys{"0-0", "0-2", "0-3"});
  CHECK(texts_of(row["note"]) == Keys{"none", "none", "last"});
  CHECK(all_of(row["t"]) == std::vector{1, 1, 1, 4, 4, -1, -1});
  CHECK(all_of(row["labels"]) == std::vector{1, 1, 1, 4, 4, -100, -100});
  CHECK(all_of(row["t.segment"]) == std::vector{1, 1, 1, 3, 3, 0, 0});
  CHECK(all_of<std::int64_t>(row["t.position"]) == std::vector<std::int64_t>{0, 1, 2, 0, 1, 0, 0});
  CHECK(all_of(row["t.offsets"]) == std::vector{0, 3, 3, 5});

  const Batch batch = *Loader(rows.batched(2)).begin();
  CHECK(batch["t"].array().shape() == Shape{2, 7});
  CHECK(all_of(batch["t.offsets"].list().at(1)) == std::vector{0, 5});
  CHECK(texts_of(batch["note"].list().at(1)) == Keys{"none"});
}

TEST_CASE("packed gives positions and offsets, which start anew where a document goes on in the next row") {
  const Dataset data({3});
  const Batch rows = *Loader(documents(dataset(data.paths), {2, 5, 2}).packed("t", 4).batched(3)).begin();
  CHECK(all_of<std::int64_t>(rows["t.position"]) ==
        std::vector<std::int64_t>{0, 1, 0, 1, 0, 1, 2, 0, 0, 0, 0, 0});
  CHECK(all_of(rows["t.offsets"].list().at(1)) == std::vector{0, 3, 4});
  CHECK(all_of(rows["t.offsets"].list().at(2)) == std::vector{0, 1});
}

TEST_CASE("the subset that fills a row is the fullest, and of those the oldest") {
  Random random(1);
  for (int round = 0; round < 300; ++round) {
    std::vector<std::uint64_t> sizes(random.below(9));
    for (std::uint64_t& size : sizes) size = 1 + random.below(200);
    const std::uint64_t room = random.below(500);
    std::vector<std::size_t> best;
    for (std::uint64_t subset = 0, fullest = 0; subset < 1U << sizes.size(); ++subset) {
      std::vector<std::size_t> own;
      std::uint64_t sum = 0;
      for (std::size_t i = 0; i < sizes.size(); ++i)
        sum += (subset >> i & 1U) != 0 ? sizes[own.emplace_back(i)] : 0;
      if (sum <= room && sum > fullest) std::tie(best, fullest) = std::tie(own, sum);
    }
    REQUIRE(detail::fullest_subset(sizes, room) == best);
  }
}

TEST_CASE("rows of log-normal lengths are 98% full, and no sample is passed by a window of others") {
  const auto [median, deviation, length] = GENERATE(table<double, double, std::size_t>(
      {{30, 1, 4096}, {1000, 0.25, 4096}, {1000, 1, 4096}, {2e5, 1, 1U << 20U}}));
  const Dataset data({3000});
  const Lengths lengths = log_normal(3000, median, deviation, length);
  const auto length_of = [&](const Sample& sample) { return lengths.at(sample["cls"].integer()); };
  std::vector<std::int64_t> order;
  std::vector<std::size_t> sums;
  for (const Sample& row : Loader(dataset(data.paths).decode().packed_samples(length_of, length))) {
    sums.push_back(0);
    for (const Value& own : row["__lengths__"].list()) sums.back() += own.integer();
    for (const Value& number : row["cls"].list()) order.push_back(number.integer());
  }
  CHECK(std::ranges::max(sums) <= length);
  CHECK(std::accumulate(sums.begin(), sums.end() - 1, 0.0) / static_cast<double>((sums.size() - 1) * length) >
        0.98);
  std::int64_t longest_wait = 0;
  for (std::int64_t place = 0; place < std::ssize(order); ++place)
    longest_wait = std::max(longest_wait, std::abs(place - order[place]));
  CHECK(longest_wait < 128);
  std::ranges::sort(order);
  CHECK((order.size() == lengths.size() && std::ranges::adjacent_find(order) == order.end()));
}

TEST_CASE("a sample that is too long is a bad sample, and a row that fails counts as all of its own") {
  const Dataset data({4});
  const Warnings quiet;
  const auto rows = documents(dataset(data.paths), {1, 5, 1, 1}).packed_samples("t", 5, {.separator = 9});
  CHECK(error_of<DataError>([&] { labels(rows); }) == Mentions("'0-1'", "length is 6", "holds 5"));
  CHECK(labels(named_by_keys(rows), {.on_error = OnError::skip}) == Keys{"0-0+0-2", "0-3"});
  Loader failing(rows.map([](Sample&) { throw DataError("bad"); }), {.on_error = OnError::skip});
  CHECK(labels(failing.epoch(0)).empty());
  CHECK(failing.skipped().samples == 4);
}

TEST_CASE("a number or a function can give the length, but never less than the tokens") {
  const Dataset data({5});
  CHECK(labels(named_by_keys(dataset(data.paths).decode().packed_samples("cls", 5))) ==
        Keys{"0-0+0-1+0-3", "0-2", "0-4"});
  const auto samples = documents(dataset(data.paths), {1, 1, 1, 4, 1});
  const SamplePackOptions options{.window = 1, .length_of = [](const Sample&) { return 2; }};
  CHECK(labels(named_by_keys(samples.packed_samples("t", 5, options))) ==
        Keys{"0-0+0-1", "0-2", "0-3", "0-4"});
  CHECK(error_of<UsageError>([&] { labels(samples.packed_samples("t", 5).packed_samples("t", 5)); }) ==
        Mentions("pack them once"));
  CHECK(error_of<UsageError>([&] { samples.packed_samples("t", 5, {.window = 0}); }) == Mentions("window"));
}

TEST_CASE("a resume reads only what the window held, however long the run") {
  const Dataset data({700});
  write_index(data.paths);
  const std::size_t rows = GENERATE(10, 1500);
  std::atomic<std::size_t> reads = 0;
  const auto counted = dataset(data.paths, {.shuffle = 50}).repeat().map([&](Sample&) { ++reads; });
  const auto packed =
      named_by_keys(documents(counted, log_normal(700, 20, 1, 100)).packed_samples("t", 100, {.window = 16}));
  // Nothing is read ahead of an epoch's end, so the count is exact.
  const auto epoch = packed.with_epoch(rows + 1);
  Loader first(epoch);
  nlohmann::json state;
  std::string last;
  for (const Sample& row : first) {
    if (first.position() == rows) state = first.state();
    last = row.key;
  }
  reads = 0;
  Loader second(epoch);
  second.resume(state);
  CHECK(labels(second.epoch(0)) == Keys{last});
  CHECK(reads <= 32);  // The window, and what the last row took from it.
}

TEST_CASE("a mixture that is packed under a global batch gives the same steps on any number of ranks") {
  const Dataset data({90, 70});
  write_index(data.paths);
  const auto source = [&](std::size_t shard) {
    return documents(dataset(data.paths[shard], {.shuffle = 9, .streams = 6}), log_normal(90, 9, 1, 40));
  };
  const auto rows = mix_by_amount({source(0), source(1)}, {3, 1}, "t", WhenExhausted::repeat)
                        .packed_samples("t", 40, {.window = 8});
  const auto steps = named_by_keys(rows).batched(global_batch(6)).with_epoch(12);
  Loader alone(steps, as_rank(0, 1));
  Keys expected;
  nlohmann::json state;
  for (const Batch& batch : alone) {
    if (alone.position() == 5) state = alone.state();
    if (alone.position() > 5) expected.push_back(label_of(batch));
  }
  const unsigned ranks = GENERATE(2, 4, 6);
  Keys found(expected.size());
  for (unsigned rank = 0; rank < ranks; ++rank) {
    Loader loader(steps, as_rank(rank, ranks));
    loader.resume(state);
    const Keys own = labels(loader.epoch(0));
    REQUIRE(own.size() == found.size());
    for (std::size_t step = 0; step < own.size(); ++step) found[step] += (rank > 0 ? " " : "") + own[step];
  }
  CHECK(found == expected);
}

}  // namespace whole_samples
