// Windows of arrays. The tests of video and sound add those recordings.

#include <numeric>

#include "support/testing.hpp"

namespace series_windows {

using Rows = std::vector<std::vector<int>>;

Array counting(std::size_t rows) {
  std::vector<int> numbers(rows);
  std::iota(numbers.begin(), numbers.end(), 0);
  return Array::of(numbers);
}

/// Episodes of 4 seconds, with 10 rows a second in "slow" and 20 in "fast".
Pipeline<Sample> episodes(const Dataset& data, const nlohmann::json& ranges = {}) {
  return dataset(data.paths).map([ranges](Sample& sample) {
    sample.fields.set("slow", counting(40));
    sample.fields.set("fast", counting(80));
    sample.fields.set("ranges", ranges);
  });
}

const std::vector<Decoder> both{series("slow", {.rate = 10}), series("fast", {.rate = 20})};

Rows slow_rows(const Pipeline<Sample>& windows) {
  Rows rows;
  for (const Sample& window : Loader(windows)) {
    const std::span<int> own = window["slow"].array().values<int>();
    rows.emplace_back(own.begin(), own.end());
  }
  return rows;
}

TEST_CASE("each window has one start for all its recordings, and a fixed count keeps the steps equal") {
  const Dataset data({5});
  const auto windows = episodes(data).windows(both, {.seconds = 0.5, .count = 3});
  CHECK(Loader(windows.batched(2), as_rank(1, 2)).length() == 5);
  std::set<double> starts;
  std::size_t number = 0;
  for (const Sample& window : Loader(windows)) {
    const double start = window["__start__"].real();
    starts.insert(start);
    CHECK(static_cast<std::size_t>(start / 1.2 + 1e-9) == number++ % 3);
    CHECK(window["__end__"].real() == start + 0.5);
    CHECK(window["slow"].array().values<int>()[0] == std::lround(10 * start));
    CHECK(window["fast"].array().values<int>()[9] == std::lround(20 * start) + 9);
    CHECK(window["fast.length"].integer() == 10);
    CHECK(window["txt"].text() == window.key);
  }
  CHECK(starts.size() > 8);
}

TEST_CASE("windows can be spread, follow each other, or lie in the ranges that a sample names") {
  const Dataset data({1});
  const auto samples = episodes(data, R"([[0.5, 1.1], {"start": 3.8, "end": 4.2, "text": "a"}])"_json);
  const auto rows = [&](const WindowOptions& options) { return slow_rows(samples.windows(both, options)); };
  CHECK(rows({.seconds = 0.2, .count = 3, .start = WindowStart::spread}) == Rows{{0, 1}, {19, 20}, {38, 39}});
  CHECK(rows({.seconds = 0.3, .step = 1.9}) == Rows{{0, 1, 2}, {19, 20, 21}, {38, 39, 39}});
  CHECK(rows({.seconds = 2, .step = 2}).size() == 2);
  CHECK(rows({.ranges = ranges_in("ranges")}) == Rows{{5, 6, 7, 8, 9, 10}, {38, 39}});
  CHECK(rows({.seconds = 0.3, .start = WindowStart::beginning, .ranges = ranges_in("ranges")}) ==
        Rows{{5, 6, 7}, {38, 39, 39}});
  CHECK(rows({.seconds = 0.4, .step = 0.4, .ranges = ranges_in("ranges")}) ==
        Rows{{5, 6, 7, 8}, {9, 10, 10, 10}, {38, 39, 39, 39}});
  CHECK(slow_rows(samples.windows({series("slow", {.rate = 10, .count = 3})}, {.seconds = 6})) ==
        Rows{{0, 20, 39}});
}

TEST_CASE("a resume reads only the windows that are left") {
  const Dataset data({4});
  const WindowOptions options =
      GENERATE(WindowOptions{.seconds = 1, .count = 3}, WindowOptions{.seconds = 1, .step = 1});
  const auto windows = episodes(data).windows(both, options).shuffle(3).map([](Sample& window) {
    window.key += cat("@", window["__start__"].real());
  });
  const Keys whole = labels(windows);
  Loader first(windows);
  for (auto window = first.begin(); first.position() < 7;) ++window;
  Loader second(windows);
  second.resume(first.state());
  CHECK(labels(second.epoch(0)) == Keys(whole.begin() + 7, whole.end()));
}

TEST_CASE("recordings that cannot be in step, and ranges outside them, are bad samples") {
  const Dataset data({1});
  const auto fault = [&](const nlohmann::json& ranges, const std::vector<Decoder>& decoders) {
    return error_of<DataError>(
        [&] { labels(episodes(data, ranges).windows(decoders, {.ranges = ranges_in("ranges")})); });
  };
  CHECK(fault("[[0, 1]]"_json, {series("slow;fast", {.rate = 10})}) ==
        Mentions("'0-0'", "'fast' lasts 8.00 s"));
  CHECK(fault("[[1500, 2000]]"_json, both) == Mentions("range 0", "in seconds"));
  CHECK(fault(R"([{"begin": 1}])"_json, both) == Mentions("'ranges'", "begin"));
  CHECK(fault("[]"_json, {series("absent", {.rate = 1})}) == Mentions("finds no field 'absent'"));
  CHECK(fault("[]"_json, {series("slow", {.times = "fast"})}) == Mentions("40 rows", "80 times"));

  const auto refusal = [&](const std::vector<Decoder>& decoders, const WindowOptions& options) {
    return error_of<UsageError>([&] { labels(episodes(data).windows(decoders, options)); });
  };
  CHECK(refusal(both, {}) == Mentions("give seconds"));
  CHECK(refusal({}, {.seconds = 1}) == Mentions("no recording"));
  CHECK(refusal(both, {.seconds = 1, .count = 2, .step = 1}) == Mentions("no count"));
  CHECK(refusal({series("slow")}, {.seconds = 1}) == Mentions("give series() a rate"));
  CHECK(error_of<UsageError>([&] { labels(episodes(data).decode(both)); }) == Mentions("windows()"));
}

}  // namespace series_windows
