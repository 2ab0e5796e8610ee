#include "support/testing.hpp"

namespace {

Pipeline<Sample> plain(const Shards& shards) { return dataset(shards, {.workers = 1}); }

template <class T>
std::vector<T> all_of(const Pipeline<T>& pipeline, const LoaderOptions& options = {}) {
  std::vector<T> items;
  for (T& item : Loader(pipeline, options)) items.push_back(std::move(item));
  return items;
}

Keys numbered(const std::string& prefix, std::initializer_list<int> numbers) {
  Keys keys;
  for (const int number : numbers) keys.push_back(cat(prefix, "-", number));
  return keys;
}

}  // namespace

static_assert(std::ranges::input_range<Loader<Batch>> && std::ranges::input_range<Epoch<Sample>>);

TEST_CASE("to_tuple gives typed values of samples and of batches") {
  const Dataset data({300});
  const auto decoded = plain(data.paths).decode();
  CHECK(all_of(decoded.to_tuple<std::string, int, double, bool>(
            "__key__", "label;cls", "cls", "__mask__"))[2] == std::tuple("0-2", 2, 2.0, true));
  const auto [texts, classes] = all_of(decoded.batched(2).to_tuple<Keys, Array>("txt", "cls"))[1];
  CHECK(texts == Keys{"0-2", "0-3"});
  CHECK(classes.values<std::int64_t>()[1] == 3);

  CHECK(error_of([&] { all_of(decoded.to_tuple<int>("jpg;png")); }) ==
        Mentions("'0-0'", "'jpg;png'", "cls, txt"));
  CHECK(error_of([&] { all_of(decoded.to_tuple<int>("txt")); }) == Mentions("is text, not an integer"));
  CHECK(error_of([&] { all_of(decoded.to_tuple<std::uint8_t>("cls")); }) == Mentions("256 does not fit"));
}

TEST_CASE("rename, map_dict and associate change only what they name, and compose reuses them") {
  const Dataset data({2});
  const auto stages = [](const Pipeline<Sample>& samples) {
    return samples.decode()
        .rename({{"txt", "label;cls"}, {"caption", "txt"}})
        .map_dict({{"txt", [](const Value& value) { return value.integer() + 10; }}})
        .associate([](const std::string& key) {
          return Fields{{"extra", key + "!"}};
        });
  };
  const Sample sample = all_of(plain(data.paths).compose(stages))[1];
  CHECK(sample.fields.names() == Keys{"txt", "caption", "extra"});
  CHECK(sample["txt"].integer() == 11);
  CHECK(sample["caption"].text() == "0-1");
  CHECK(sample["extra"].text() == "0-1!");
  CHECK(error_of([&] { all_of(plain(data.paths).rename({{"txt", "cls"}})); }) == Mentions("'txt' already"));
  CHECK(error_of([&] {
          all_of(plain(data.paths).rename({{"a", "b"}}));
        }) == Mentions("'0-0'", "no field 'b'"));
}

TEST_CASE("associate finds keys in another dataset, in any order") {
  const Dataset data({3});
  const IndexedDataset notes(
      data.folder.write("notes/n.tar", tar_of({{"0-1.note", "one"}, {"0-0.note", "zero"}})));
  const auto pipeline = plain(data.paths).associate(notes);
  CHECK(all_of(pipeline.slice(2))[1]["note"].bytes().view() == "one");
  CHECK(read_until_error(pipeline).error == Mentions("'0-2'", "no sample with this key"));
}

TEST_CASE("slice takes its items, knows its length, and ends an endless stream") {
  const Dataset data({10});
  CHECK(labels(plain(data.paths).slice(3)) == numbered("0", {0, 1, 2}));
  CHECK(labels(plain(data.paths).slice(2, 9, 3)) == numbered("0", {2, 5, 8}));
  CHECK(labels(plain(data.paths).slice(7, {})) == numbered("0", {7, 8, 9}));
  CHECK(labels(plain(data.paths).slice(20, 30)).empty());
  const auto endless = plain(data.paths).repeat().slice(8, 12);
  CHECK(labels(endless) == numbered("0", {8, 9, 0, 1}));
  CHECK(Loader(endless).length() == 4);
  CHECK(Loader(dataset(data.paths, {.split = Split::even}).slice(1, 50, 2)).length() == 5);
}

