#include <filesystem>

#include "views/tables.hpp"

namespace {

Keys on_ranks(const Pipeline<Sample>& samples, unsigned ranks, std::uint64_t epoch = 0) {
  Keys all;
  for (unsigned rank = 0; rank < ranks; ++rank)
    all = all + without_padding(labels(samples, as_rank(rank, ranks), epoch));
  return sorted(all);
}

std::string text_of(const Sample& sample, const char* field) {
  return std::string(sample[field].bytes().view());
}

}  // namespace

TEST_CASE("a view gives its samples once under every split, with a length") {
  const Dataset data({20, 0, 7, 3, 31});
  if (GENERATE(false, true)) write_index(data.paths);
  const Keys kept = those(data.keys, [](std::size_t n) { return n > 3 && n % 5 < 2; });
  const Shards view =
      GENERATE(false, true)
          ? Shards(data.paths).only(kept)
          : Shards(data.paths).without(those(data.keys, [](std::size_t n) { return n <= 3 || n % 5 >= 2; }));
  CHECK(view.count() == kept.size());
  CHECK(labels(dataset(view)) == kept);
  CHECK(Loader(dataset(view)).length() == kept.size());
  for (const auto& samples :
       {dataset(view, {.shuffle = 4}), dataset(view, {.split = Split::shards}), global_shuffle(view)})
    CHECK(on_ranks(samples, 3) == sorted(kept));
  for (unsigned rank = 0; rank < 4; ++rank)
    CHECK(labels(dataset(view, {.shuffle = 4}), as_rank(rank, 4)).size() == (kept.size() + 3) / 4);
  const Keys drawn = labels(dataset(view, {.split = Split::resample}).with_epoch(300));
  CHECK(std::set(drawn.begin(), drawn.end()) == std::set(kept.begin(), kept.end()));

  const IndexedDataset indexed(view);
  REQUIRE(indexed.size() == kept.size());
  CHECK(indexed.at(5).key == kept[5]);
  CHECK(indexed.find(kept.back())->key == kept.back());
  CHECK(!indexed.find("0-0"));
}

TEST_CASE("a view starts from the ranges of its shards") {
  const Dataset data({10});
  const Shards ranges(
      std::vector<Shard>{{.url = data.paths[0], .begin = 6}, {.url = data.paths[0], .begin = 1, .end = 3}});
  CHECK(labels(dataset(ranges.only({"0-2", "0-4", "0-9"}))) == Keys{"0-9", "0-2"});
}

TEST_CASE("a weight gives its whole part in every pass, and its fraction in some") {
  const Dataset data({41, 9, 30});
  const std::array weights{2.5, 0.0, 0.25, 1.0, 7.0};
  const Shards view = weighted_by(data.paths, data.keys, [&](std::size_t n) { return weights.at(n % 5); });
  double total = 0;
  for (const std::string& key : data.keys) total += weights.at(number_of(key) % 5);
  REQUIRE(view.count() == static_cast<std::uint64_t>(std::round(total)));

  constexpr std::uint64_t passes = 60;
  Loader loader(dataset(view));
  std::map<std::string, double> means;
  for (std::uint64_t pass = 0; pass < passes; ++pass) {
    const Keys keys = labels(loader.epoch(pass));
    REQUIRE(keys.size() == view.count());
    auto times = times_of(keys);
    for (const std::string& key : data.keys) {
      const auto own = static_cast<double>(times[key]);
      REQUIRE(std::abs(own - weights.at(number_of(key) % 5)) < 1);
      means[key] += own / passes;
    }
    if (pass > 1) continue;
    // The draw is the pass's own, whoever reads it.
    CHECK(on_ranks(dataset(view, {.shuffle = 5}), 3, pass) == sorted(keys));
    CHECK(on_ranks(global_shuffle(view), 2, pass) == sorted(keys));
    CHECK(sorted(on_ranks(dataset(view).held_out(0.4), 2, pass) +
                 on_ranks(dataset(view).not_held_out(0.4), 2, pass)) == sorted(keys));
  }
  for (const auto& [key, mean] : means) {
    const double weight = weights.at(number_of(key) % 5);
    CHECK(std::abs(mean - weight) < 0.3);
    CHECK((mean > 0) == (weight > 0));
  }
  CHECK(labels(dataset(view), {.seed = 1}) != labels(dataset(view), {.seed = 2}));
  CHECK(times_of(labels(dataset(view, {.split = Split::resample}).slice(0, 4000))).size() ==
        those(data.keys, [](std::size_t n) { return n % 5 != 1; }).size());
}

