// Holds the library to the orders, random numbers and states that earlier releases gave. 9cab2bf wrote
// testdata/v1/orders.jsonl and 22b1d96 testdata/v2/orders.jsonl, by running the hidden test at the end of
// this file. Their batches held the padding, as they do now with `pad_batches`.

#include <fstream>

#include "support/testing.hpp"

namespace {

using Samples = Pipeline<Sample>;

struct Pinned {
  std::string name;
  Pipeline<std::string> pipeline;
  OnError on_error = OnError::fail;
};

/// Ends a pipeline with each item's label and a number from its generator.
template <class T>
Pipeline<std::string> labelled(const Pipeline<T>& items) {
  return items.map([](const T& item, Random& random) { return cat(label_of(item), "/", random.below(100)); })
      .uneven_steps();
}

/// Gives a sample from 1 to 9 tokens, by its key.
void give_tokens(Sample& sample) {
  const std::uint64_t hash = hash_of(sample.key);
  sample.fields = {{"t", Array::of(std::vector<int>(1 + hash % 9, static_cast<int>(hash % 1000)))}};
}

void show_tokens(Sample& row) { row.key += cat("=", hash_of(row["t"].array().bytes().view()) % 1000); }

void refuse_some(Sample& sample) {
  if (hash_of(sample.key) % 7 == 0) throw DataError("refused");
}

struct SometimesTwice {
  Upstream<Sample> input;
  Context context;
  std::optional<Sample> again{};
  std::uint64_t taken = 0;

