// Reading only some samples of a shard, and noticing that a shard was rewritten.

#include "format/catalog/catalog.hpp"
#include "format/index/offsets.hpp"
#include "format/selection.hpp"
#include "support/testing.hpp"

namespace {

using detail::Selection;

Selection every(std::uint64_t step, std::uint64_t count, std::uint64_t run = 1) {
  Selection numbers;
  for (std::uint64_t i = 0; i < count; i += step) numbers.add(i, std::min(i + run, count));
  return numbers;
}

std::vector<std::uint64_t> numbers_in(const Selection& selection) {
  std::vector<std::uint64_t> numbers(selection.size());
  for (std::size_t n = 0; n < numbers.size(); ++n) numbers[n] = selection.at(n);
  return numbers;
}

Keys keys_at(const Selection& selection) {
  Keys keys;
  for (const std::uint64_t number : numbers_in(selection)) keys.push_back(cat("0-", number));
  return keys;
}

Pipeline<Sample> reading(std::vector<Shard> shards) { return shard_list(std::move(shards)).read_samples(); }

Shard listed(const Shards& shards, Need need = Need::names) {
  return catalog_shards(shards, {need}, {}).at(0);
}

nlohmann::json state_after(const Pipeline<Sample>& pipeline, const LoaderOptions& options,
                           std::size_t samples) {
  Loader loader(pipeline, options);
  Epoch<Sample> epoch = loader.epoch(0);
  for (std::size_t i = 0; i < samples; ++i) REQUIRE(epoch.next());
  return loader.state();
}

Keys resumed(const Pipeline<Sample>& pipeline, const LoaderOptions& options, const nlohmann::json& state) {
  Loader loader(pipeline, options);
  loader.resume(state);
  return labels(loader.epoch(0));
}

}  // namespace

TEST_CASE("a selection joins ranges that touch, and finds its numbers by their places") {
  using Numbers = std::vector<std::uint64_t>;
  Selection selection(2, 4);
  selection.add(4, 5);
  selection.add(6, 6);
  selection.add(8, 11);
  selection.add(9, 10);
  CHECK(selection.ranges().size() == 2);
  CHECK(numbers_in(selection) == Numbers{2, 3, 4, 8, 9, 10});
  for (std::uint64_t i = 0; i < 13; ++i)
    CHECK(selection.contains(i) == ((i >= 2 && i < 5) || (i >= 8 && i < 11)));
  CHECK(numbers_in(selection.part(2, 2)) == Numbers{4, 8});
  CHECK(selection.part(6, 0).size() == 0);
  CHECK(numbers_in(selection.moved(3, 9, 100)) == Numbers{100, 101, 105});
  CHECK(selection.moved(5, 8, 0).size() == 0);

  const Shard whole{.url = "a.tar", .count = 20};
  CHECK(detail::samples_in(whole) == 20);
  CHECK(!detail::samples_in({.url = "a.tar"}));
  CHECK(!detail::piece_of(whole, {3, 7}, 0).selected);
  CHECK(numbers_in(detail::selection_of(detail::piece_of(whole, selection, 0))) == numbers_in(selection));
}

TEST_CASE("selected samples take neighbouring positions, and keep their random numbers") {
  const TempFolder folder;
  const bool is_compressed = GENERATE(false, true);
  const bool is_indexed = GENERATE(false, true);
  const bool is_remote = GENERATE(false, true);
  CAPTURE(is_compressed, is_indexed, is_remote);
  const Keys names{is_compressed ? "a.tar.gz" : "a.tar", is_compressed ? "b.tar.gz" : "b.tar"};
  for (const std::string& name : names) {
    TarWriter writer(folder / name);
    for (int i = 0; i < 100; ++i)
      writer.write({.key = cat("0-", i), .fields = {{name.substr(0, 1), Bytes::copy_of("x")}}});
    writer.close();
  }
  if (is_indexed) write_index(folder.path());
  Server server(folder);
  const auto place = [&](const std::string& name) { return is_remote ? server.url(name) : folder / name; };
  Shard shard =
      listed(Shards(place(names[0])).joined_with(place(names[1])), is_indexed ? Need::counts : Need::names);
  REQUIRE(has_offsets(shard) == (is_indexed || !is_remote));  // Local shards are scanned to join them.
  shard.count = 100;

  const auto drawing = [](std::vector<Shard> shards) {
    return reading(std::move(shards)).map([](Sample sample, Random& random) {
      sample.key += cat(" ", sample.fields.size(), " ", random.below(1000000));
      return sample;
    });
  };
  const Keys all = labels(drawing({shard, shard}));
  const Selection first = every(7, 100, 2);
  const Selection second = every(3, 100);
  Keys expected;
  for (const std::uint64_t number : numbers_in(first)) expected.push_back(all[number]);
  for (const std::uint64_t number : numbers_in(second)) expected.push_back(all[100 + number]);
  const auto pipeline =
      drawing({detail::piece_of(shard, first, 0), detail::piece_of(shard, second, 100 - first.size())});
  const std::size_t requests = server.requests().size();
  CHECK(labels(pipeline) == expected);
  CHECK(server.requests().size() - requests <= 20);
  CHECK(Loader(pipeline).length() == expected.size());
  for (const int stop : {1, 17, 30, 31, 63}) {
    CHECK(resumed(pipeline, {}, state_after(pipeline, {}, stop)) ==
          Keys(expected.begin() + stop, expected.end()));
  }
}

