#include "support/testing.hpp"

namespace {

using Numbers = std::vector<std::int64_t>;

/// Sample i has `lengths[i]` tokens, all of which are i + 1.
Pipeline<Sample> documents(const Dataset& data, const std::vector<std::size_t>& lengths) {
  return dataset(data.paths).decode().map([lengths](Sample& sample) {
    const std::int64_t number = sample["cls"].integer();
    sample.fields = {{"t", Array::of(Numbers(lengths.at(number), number + 1))}};
  });
}

template <class T = std::int64_t>
Numbers numbers_in(const Value& value) {
  const auto values = value.array().values<T>();
  return {values.begin(), values.end()};
}

}  // namespace

TEST_CASE("padding extends each row, and says how long it was") {
  const Dataset data({3});
  const Batch batch = *Loader(documents(data, {1, 3, 0}).batched(3, Padding{{"t"}, -1, 2})).begin();
  CHECK(batch["t"].array().shape() == Shape{3, 4});
  CHECK(numbers_in(batch["t"]) == Numbers{1, -1, -1, -1, 2, 2, 2, -1, -1, -1, -1, -1});
  CHECK(numbers_in(batch["t.length"]) == Numbers{1, 3, 0});
  CHECK(error_of([&] {
          labels(documents(data, {1, 3, 0}).batched(3, Padding{{"t"}, 0.5}));
        }) == Mentions("int64", "0.5"));
  CHECK(error_of([&] { labels(dataset(data.paths).batched(3, Padding{{"txt"}})); }) ==
        Mentions("'txt'", "not an array"));
}

TEST_CASE("pictures are padded in every dimension, and bucketed by their shape") {
  const auto sample = [](std::int64_t height, std::int64_t width) {
    return Sample{.fields = {{"i", Array(DType::int64, {height, width},
                                         Array::of(Numbers(height * width, 7)).bytes())}}};
  };
  const Batch batch = collate({sample(1, 2), sample(2, 1)}, Padding{{"i"}});
  CHECK(numbers_in(batch["i"]) == Numbers{7, 7, 0, 0, 7, 0, 7, 0});
  CHECK(numbers_in(batch["i.shape"]) == Numbers{1, 2, 2, 1});
  const BucketOf bucket_of = by_aspect_ratio("i", {0.8, 1.25});
  CHECK(std::vector{bucket_of(sample(2, 1)), bucket_of(sample(3, 3)), bucket_of(sample(1, 2))} ==
        std::vector<std::size_t>{0, 1, 2});
  CHECK(error_of([] { by_length("t", {3, 2}); }) == Mentions("ascend"));
}

TEST_CASE("bucketed puts samples of one bucket in a batch, and at the end gives what is left") {
  const Dataset data({6});
  const auto samples = documents(data, {1, 9, 2, 5, 8, 1});
  CHECK(labels(samples.bucketed(by_length("t", {2, 5}), 2, {{"t"}})) ==
        Keys{"0-0 0-2", "0-1 0-4", "0-5", "0-3"});
  CHECK(labels(samples.bucketed(by_length("t", {2, 5}), 2, {{"t"}}, LastBatch::drop)) ==
        Keys{"0-0 0-2", "0-1 0-4"});
}

TEST_CASE("batches by tokens fit the budget, waste little and lose nothing") {
  const Dataset data({400});
  Random random(3);
  std::vector<std::size_t> lengths(400);
  for (std::size_t& length : lengths) length = 1 + random.below(50);
  Keys seen;
  double real = 0;
  double all = 0;
  for (const Batch& batch : Loader(documents(data, lengths).batched_by_tokens("t", 200, {.window = 150}))) {
    CHECK(batch["t"].array().size() <= 200);
    all += static_cast<double>(batch["t"].array().size());
    for (const std::int64_t length : numbers_in(batch["t.length"])) real += static_cast<double>(length);
    seen = seen + batch.keys;
  }
  CHECK(sorted(seen) == sorted(data.keys));
  CHECK(real / all > 0.9);
  lengths[7] = 201;
  CHECK(error_of([&] { labels(documents(data, lengths).batched_by_tokens("t", 200)); }) ==
        Mentions("'0-7'", "201 of 200"));
}

TEST_CASE("packed cuts documents into rows, and marks where each lies") {
  const Dataset data({4});
  const auto samples = documents(data, {2, 0, 5, 1});
  const Batch rows = *Loader(samples.packed("t", 5, {.separator = 9, .fill = -1}).batched(10)).begin();
  CHECK(numbers_in(rows["t"]) == Numbers{1, 1, 9, 9, 3, 3, 3, 3, 3, 9, 4, 9, -1, -1, -1});
  CHECK(numbers_in<std::int32_t>(rows["t.segment"]) == Numbers{1, 1, 1, 2, 3, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0});
  CHECK(labels(samples.packed("t", 3, {.last = LastBatch::drop})) == Keys{"0-0", "0-2"});
}

TEST_CASE("the padding of an even split adds no tokens to packed rows") {
  const Dataset data({3});
  const auto rows = documents(data, {1, 1, 1}).packed("t", 1).uneven_steps();
  CHECK(labels(rows, as_rank(0, 2)) + labels(rows, as_rank(1, 2)) == data.keys);
}