  std::optional<Sample> next() {
    if (again) return std::exchange(again, std::nullopt);
    std::optional<Sample> sample = input.next();
    if (context.random(taken++).chance(0.3)) again = sample;
    return sample;
  }
};

/// The same shards in every run: without an index, with one, and with a shard that is cut short.
struct PinnedData {
  PinnedData() {
    write_index(indexed.paths);
    cut.folder.write("s3.tar", read_file(cut.paths[3]).substr(0, 20'000));
  }
  const std::vector<std::size_t> sizes{150, 9, 0, 33, 21};
  const Dataset plain{sizes};
  const Dataset indexed{sizes};
  const Dataset cut{sizes};
};

std::vector<Pinned> pinned_pipelines(const PinnedData& data, unsigned world_size) {
  std::vector<Pinned> all;
  const auto add = [&](const std::string& name, const auto& pipeline, OnError on_error = OnError::fail) {
    all.push_back({name, labelled(pipeline), on_error});
  };
  const auto coin = [](const auto&, Random& random) { return random.chance(0.7); };
  const Keys& paths = data.plain.paths;
  const auto listed = shard_list(paths);
  const auto shuffled = listed.shuffle();
  const Samples worker = shuffled.split_by_node().split_by_worker().read_samples();
  const Samples even = dataset(data.indexed.paths, {.shuffle = 7, .split = Split::even, .workers = 2});
  const Samples uneven = dataset(paths, {.shuffle = 7, .split = Split::shards, .workers = 2});
  const Samples drawn = dataset(paths, {.shuffle = 5, .split = Split::resample, .workers = 2});
  const Samples small = dataset(paths[4], {.shuffle = 3, .split = Split::even, .workers = 1});

  add("dataset", dataset(paths));
  add("dataset, shuffled", dataset(data.indexed.paths, {.shuffle = 20}));
  add("split by shards", uneven);
  add("split by samples", listed.read_samples().split_by_node().split_by_worker().workers(3));
  add("split after repeat", shuffled.repeat(2).split_by_node().read_samples().repeat(2));
  add("replicated", dataset(paths, {.shuffle = 4, .split = Split::none}));
  for (const Remainder remainder : {Remainder::pad, Remainder::drop, Remainder::keep}) {
    const auto number = static_cast<int>(remainder);
    add(cat("split_evenly ", number), shuffled.split_evenly(remainder).read_samples().workers(2));
    add(cat("global_shuffle ", number), global_shuffle(data.indexed.paths, {remainder}).workers(2));
  }
  add("resample", drawn.with_epoch(150));
  add("resample by weight",
      listed.resample([](const Shard& shard) { return shard.url.ends_with("s0.tar") ? 1 : 5; })
          .read_samples()
          .with_epoch(151)
          .workers(2));
  add("stages on shards", listed.select(coin).shuffle(3).split_by_node().read_samples());
  add("with_epoch on shards", listed.resample().with_epoch(3).read_samples());
  add("streams", dataset(paths, {.shuffle = 6, .streams = 4}).decode().batched(8 / world_size));
  add("streams, resampled",
      dataset(paths, {.split = Split::resample, .streams = 4}).with_epoch(200 / world_size).batched(4));
  add("maps", uneven.fields({"txt", "cls"})
                  .decode()
                  .rename({{"label", "cls"}})
                  .map_dict({{"label", [](const Value& value) { return value; }}})
                  .associate([](const std::string&) { return Fields(); })
                  .map([](Sample& sample, Random& random) { sample.key += cat("+", random.below(10)); }));
  add("decoder", even.decode(Decoder{"drawn",
                                     {"txt"},
                                     [](const Bytes&, DecodeContext& context) {
                                       return Value(context.random.below(1000));
                                     }})
                     .map([](Sample& sample) { sample.key += cat("+", sample["txt"].integer()); }));
  add("select", uneven.select(coin));
  add("select before shuffle", worker.select(coin).shuffle(9).workers(2).decode().batched(3));
  add("rsample", even.rsample(0.6).shuffle(4).rsample(0.9));
  add("held_out", even.held_out(0.5, 3));
  add("not_held_out", even.not_held_out(0.2));
  add("slice", uneven.slice(3, 170, 2).with_length(5));
  add("flat_map",
      uneven
          .flat_map([](const Sample& sample, Random& random) { return std::vector(random.below(3), sample); })
          .shuffle(5));
  add("batched", even.batched(7));
  add("batched, dropping the last", even.batched(7, LastBatch::drop).shuffle(3));
  add("batched with a function", even.batched(4, [](std::vector<Sample> parts) { return parts.back(); }));
  add("unbatched", worker.batched(5).workers(2).unbatched().shuffle(11));
  add("listed", even.listed(3).unlisted());
  add("padded", even.map(give_tokens).batched(4, Padding{{"t"}}));
  add("bucketed", even.map(give_tokens).bucketed(by_length("t", {1, 5}), 4, {{"t"}}));
  add("bucketed with_epoch",
      drawn.map(give_tokens).bucketed(by_length("t", {2}), 3, {{"t"}}, LastBatch::drop).with_epoch(50));
  add("batched_by_tokens", even.map(give_tokens).batched_by_tokens("t", 20, {.window = 25}));
  add("batched_by_tokens, unbatched",
      uneven.map(give_tokens).batched_by_tokens("t", 24, {9, {.multiple = 4}}).unbatched());
  add("packed", even.map(give_tokens).packed("t", 8, {.separator = 0}).map(show_tokens));
  add("packed, shuffled", worker.map(give_tokens)
                              .packed("t", 6, {.last = LastBatch::drop})
                              .map(show_tokens)
                              .shuffle(4)
                              .workers(2));
  add("repeat", small.repeat(9).shuffle(6));
  add("repeat without end", small.repeat().slice(5, 120));
  add("with_epoch", even.with_epoch(130));
  add("with_epoch of batches", small.select(coin).batched(2).with_epoch(40));
  add("with_epoch, repeated", small.select(coin).with_epoch(30).repeat(3));
  add("cached", uneven.cached().shuffle(5));
  add("cached streams", dataset(paths, {.shuffle = 3, .streams = 2}).cached(Draws::keep));
  add("stage", uneven.stage("twice", [](Upstream<Sample> input, const Context& context) {
    return SometimesTwice{std::move(input), context};
  }));
  add("mix, stop", mix({even, small}, {9, 1}, WhenExhausted::stop));
  add("mix, drop", mix({even, small, even}, {2, 1, 3}, WhenExhausted::drop));
  add("mix, repeat", mix({drawn, small}, {1, 2}, WhenExhausted::repeat).with_epoch(160));
  add("mix in workers", mix({worker, worker.shuffle(3)}, {}, WhenExhausted::drop).workers(2));
  add("round_robin", round_robin({even, small}, WhenExhausted::drop));
  add("concat", concat({small, even, small}));

  const Samples damaged = dataset(data.cut.paths, {.shuffle = 7, .split = Split::shards, .workers = 2});
  add("skip a shard", damaged, OnError::skip);
  add("skip samples", worker.map(refuse_some).shuffle(6).workers(2).map(refuse_some).batched(3),
      OnError::skip);
  add("skip with_epoch", damaged.map(refuse_some).with_epoch(140), OnError::skip);
  add("skip, padded", even.map(refuse_some).shuffle(3).batched(1), OnError::skip);
  add("skip, padded batches", even.map(refuse_some).batched(4), OnError::skip);
  add("skip, flat_map",
      even.map(refuse_some).flat_map([](const Sample& sample) { return std::vector(2, sample); }),
      OnError::skip);
  const Samples documents = even.map(refuse_some).map(give_tokens);
  add("skip, bucketed", documents.bucketed(by_length("t", {4}), 3, {{"t"}}), OnError::skip);
  add("skip, by tokens", documents.batched_by_tokens("t", 20, {.window = 12}), OnError::skip);
  add("skip, packed", documents.packed("t", 7).map(show_tokens), OnError::skip);
  return all;
}

/// The real samples in such labels. A batch's random number depends on its size, so it is left out.
Keys real_samples_in(Keys labelled_items) {
  for (std::string& label : labelled_items) label.erase(label.rfind('/'));
  return without_padding(words(labelled_items));
}

LoaderOptions options_for(const Pinned& pinned, unsigned world_size, bool pad_batches = true) {
  LoaderOptions options = as_rank(world_size - 1, world_size, 42);
  options.on_error = pinned.on_error;
  options.pad_batches = pad_batches;
  return options;
}

}  // namespace

TEST_CASE("every stage gives the release's order and random numbers, and resumes from its states") {
  const Warnings quiet;
  const PinnedData data;
  std::ifstream first_file(WDS_SOURCE_DIR "/testdata/v1/orders.jsonl");
  std::ifstream second_file(WDS_SOURCE_DIR "/testdata/v2/orders.jsonl");
  for (const unsigned world_size : {1, 2}) {
    for (const Pinned& pinned : pinned_pipelines(data, world_size)) {
      CAPTURE(pinned.name, world_size);
      Loader loader(pinned.pipeline, options_for(pinned, world_size));
      const std::string digest = hex(hash_of(join(labels(loader.epoch(0)))));
      const Keys found = labels(loader.epoch(1));
      Loader trimming(pinned.pipeline, options_for(pinned, world_size, false));
      CHECK(real_samples_in(labels(trimming.epoch(1))) == real_samples_in(found));

      for (std::ifstream* file : {&first_file, &second_file}) {
        std::string line;
        REQUIRE(std::getline(*file, line));
        auto recorded = nlohmann::json::parse(line);
        recorded["state"]["shards"].erase(
            "places");  // It is a digest of the temporary folders' random names.
        REQUIRE(recorded["name"] == pinned.name);
        const auto expected = recorded["epoch_1"].get<Keys>();
        CHECK(digest == recorded["digest_of_epoch_0"].get<std::string>());
        CHECK(found == expected);

        // The state that follows an old one must resume too.
        const auto resumed = [&](Loader<std::string>& own) {
          own.resume(recorded["state"]);
          Keys pieced(expected.begin(), expected.begin() + static_cast<long>(own.position()));
          if (const auto first = own.epoch(1).next()) pieced.push_back(*first);
          own.resume(own.state());
          return pieced + labels(own.epoch(1));
        };
        CHECK(resumed(loader) == expected);
        CHECK(real_samples_in(resumed(trimming)) == real_samples_in(expected));
      }
    }
  }
}

TEST_CASE("record the orders and states of this build in orders.jsonl", "[.record]") {
  const Warnings quiet;
  const PinnedData data;
  std::ofstream file("orders.jsonl");
  for (const unsigned world_size : {1, 2}) {
    for (const Pinned& pinned : pinned_pipelines(data, world_size)) {
      CAPTURE(pinned.name, world_size);
      Loader loader(pinned.pipeline, options_for(pinned, world_size));
      const std::string first = hex(hash_of(join(labels(loader.epoch(0)))));
      const Keys second = labels(loader.epoch(1));
      Epoch<std::string> again = loader.epoch(1);
      while (loader.position() < second.size() * 3 / 4) REQUIRE(again.next());
      file << nlohmann::ordered_json{{"name", pinned.name},
                                     {"digest_of_epoch_0", first},
                                     {"epoch_1", second},
                                     {"state", loader.state()}}
           << "\n";
    }
  }
}