TEST_CASE("rsample draws anew in each epoch, and held_out never does") {
  const Dataset data({1000});
  const auto samples = dataset(data.paths, {.shuffle = 10});
  const Keys drawn = sorted(labels(samples.rsample(0.2)));
  CHECK(std::abs(static_cast<int>(drawn.size()) - 200) < 50);
  CHECK(drawn != sorted(labels(samples.rsample(0.2), {}, 1)));

  const Keys held = sorted(labels(samples.held_out(0.1)));
  CHECK(std::abs(static_cast<int>(held.size()) - 100) < 40);
  CHECK(held == sorted(labels(samples.held_out(0.1), {.seed = 9}, 3)));
  CHECK(held != sorted(labels(samples.held_out(0.1, 1))));
  CHECK(sorted(held + labels(samples.not_held_out(0.1))) == sorted(data.keys));
  CHECK(error_of([&] { samples.rsample(50); }) == Mentions("0 to 1"));
}

TEST_CASE("listed and unlisted undo each other, and keep equal steps and padding") {
  const Dataset data({7});
  const auto lists = dataset(data.paths).listed(3);
  CHECK(all_of(lists).back().size() == 1);
  CHECK(labels(lists.unlisted(), as_rank(0, 2)) == labels(dataset(data.paths), as_rank(0, 2)));
  CHECK(Loader(lists.unlisted(), as_rank(0, 2)).length() == 4);
}

TEST_CASE("flat_map gives any number of items, each with its origin and its own random numbers") {
  const Dataset data({4});
  const auto parts = plain(data.paths).decode().flat_map([](const Sample& sample) {
    return std::vector<Sample>(sample["cls"].integer());
  });
  CHECK(labels(parts) == numbered("0", {1, 2, 2, 3, 3, 3}));
  const Keys draws = labels(parts.map([](const Sample&, Random& random) { return cat(random.bits()); }));
  CHECK(std::set(draws.begin(), draws.end()).size() == 6);
}

TEST_CASE("cached reads once, hands out copies, and leaves later stages their randomness") {
  const Dataset data({6, 5});
  std::atomic<int> reads = 0;
  const auto pipeline = dataset(data.paths, {.shuffle = 3})
                            .map([&](Sample&) { ++reads; })
                            .cached(Draws::keep)
                            .map([](const Sample& sample, Random& random) {
                              const std::string text(sample["txt"].bytes().view());
                              sample["txt"].bytes().data()[0] = std::byte{'x'};
                              return cat(text, " ", random.bits());
                            });
  Loader loader(pipeline);
  loader.epoch(0).next();
  const Keys first = labels(loader.epoch(0));
  const int after_first = reads;
  const Keys second = labels(loader.epoch(1));
  CHECK(reads == after_first);
  CHECK(first.size() == 11);
  CHECK(first != second);
  CHECK(second == labels(pipeline, {}, 1));
  CHECK(error_of([&] { labels(plain(data.paths).repeat().cached()); }) == Mentions("never ends"));
}

TEST_CASE("stages that could end the ranks apart are refused, with both fixes") {
  const Dataset data({20});
  const auto samples = dataset(data.paths).map([](Sample& sample) {
    sample.fields = {{"t", Array::of<int>({1, 2})}};
  });
  const auto check = [](const auto& pipeline, const std::string& stage) {
    CHECK(error_of([&] { labels(pipeline, as_rank(0, 2)); }) ==
          Mentions(stage, "with_epoch", "uneven_steps"));
    CHECK(labels(pipeline.with_epoch(30), as_rank(0, 2)).size() == 30);
    CHECK(!labels(pipeline.uneven_steps(), as_rank(0, 2)).empty());
  };
  check(samples.rsample(0.9), "rsample");
  check(samples.not_held_out(0.1), "not_held_out");
  check(samples.flat_map([](const Sample& sample) { return std::vector{sample}; }), "flat_map");
  check(samples.bucketed(by_length("t", {1}), 2), "bucketed");
  check(samples.batched_by_tokens("t", 8), "batched_by_tokens");
  check(samples.batched_by_tokens("t", 8).with_epoch(5).unbatched(), "unbatched");
  check(samples.packed("t", 3), "packed");
  check(samples.batched(2).map([](Batch&) {}).unbatched(), "unbatched");
  check(concat({samples, dataset(data.paths, {.split = Split::shards})}), "uneven one");
}

TEST_CASE("a batch's arrays lie in the memory that the user's allocator gave") {
  const Dataset data({4});
  const Bytes block = Bytes::allocate(64);
  const auto batches = all_of(plain(data.paths).decode().batched(4),
                              {.batch_memory = [&](std::size_t) { return Bytes(block); }});
  CHECK(batches[0]["cls"].array().bytes().data() == block.data());
}