TEST_CASE("repeats are spread over the pass, even with no shuffle") {
  const Dataset data(std::vector<std::size_t>(60, 16));
  const Keys keys = labels(dataset(Shards(data.paths).weighted(key_list({"1-5"}, {8}), {})));
  REQUIRE(keys.size() == 967);
  for (std::size_t quarter = 0; quarter < 4; ++quarter) {
    const auto times = std::ranges::count(std::span(keys).subspan(quarter * 967 / 4, 967 / 4), "1-5");
    CHECK((times >= 1 && times <= 3));
  }
}

TEST_CASE("a balanced view has as many samples of each class, and in time all of them") {
  const Dataset data({200, 100});
  Rows rows;
  const auto class_of = [](const std::string& key) {
    return number_of(key) < 3 ? 0 : number_of(key) < 20 ? 1 : 2;
  };
  for (const std::string& key : data.keys) rows.push_back({key, class_of(key)});
  const Shards view = Shards(data.paths).with_table(table_of({"key", "label"}, rows), {}).balanced("label");
  Loader loader(dataset(view));
  std::set<std::string> seen;
  for (std::uint64_t pass = 0; pass < 40; ++pass) {
    std::array<int, 3> sizes{};
    for (const std::string& key : labels(loader.epoch(pass))) {
      ++sizes.at(class_of(key));
      seen.insert(key);
    }
    REQUIRE(sizes[0] + sizes[1] + sizes[2] == 300);
    for (const int size : sizes) REQUIRE(std::abs(size - 100) <= 2);
  }
  CHECK(seen.size() == 300);
}

TEST_CASE("a table's columns choose samples and become their fields") {
  const Dataset data({4});
  const Table table = table_of(
      {"key", "score", "caption"},
      {{"failed", {}, {}}, {"0-2", 0.9, "two"}, {"0-0", 0.1, "zero"}, {"0-1", {}, {}}, {{}, 1.0, "no key"}});
  const auto with = [&](Missing missing) {
    return Shards(data.paths).with_table(table, {.columns = {{"txt", "caption"}}, .missing = missing});
  };
  const auto texts = [](const Pipeline<Sample>& samples) {
    return sorted(labels(samples.map([](const Sample& sample) { return text_of(sample, "txt"); })));
  };
  CHECK(texts(dataset(with(Missing::keep))) == Keys{"0-1", "0-3", "two", "zero"});
  CHECK(texts(global_shuffle(with(Missing::drop))) == Keys{"two", "zero"});
  CHECK(samples_of(with(Missing::keep), {.fields = {"cls"}})[0].fields.names() == Keys{"cls"});
  const auto high = [](const Value& score) { return score.real() > 0.5; };
  CHECK(labels(dataset(with(Missing::drop).where("score", high))) == Keys{"0-2"});
  CHECK(labels(dataset(with(Missing::keep).where("score", high))) == Keys{"0-2"});
  CHECK(error_of<DataError>([&] { with(Missing::error).count(); }) ==
        Mentions("scores.csv", "'0-1'", "'caption' is null", "missing"));
  CHECK(error_of<DataError>([&] { Shards(data.paths).with_table(table, {}).where("score", high).count(); }) ==
        Mentions("scores.csv", "no row", "s0.tar", "'0-3'", "keep or drop"));
}

TEST_CASE("a rank reads the columns only of the tables beside its own shards") {
  const Dataset data({5, 5, 5, 5});
  std::mutex mutex;
  Keys files;
  Table table = table_from(
      {"key", "caption"},
      [](const std::string& file) {
        Rows rows;
        for (int n = 0; n < 5; ++n)
          rows.push_back({cat(file[file.size() - 5], "-", n), file.substr(file.size() - 6)});
        return rows;
      },
      ".csv");
  table.read = [&, read = table.read](const TableRequest& request, TableSink& sink) {
    const std::scoped_lock lock(mutex);
    if (request.columns.size() > 1) files.push_back(request.file.substr(request.file.size() - 6));
    read(request, sink);
  };
  const Shards view = Shards(data.paths).with_table(table, {.columns = {{"txt", "caption"}}});
  CHECK(view.count() == 20);
  files.clear();
  CHECK(labels(dataset(view).map([](const Sample& sample) { return text_of(sample, "txt"); }),
               as_rank(2, 4)) == Keys(5, "s2.csv"));
  CHECK(files == Keys{"s2.csv"});
}

