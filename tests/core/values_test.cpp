#include <cmath>

#include "core/recycler.hpp"
#include "support/testing.hpp"

TEST_CASE("the generator gives SplitMix64's published numbers") {
  Random random(1234567);
  CHECK(random.bits() == 6457827717110365317U);
  CHECK(random.bits() == 3203168211198807973U);
}

TEST_CASE("keys depend on the order of their parts, and neighbouring seeds share no stream") {
  std::set<std::uint64_t> keys;
  for (int seed = 0; seed < 30; ++seed) {
    for (int epoch = 0; epoch < 30; ++epoch) keys.insert(Random::key(seed, epoch));
  }
  CHECK(keys.size() == 900);
}

TEST_CASE("a permutation reaches every index once, and each first place about equally often") {
  for (const std::uint64_t size : {1, 2, 7, 64, 65, 1000}) {
    std::set<std::uint64_t> reached;
    for (std::uint64_t i = 0; i < size; ++i) reached.insert(permute(i, size, 5));
    CHECK(reached.size() == size);
    CHECK(*reached.rbegin() == size - 1);
  }
  std::vector<int> firsts(5);
  for (std::uint64_t key = 0; key < 5000; ++key) ++firsts[permute(0, 5, key)];
  for (const int count : firsts) CHECK(std::abs(count - 1000) < 120);
}

TEST_CASE("collation stacks numbers and arrays, lists the rest, and can be undone") {
  const auto sample = [](const std::string& key, int n) {
    return Sample{.key = key,
                  .fields = {{"n", n},
                             {"x", n / 2.0},
                             {"a", Array::of<std::int16_t>({1, static_cast<std::int16_t>(n)})},
                             {"t", key}},
                  .padding = n == 4};
  };
  const Batch batch = collate({sample("a", 3), sample("b", 4)});
  CHECK(batch["n"].array().describe() == "int64[2]");
  CHECK(batch["x"].array().values<double>()[0] == 1.5);
  CHECK(batch["a"].array().shape() == Shape{2, 2});
  CHECK(batch["a"].array().values<std::int16_t>()[3] == 4);
  CHECK(batch["t"].list()[1].text() == "b");
  CHECK(batch.mask == std::vector<bool>{true, false});
  CHECK(batch.sample(1)["n"].integer() == 4);
  CHECK(batch.sample(1).padding);
}

TEST_CASE("samples that do not match are named with their field") {
  const Sample two{.key = "two", .fields = {{"a", Array::of<float>({1, 2})}}};
  const Sample three{.key = "three", .fields = {{"a", Array::of<float>({1, 2, 3})}}};
  const Sample other{.key = "other", .fields = {{"b", 1}}};
  CHECK(error_of<DataError>([&] {
          collate({two, three});
        }) == Mentions("'two'", "'three'", "'a'", "float32[2]", "float32[3]"));
  CHECK(error_of<DataError>([&] { collate({two, other}); }) == Mentions("'two'", "'other'", "fields()"));
}

TEST_CASE("a wrong field name or type names the fix") {
  const Sample sample{.fields = {{"cls", Bytes::copy_of("1")}, {"npy", Array::of<float>({1})}}};
  CHECK(error_of([&] { sample["label"]; }) == Mentions("'label'", "cls, npy"));
  CHECK(error_of([&] { sample["cls"].integer(); }) == Mentions("undecoded bytes", ".decode()"));
  CHECK(error_of([&] { sample["npy"].array().values<double>(); }) == Mentions("float32", "float64"));
}

TEST_CASE("text from a shard cannot steer a terminal") {
  CHECK(printable("a\x1b[2J\n\xff\xc2\x9b café") == "a\\x1b[2J\\x0a\\xff\\xc2\\x9b café");
}

TEST_CASE("a recycled block serves a size close to its own, once nothing refers to it") {
  std::size_t allocations = 0;
  std::optional<Recycler> recycler(std::in_place, [&](std::size_t size) {
    ++allocations;
    return Bytes::allocate(size);
  });
  Bytes part = recycler->take(1000).slice(10, 10);
  const std::byte* start = part.data() - 10;
  const Bytes other = recycler->take(1000);
  CHECK(allocations == 2);
  part = {};
  CHECK(recycler->take(1001).data() != start);
  CHECK(recycler->take(800).data() != start);
  const Bytes again = recycler->take(900);
  CHECK(again.data() == start);
  CHECK(again.size() == 900);
  CHECK(allocations == 4);
  recycler.reset();
  std::fill_n(again.data(), again.size(), std::byte{1});  // the sanitizers see if it went with the recycler
}

TEST_CASE("a recycler keeps at most 64 MB of spare memory") {
  std::vector<std::weak_ptr<std::byte>> made;
  Recycler recycler([&](std::size_t size) {
    const auto owner = std::make_shared<Bytes>(Bytes::allocate(size));
    const std::shared_ptr<std::byte> memory(owner, owner->data());
    made.push_back(memory);
    return Bytes(memory, size);
  });
  std::vector<Bytes> megabytes(200);
  for (Bytes& block : megabytes) block = recycler.take(1U << 20U);
  megabytes.clear();
  const auto kept =
      std::count_if(made.begin(), made.end(), [](const auto& block) { return !block.expired(); });
  CHECK(kept > 0);
  CHECK(kept <= 64);
}

TEST_CASE("normal and beta draws follow their distributions") {
  Random random(1);
  // Kolmogorov and Smirnov's test, at a level of 0.001.
  const auto follows = [](const std::function<double()>& draw,
                          const std::function<double(double)>& share_below) {
    std::vector<double> draws(10'000);
    std::ranges::generate(draws, draw);
    std::ranges::sort(draws);
    double largest = 0;
    for (std::size_t i = 0; i < draws.size(); ++i)
      largest = std::max(largest, std::abs(share_below(draws[i]) - static_cast<double>(i) / 10'000));
    return largest < 0.0195;
  };
  CHECK(follows([&] { return random.normal(3, 2); },
                [](double x) { return std::erfc((3 - x) / std::sqrt(8)) / 2; }));
  CHECK(follows([&] { return random.beta(0.5, 0.5); },
                [](double x) { return std::asin(std::sqrt(x)) / std::asin(1); }));
  CHECK(follows([&] { return random.beta(0.05, 1); }, [](double x) { return std::pow(x, 0.05); }));
  CHECK(follows([&] { return random.beta(1, 7); }, [](double x) { return 1 - std::pow(1 - x, 7); }));
  CHECK(error_of<UsageError>([&] { random.beta(0, 1); }) == Mentions("above 0"));
}
