// Moves about in seeded random pipelines with `skip` and `peek`, and compares the steps with the model's.

#include "pipeline/model_cases.hpp"

namespace model {
namespace {

/// One rank reads, skips, peeks and resumes in a random order, until its epoch ends.
class SkippingRun {
 public:
  SkippingRun(std::uint64_t seed, ShardFiles& files)
      : seed_(seed),
        random_(Random::key(seed, 5)),
        world_{files.sizes, files.indexed},
        ranks_(between(random_, 1, 2)),
        rank_(between(random_, 0, ranks_ - 1)),
        pads_batches_(random_.chance(0.7)),
        pipeline_(random_pipeline(seed, files.data.paths, world_, ranks_, random_.chance(0.2))) {
    world_.refuses_samples = random_.chance(0.4);
    files.make_like(world_);
  }

  Verdict run() {
    const Keys steps = steps_of(rank_, 0);
    Loader loader = make_loader(rank_);
    const std::string pipeline = loader.identity()[2].second;
    std::optional<Epoch<Batch>> epoch;
    for (std::uint64_t position = 0; !loader.finished();) {
      CAPTURE(pipeline, position, steps.size(), rank_, ranks_, pads_batches_, world_.refuses_samples);
      const std::uint64_t action = random_.below(8);
      if (action < 3) {
        if (!epoch) epoch = loader.epoch(0);
        REQUIRE(next_line(*epoch) == (position < steps.size() ? steps[position] : the_end));
        position = std::min<std::uint64_t>(position + 1, steps.size());
      } else if (action < 6) {
        const std::uint64_t wanted = random_.below(random_.chance(0.3) ? 4 : steps.size() + 2);
        const std::uint64_t passed = std::min<std::uint64_t>(wanted, steps.size() - position);
        REQUIRE(loader.skip(wanted) == passed);
        position += passed;
      } else if (action == 6) {
        peek(loader);
      } else {
        const nlohmann::json state = loader.state();
        epoch.reset();
        loader = make_loader(rank_);
        loader.resume(state);
      }
      REQUIRE(loader.current_epoch() == 0);
      REQUIRE(loader.position() == position);
      if (loader.finished()) REQUIRE(position == steps.size());
    }
    // An epoch that goes on in the same input needs the skipped steps to have been counted.
    epoch = loader.epoch(1);
    Keys next = steps_of(rank_, 1) + Keys{the_end};
    next.resize(std::min<std::size_t>(next.size(), 3));
    REQUIRE(lines_of(*epoch, 3) == next);
    return Verdict::agrees;
  }

 private:
  Loader<Batch> make_loader(unsigned rank) {
    LoaderOptions options = random_options(random_, rank, ranks_, seed_, world_.refuses_samples);
    options.pad_batches = pads_batches_;
    return Loader(pipeline_.real.uneven_steps(), options);
  }

  /// Without `pad_batches`, the model gives the samples, and a plain run says where the steps are cut.
  const Keys& steps_of(unsigned rank, std::uint64_t number) {
    const auto [entry, is_new] = steps_.try_emplace({rank, number});
    Keys& steps = entry->second;
    if (!is_new) return steps;
    steps = lines_of(pipeline_, {&world_, seed_, rank, ranks_, number});
    if (steps.back() != the_end) throw Undetermined();  // A skip need not meet that error.
    if (!pads_batches_) {
      Epoch<Batch> epoch = make_loader(rank).epoch(number);
      const Keys plain = lines_of(epoch);
      REQUIRE(samples_in(plain) == samples_in(steps));
      // A batch that was skipped whole borrows a sample, which no seek past it can know.
      for (std::size_t i = 0; world_.refuses_samples && i < std::min(steps.size(), plain.size()); ++i) {
        if (samples_in({steps[i]}).empty() && !samples_in({plain[i]}).empty()) throw Undetermined();
      }
      steps = plain;
    }
    steps.pop_back();
    return steps;
  }

  void peek(Loader<Batch>& loader) {
    PeekOptions where;
    if (random_.chance(0.5)) where.epoch = 1;
    if (random_.chance(0.5)) where.rank = between(random_, 0, ranks_ - 1);
    const Keys& steps = steps_of(where.rank.value_or(rank_), where.epoch.value_or(0));
    const std::uint64_t step = random_.below(steps.size() + 2);
    CAPTURE(step, where.rank.value_or(rank_), where.epoch.value_or(0));
    const nlohmann::json before = loader.state();
    if (step < steps.size()) {
      REQUIRE(line_of(loader.peek(step, where)) == steps[step]);
    } else {
      REQUIRE(error_of<UsageError>([&] { loader.peek(step, where); }) != no_error);
    }
    REQUIRE(loader.state() == before);
  }

  std::uint64_t seed_;
  Random random_;
  World world_;
  unsigned ranks_;
  unsigned rank_;
  bool pads_batches_;
  Drawn pipeline_;
  std::map<std::pair<unsigned, std::uint64_t>, Keys> steps_;  // By rank and epoch.
  Warnings quiet_;
};

}  // namespace

TEST_CASE("skip and peek find the model's steps, and the run goes on and resumes as the model says",
          "[model]") {
  run_cases("skips and peeks", 0.9,
            [](std::uint64_t seed, ShardFiles& files) { return SkippingRun(seed, files).run(); });
}

}  // namespace model