TEST_CASE("keys and tables can go by a column of an earlier table") {
  const Dataset data({4});
  const Shards pool =
      Shards(data.paths)
          .with_table(table_of({"key", "uid"}, {{"0-0", "a"}, {"0-1", "b"}, {"0-2", "a"}, {"0-3", {}}}), {});
  CHECK(labels(dataset(pool.only(key_list({"a"}), {.column = "uid"}))) == Keys{"0-0", "0-2"});
  CHECK(labels(dataset(pool.without(key_list({"a"}), {.column = "uid"}))) == Keys{"0-1", "0-3"});
  CHECK(pool.with_table(table_of({"id", "w"}, {{"a", 3}, {"b", 0}}),
                        {.key = "id", .on = "uid", .missing = Missing::keep})
            .weighted("w")
            .count() == 7);
}

TEST_CASE("samples that share a hash are told apart by their keys") {
  const TempFolder folder;
  const Shards shards(Keys{folder.write("a.tar", tar_of({{"p.txt"}, {"q.txt"}, {"p#wds-3.txt"}})),
                           folder.write("b.tar", tar_of({{"p#wds-2.txt"}, {"r.txt"}}))});
  CHECK(labels(dataset(shards.only({"p"}))) == Keys{"p"});
  CHECK(labels(dataset(shards.only({"p#wds-2", "p#wds-3"}))) == Keys{"p#wds-3", "p#wds-2"});
  CHECK(error_of([&] {
          shards.only({"r", "q#wds-2"}).count();
        }) == Mentions("no sample has the key 'q#wds-2'"));
}

TEST_CASE("a large table is joined through buckets on disk") {
  const Dataset data({6000, 1, 9000, 2000});
  Rows rows;
  for (const std::string& key : data.keys)
    rows.push_back({key, number_of(key) % 3 == 0, key + std::string(100, '!')});
  Random(1).shuffle(rows);
  const Shards view = Shards(data.paths)
                          .with_table(table_of({"key", "keep", "text"}, rows), {.columns = {{"txt", "text"}}})
                          .where("keep");
  const auto keys = dataset(view).map([](const Sample& sample) {
    return text_of(sample, "txt").substr(0, sample["txt"].bytes().size() - 100);
  });
  CHECK(labels(keys) == those(data.keys, [](std::size_t n) { return n % 3 == 0; }));
}

TEST_CASE("what is wrong with keys, weights or a view is named, with the way on") {
  const Dataset data({3, 3});
  const Shards pool(data.paths);
  const auto error_in = [](const Shards& view) { return error_of([&] { view.count(); }); };
  const auto scored = [&](const Rows& rows) {
    return pool.with_table(table_of({"key", "w"}, rows), {.missing = Missing::drop});
  };
  CHECK(error_in(pool.only({"0-1", "x", "y"})) ==
        Mentions("no sample has the key", "1 more", "'0-0'", "ignore"));
  CHECK(pool.only(key_list({"0-1", "x"}), {.ignore_missing = true}).count() == 1);
  CHECK(error_in(pool.without({"0-1", "x"})) == Mentions("no sample has the key 'x'"));
  CHECK(error_in(pool.without({"x"})) == Mentions("none of its keys", "'x'", "'0-0'"));
  Warnings warnings;
  CHECK(pool.without(key_list({"x"}), {.ignore_missing = true}).count() == 6);
  CHECK(warnings.text() == Mentions("none of its keys"));
  CHECK(pool.without({"0-1", "0-1"}).without({"0-1"}).count() == 5);
  CHECK(error_in(pool.only({"0-1", "0-1"})) == Mentions("'0-1' is repeated", "weighted"));
  CHECK(error_in(scored({{"1-1", 1}, {"1-1", 2}})) == Mentions("scores.csv", "'1-1' is repeated", "one row"));
  CHECK(error_in(scored({{12, 1}})) == Mentions("scores.csv", "key 12", "'0-0'", "leading zeros"));
  CHECK(error_in(pool.with_table(table_of({"key"}, {{"12"}}), {.missing = Missing::keep})) ==
        Mentions("scores.csv", "'12'", "'0-0'"));
  CHECK(error_in(scored({{"0-0", -2}}).weighted("w")) ==
        Mentions("scores.csv", "'0-0'", "-2", "negative", "0 or more"));
  CHECK(error_in(scored({{"0-0", std::nan("")}}).weighted("w")) == Mentions("nan", "finite"));
  CHECK(error_in(scored({{"0-0", {}}}).balanced("w")) == Mentions("'w' is null", "where()"));
  CHECK(error_in(scored({{"0-0", 1e12}}).weighted("w")) == Mentions("s0.tar", "limit", "scale"));
  CHECK(error_in(scored({{"0-0", 0}}).where("w")) == Mentions("scores.csv", "where('w')", "empty"));
  CHECK(error_in(scored({{"0-0", 0.01}}).weighted("w")) == Mentions("empty"));
  CHECK(error_in(scored({{"0-0", 0.5}}).where("w")) == Mentions("0.5", "neither true nor false"));
  CHECK(error_in(Shards(data.paths + data.paths).only({"0-1"})) ==
        Mentions("repeated among the samples", "s0.tar"));
  CHECK(error_of<UsageError>([&] { pool.where("w"); }) == Mentions("with_table"));
  const ReadOptions renaming{.rename = [](std::string_view name) { return std::string(name); }};
  CHECK(error_of<UsageError>([&] { samples_of(pool.only({"0-1"}), renaming); }) == Mentions("rename"));
  Server server(data.folder);
  CHECK(error_in(Shards(server.url("s0.tar")).only({"0-1"})) == Mentions("s0.tar", "wds index"));
}

