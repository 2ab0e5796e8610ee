// Going to a step without the steps before it, and weights that change with the steps.

#include <atomic>

#include "support/testing.hpp"

namespace steps {

TEST_CASE("skip passes steps without running their maps, before a loop and inside one") {
  const Dataset data({90, 83});
  std::atomic<int> mapped = 0;
  const auto batches = dataset(data.paths, {.shuffle = 10}).map([&](Sample&) { ++mapped; }).batched(4);
  const Keys all = labels(batches, as_rank(1, 2));
  mapped = 0;
  Loader loader(batches, as_rank(1, 2));
  CHECK(loader.skip(14) == 14);
  CHECK(mapped == 0);
  CHECK(loader.position() == 14);
  Epoch<Batch> epoch = loader.epoch(loader.next_epoch());
  CHECK(label_of(epoch.next().value()) == all[14]);
  CHECK(loader.skip(2) == 2);
  CHECK(label_of(epoch.next().value()) == all[17]);

  Loader resumed(batches, as_rank(1, 2));
  resumed.resume(loader.state());
  CHECK(labels(resumed.epoch(0)) == Keys(all.begin() + 18, all.end()));
  Warnings warnings;
  CHECK(loader.skip(100) == all.size() - 18);
  CHECK(warnings.text() == Mentions("epoch 0 ends there"));
  CHECK(!epoch.next());
}

TEST_CASE("after a break, skip and peek stay in the epoch that was left") {
  const Dataset data({30, 30});
  const auto batches = dataset(data.paths, {.shuffle = 10}).batched(4);
  const Keys all = labels(batches, as_rank(0, 2));
  Loader loader(batches, as_rank(0, 2));
  const auto loop_until = [&](std::uint64_t position) {
    Keys found;
    for (const Batch& batch : loader) {
      found.push_back(label_of(batch));
      if (loader.position() == position) break;
    }
    return found;
  };
  loop_until(2);
  CHECK(label_of(loader.peek(1)) == all[1]);
  CHECK(loader.skip(3) == 3);
  CHECK(loop_until(1000) == Keys(all.begin() + 5, all.end()));
  CHECK(loader.skip(1) == 1);
  CHECK(loop_until(2) == Keys{labels(batches, as_rank(0, 2), 1)[1]});
}

TEST_CASE("peek gives any rank's step of any epoch, and the loader does not move") {
  const Dataset data({50, 43});
  const auto batches = dataset(data.paths, {.shuffle = 10}).rsample(0.8).batched(4).with_epoch(9);
  Loader loader(batches, as_rank(0, 2));
  Epoch<Batch> epoch = loader.epoch(0);
  const Keys first{label_of(epoch.next().value()), label_of(epoch.next().value())};
  const nlohmann::json before = loader.state();
  CHECK(label_of(loader.peek(7, {.epoch = 2, .rank = 1})) == labels(batches, as_rank(1, 2), 2)[7]);
  CHECK(label_of(loader.peek(0)) == first[0]);
  CHECK(error_of([&] { loader.peek(9); }) == Mentions("has only 9 steps"));
  CHECK(error_of([&] { loader.peek(0, {.rank = 2}); }) == Mentions("no rank 2"));
  CHECK(loader.state() == before);
  const Keys rest = labels(std::move(epoch));
  CHECK(first + rest == labels(batches, as_rank(0, 2)));
}

TEST_CASE("peek stays in the current epoch after its last step, as the position does") {
  const Dataset data({12});
  const auto batches = dataset(data.paths, {.shuffle = 10}).batched(4);
  const bool breaks = GENERATE(true, false);
  Loader loader(batches);
  std::string last;
  for (const Batch& batch : loader) {
    last = label_of(batch);
    if (breaks && loader.position() == 3) break;
  }
  CHECK(label_of(loader.peek(loader.position() - 1)) == last);
}

TEST_CASE("peek refuses the epochs that a changed run can no longer tell") {
  const Dataset data({30, 30});
  const auto batches = [&](std::size_t size) { return dataset(data.paths, {.shuffle = 10}).batched(size); };
  const bool resizes = GENERATE(true, false);
  const std::size_t steps = GENERATE(3, 100);
  CAPTURE(resizes, steps);
  Loader before(batches(4));
  Epoch<Batch> second = before.epoch(1);
  for (std::size_t step = 0; step < steps && second.next();) ++step;
  const auto changed = [&] { return Loader(batches(resizes ? 4 : 2), as_rank(0, resizes ? 2 : 1)); };
  Loader loader = changed();
  loader.continue_from(before.state());
  CHECK(error_of([&] { loader.peek(0, {.epoch = 0}); }) == Mentions("changed in epoch 1"));
  if (steps == 3) {
    const std::string peeked = label_of(loader.peek(4));
    CHECK(labels(loader.epoch(1))[1] == peeked);
  }

  const Keys third = labels(loader.epoch(2));
  Loader resumed = changed();
  resumed.resume(loader.state());
  for (const Loader<Batch>* later : {&loader, &resumed}) {
    CHECK(error_of([&] { later->peek(4, {.epoch = 1}); }) == Mentions("changed in epoch 1"));
    CHECK(label_of(later->peek(4)) == third[4]);
  }
  // An epoch that is run again is the new pipeline's own.
  const Keys again = labels(loader.epoch(1));
  CHECK(label_of(loader.peek(4)) == again[4]);
}

TEST_CASE("a schedule counts the whole job's items, also across epochs and a change of the size") {
  const Dataset data({40, 40});
  const Schedule schedule{{0, {1, 0}}, {48, {0, 1}}};
  const std::vector sources{dataset(data.paths[0]), dataset(data.paths[1])};
  const auto samples = mix(sources, schedule, WhenExhausted::repeat).with_epoch(10);
  const auto sources_in = [](const Keys& keys) {
    std::string digits;
    for (const std::string& key : keys) digits += key[0];
    return digits;
  };
  CHECK(sources_in(labels(samples, as_rank(1, 2), 2)) == "0000111111");
  CHECK(sources_in(labels(samples, as_rank(1, 4), 1)) == "0011111111");

  nlohmann::json states;
  for (unsigned rank = 0; rank < 4; ++rank) {
    Loader loader(samples, as_rank(rank, 4));
    labels(loader.epoch(0));
    states.push_back(loader.state());
  }
  Loader resized(samples, as_rank(0, 2));
  resized.continue_from(states);
  CHECK(sources_in(labels(resized.epoch(1))) == "0000111111");

  const auto by_amount = mix_by_amount(
      sources, schedule, [](const Sample&) { return 16U; }, WhenExhausted::repeat);
  CHECK(sources_in(labels(by_amount.with_epoch(5))) == "00011");
  CHECK(error_of([&] { labels(mix(sources, schedule, WhenExhausted::drop)); }) == Mentions("rule repeat"));
  CHECK(error_of([&] { mix(sources, Schedule{{5, {1, 0}}, {9, {0, 1}}}); }) == Mentions("start at 0"));
}

}  // namespace steps