TEST_CASE("a damaged shard loses only selected samples") {
  const Warnings quiet;
  const Dataset data({30});
  data.folder.write("s0.tar", read_file(data.paths[0]).substr(0, 10 * 2048 + 600));
  Loader loader(reading({detail::piece_of({.url = data.paths[0], .count = 30}, every(3, 30), 0)}),
                {.on_error = OnError::skip});
  CHECK(labels(loader.epoch(0)) == keys_at(every(3, 10)));
  CHECK(loader.skipped().samples_in_shards == 6);
}

TEST_CASE("a sparse selection reads at most twice the bytes that it keeps") {
  const std::size_t filler = GENERATE(0, 100'000);
  const std::size_t count = filler == 0 ? 3000 : 300;
  const Dataset data({count}, filler);
  const std::uint64_t size = std::filesystem::file_size(data.paths[0]);
  write_index(data.paths);
  for (const Shard& shard : {listed(data.paths[0]), Shard{.url = data.paths[0], .count = count}}) {
    for (const std::uint64_t step : {3, 10, 100}) {
      const Selection wanted = every(step, count);
      std::vector<Shard> pieces;
      for (const Selection::Range& range : wanted.ranges())
        pieces.push_back(detail::piece_of(shard, {range.begin, range.end}, 0));
      for (const std::vector<Shard>& shards : {{detail::piece_of(shard, wanted, 0)}, pieces}) {
        const std::uint64_t before = bytes_read();
        CHECK(labels(reading(shards)) == keys_at(wanted));
        const std::uint64_t read = bytes_read() - before;
        // Without offsets, each header must be read, which takes a block for each large member.
        const std::uint64_t headers = has_offsets(shard) ? 0 : std::min(size, count * 4096);
        CAPTURE(filler, has_offsets(shard), step, shards.size());
        CHECK(read <= 2 * size / step + headers);
      }
    }
  }
}

TEST_CASE("a resume refuses shards that hold other samples under the same names") {
  const Dataset data({21, 21, 21});
  const Server server(data.folder);
  const Shards shards = GENERATE(false, true) ? Shards(server.url("s{0..2}.tar")) : Shards(data.paths);
  const std::size_t stop = GENERATE(1, 14, 21, 30, 42);
  const std::size_t new_size = GENERATE(21, 16);
  const auto samples = shard_list(shards).read_samples();
  const LoaderOptions options{.on_error = GENERATE(OnError::fail, OnError::skip)};
  for (const auto& pipeline :
       {samples, samples.shuffle(10), dataset(shards, {.shuffle = 10, .workers = 1})}) {
    for (std::size_t i = 0; i < 3; ++i) data.folder.write(cat("s", i, ".tar"), numbered_tar(cat(i), 21));
    const nlohmann::json state = state_after(pipeline, options, stop);
    for (std::size_t i = 0; i < 3; ++i)
      data.folder.write(cat("s", i, ".tar"), numbered_tar(cat(i + 3), new_size));
    CAPTURE(shards.specs()[0], stop, new_size);
    const std::string error = error_of([&] { resumed(pipeline, options, state); });
    // Local shards of another size are refused sooner, by the state itself.
    CHECK(error == Mentions(new_size == 21 || shards.specs().size() == 1 ? "holds other data now" : "state"));
  }
}

TEST_CASE("another world size notices each rewritten shard that the shuffle buffer held samples of") {
  const Dataset data({21, 21, 21, 21});
  const auto pipeline = dataset(data.paths, {.shuffle = 60, .workers = 1}).batched(2);
  Loader before(pipeline);
  Epoch<Batch> epoch = before.epoch(0);
  for (int step = 0; step < 4; ++step) REQUIRE(epoch.next());
  const nlohmann::json state = before.state();
  const std::size_t rewritten = GENERATE(0, 1, 2, 3);
  CAPTURE(rewritten);
  data.folder.write(cat("s", rewritten, ".tar"), numbered_tar("9", 21));
  CHECK(error_of([&] { Loader(pipeline, as_rank(0, 3)).continue_from(state); }) ==
        Mentions("holds other data now"));
}

TEST_CASE("a resume goes on if a finished shard was only cut short, recompressed, mended or removed") {
  const Dataset data({100, 5});
  const Server server(data.folder);
  const auto pipeline = shard_list(server.url("s{0..1}.tar")).read_samples();
  const nlohmann::json state = state_after(pipeline, {}, 100);
  const std::string tar = read_file(data.paths[0]);
  const Keys rest(data.keys.begin() + 100, data.keys.end());
  shell(data.folder, "gzip -k s0.tar");
  for (const std::string& changed :
       {tar.substr(0, 5000), read_file(data.paths[0] + ".gz"), tar.substr(2048)}) {
    data.folder.write("s0.tar", changed);
    CHECK(resumed(pipeline, {}, state) == rest);
  }
  std::filesystem::remove(data.paths[0]);
  CHECK(resumed(pipeline, {}, state) == rest);
}

TEST_CASE("a state refuses another range of the same shard") {
  const Dataset data({30});
  const auto range = [&](std::uint64_t begin) {
    return reading({{.url = data.paths[0], .count = 30, .begin = begin, .end = begin + 10}});
  };
  const nlohmann::json state = state_after(range(0), {}, 8);
  CHECK(resumed(range(0), {}, state) == Keys{"0-8", "0-9"});
  CHECK(error_of<UsageError>([&] { resumed(range(15), {}, state); }) == Mentions("another begin or end"));
  CHECK(error_of<UsageError>([&] { Loader(range(15)).continue_from(state); }) ==
        Mentions("another begin or end"));
}
