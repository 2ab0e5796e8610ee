#include "support/testing.hpp"

namespace {

std::size_t from_shard(const Keys& keys, char shard) {
  return std::count_if(keys.begin(), keys.end(), [&](const std::string& key) { return key[0] == shard; });
}

}  // namespace

TEST_CASE("round_robin and concat follow their rules when a branch runs out, and know their lengths") {
  const Dataset data({3, 1});
  const auto a = dataset(data.paths[0], {.split = Split::even});
  const auto b = dataset(data.paths[1], {.split = Split::even});
  const auto check = [](const Pipeline<Sample>& pipeline, const Keys& expected) {
    CHECK(labels(pipeline) == expected);
    CHECK(Loader(pipeline).length() == expected.size());
  };
  check(round_robin({a, b}, WhenExhausted::stop), {"0-0", "1-0", "0-1"});
  check(round_robin({a, b}, WhenExhausted::drop), {"0-0", "1-0", "0-1", "0-2"});
  check(round_robin({a, b}, WhenExhausted::repeat).with_epoch(7),
        {"0-0", "1-0", "0-1", "1-0", "0-2", "1-0", "0-0"});
  check(concat({b, a}), {"1-0", "0-0", "0-1", "0-2"});
  CHECK(error_of([&] { labels(concat({a.repeat(), b})); }) == Mentions("never get past"));
}

TEST_CASE("mix draws in proportion to its weights, and under drop gives everything once") {
  const Dataset data({40, 10, 5});
  const std::vector branches{dataset(data.paths[0]), dataset(data.paths[1]), dataset(data.paths[2])};
  const Keys drawn = labels(mix(branches, {1, 3, 0}, WhenExhausted::repeat).with_epoch(2000));
  CHECK(std::abs(static_cast<int>(from_shard(drawn, '0')) - 500) < 80);
  CHECK(from_shard(drawn, '2') == 0);
  CHECK(sorted(labels(mix(branches, {}, WhenExhausted::drop))) == sorted(data.keys));
  CHECK(error_of([&] { mix(branches, {1, 2}); }) == Mentions("3 branches and 2 weights"));
  CHECK(error_of([&] { mix(branches, {1, -2, 1}); }) == Mentions("0 or more"));
}

TEST_CASE("two copies of one branch shuffle differently") {
  const Dataset data({30});
  const auto branch = dataset(data.paths, {.shuffle = 30});
  const Keys both = labels(concat({branch, branch}));
  CHECK(Keys(both.begin(), both.begin() + 30) != Keys(both.begin() + 30, both.end()));
}

TEST_CASE("a mix of even branches ends at the same step on all ranks, and needs a split in every branch") {
  const Dataset data({41, 17});
  const auto mixed = mix({dataset(data.paths[0], {.shuffle = 4}), dataset(data.paths[1], {.shuffle = 4})}, {},
                         WhenExhausted::stop);
  for (std::uint64_t seed = 0; seed < 10; ++seed)
    CHECK(labels(mixed, as_rank(0, 2, seed)).size() == labels(mixed, as_rank(1, 2, seed)).size());
  const auto unsplit = mix({dataset(data.paths[0]), shard_list(data.paths[1]).read_samples()});
  CHECK(error_of([&] { labels(unsplit, as_rank(0, 2)); }) == Mentions("a branch", "no split"));
}

TEST_CASE("resampling by weight favours the heavy shards") {
  const Dataset data({1, 1});
  const auto weight = [](const Shard& shard) { return shard.url.ends_with("s0.tar") ? 1 : 9; };
  const Keys drawn = labels(shard_list(data.paths).resample(weight).read_samples().with_epoch(1000));
  CHECK(std::abs(static_cast<int>(from_shard(drawn, '0')) - 100) < 40);
}

TEST_CASE("joined shard sets keep their samples together under any shuffle and split") {
  const Dataset images({9, 14, 3});
  for (const auto& [shard, size] : std::map<int, int>{{0, 9}, {1, 14}, {2, 3}}) {
    std::vector<Member> members(size);
    for (int i = 0; i < size; ++i) members[i] = {cat(shard, "-", i, ".caption"), cat(shard, "-", i)};
    images.folder.write(cat("captions/c", shard, ".tar"), tar_of(members));
  }
  const Shards both = Shards(images.paths).joined_with(images.folder / "captions");
  const auto captions = [](const Pipeline<Sample>& samples) {
    return samples.fields({"txt", "caption"}).map([](const Sample& sample) {
      return sample["caption"].bytes().view() == sample["txt"].bytes().view() ? sample.key : "apart";
    });
  };
  for (const auto& pipeline :
       {dataset(both, {.shuffle = 5}), dataset(both, {.shuffle = 5, .split = Split::shards}),
        global_shuffle(both, {Remainder::keep})}) {
    const auto real =
        captions(pipeline.select([](const Sample& sample) { return !sample.padding; })).uneven_steps();
    CHECK(sorted(labels(real, as_rank(0, 2)) + labels(real, as_rank(1, 2))) == sorted(images.keys));
  }
  CHECK(IndexedDataset(both).at(10)["caption"].bytes().view() == "1-1");
}

TEST_CASE("joined shards that do not match are an error that names both") {
  const Dataset data({2});
  const Split split = GENERATE(Split::shards, Split::even);
  const auto error_with = [&](const std::vector<Member>& members) {
    const Shards both = Shards(data.paths).joined_with(data.folder.write("other/c.tar", tar_of(members)));
    return read_until_error(dataset(both, {.split = split})).error;
  };
  CHECK(error_with({{"0-1.a"}, {"0-2.a"}}) ==
        Mentions("c.tar", "s0.tar", "lacks the key '0-0'", "associate"));
  CHECK(error_with({{"0-0.a"}}) == Mentions("lacks the key '0-1'", "missing"));
  CHECK(error_with({{"0-0.a"}, {"0-1.a"}, {"0-2.a"}}) == Mentions("does not end after 2"));
  CHECK(error_with({{"0-0.cls", "7"}, {"0-1.a"}}) == Mentions("another field 'cls'"));
  CHECK(read_until_error(dataset(Shards(data.paths).joined_with(data.paths + data.paths))).error ==
        Mentions("1 shards with 2"));
}