TEST_CASE("a state fits only the view that it was saved with") {
  const Dataset data({6});
  const auto loader_of = [&](const Keys& keys) { return Loader(dataset(Shards(data.paths).only(keys))); };
  auto first = loader_of({"0-1", "0-2", "0-5"});
  first.epoch(0).next();
  auto same = loader_of({"0-5", "0-1", "0-2"});
  same.resume(first.state());
  CHECK(labels(same.epoch(0)) == Keys{"0-2", "0-5"});
  CHECK(error_of<UsageError>([&] {
          loader_of({"0-1", "0-3", "0-5"}).resume(first.state());
        }) == Mentions("another view"));
  CHECK(error_of<UsageError>([&] {
          loader_of({"0-1", "0-3", "0-5"}).continue_from(first.state());
        }) == Mentions("another view"));
}

TEST_CASE("joined shards may lack samples, be in another order and replace fields") {
  const Dataset data({4});
  const std::string other =
      data.folder.write("more/c.tar", tar_of({{"0-3.txt", "three"}, {"0-0.txt", "zero"}}));
  const auto texts = [](const Shards& shards) {
    return labels(dataset(shards).map([](const Sample& sample) { return text_of(sample, "txt"); }));
  };
  const Shards pool(data.paths);
  CHECK(texts(pool.joined_with(other, {Missing::keep, {"txt"}})) == Keys{"zero", "0-1", "0-2", "three"});
  CHECK(texts(pool.joined_with(other, {Missing::drop, {"txt"}})) == Keys{"zero", "three"});
  CHECK(pool.joined_with(other, {Missing::drop}).count() == 2);
  CHECK(texts(pool.only({"0-3"}).joined_with(other, {.replace = {"txt"}})) == Keys{"three"});
  CHECK(error_of([&] { texts(pool.joined_with(other, {Missing::keep})); }) ==
        Mentions("another field 'txt'", "replace"));
}

TEST_CASE("a lost shard of a view is skipped, and the ranks keep their steps") {
  const Dataset data({6, 6});
  if (GENERATE(false, true)) write_index(data.paths);
  Shards(data.paths).only({"0-1", "0-4", "1-0", "1-5"}).save(data.folder / "v.json");
  std::filesystem::remove(data.paths[1]);
  const Warnings quiet;
  Keys found;
  for (unsigned rank = 0; rank < 2; ++rank) {
    LoaderOptions options = as_rank(rank, 2);
    options.on_error = OnError::skip;
    const Keys own = labels(dataset(data.folder / "v.json"), options);
    CHECK(own.size() == 2);
    found = found + without_padding(own);
  }
  CHECK(found == Keys{"0-1", "0-4"});
}
