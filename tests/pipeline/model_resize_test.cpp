// Takes seeded random runs to other numbers of ranks and workers with `continue_from`. The order after that
// is the engine's own, so the model says only which samples come, in how many steps, and which runs are
// refused.

#include "pipeline/keyed_pipelines.hpp"
#include "pipeline/model_cases.hpp"

namespace model {
namespace {

using Counts = std::map<std::string, std::size_t>;

void count_samples(const Keys& lines, Counts& counts) {
  for (const std::string& key : samples_in(lines)) ++counts[without_stamp(key)];
}

class ResizedRun {
 public:
  ResizedRun(std::uint64_t seed, ShardFiles& files)
      : seed_(seed), random_(Random::key(seed, 2)), files_(files), world_{files.sizes, files.indexed} {
    world_.refuses_samples = random_.chance(0.3);
    if (const std::size_t shard = 1 + random_.below(files.sizes.size() - 1); random_.chance(0.1))
      world_.absent.insert(shard);
    files.make_like(world_);
    for (std::size_t shard = 0; shard < files.sizes.size(); ++shard) {
      if (shard < 2 || random_.chance(0.8)) setup_.shards.insert(shard);
    }
    first_shards_ = setup_.shards;
    setup_.batch = between(random_, 1, 5);
    build();
    const auto full =
        std::ranges::count_if(setup_.shards, [&](std::size_t shard) { return has_samples(shard); });
    // A rank could otherwise get only empty shards, and have nothing to repeat.
    if (pipeline_->splits_shards && (pipeline_->endless || pipeline_->has_inner_epoch)) {
      std::erase_if(setup_.shards, [&](std::size_t shard) { return !has_samples(shard); });
      most_ranks_ = std::clamp(static_cast<unsigned>(full), 2U, most_ranks_);
    }
    resize();
  }

  Verdict run() {
    run_ranks(pipeline_->holds_samples ? 1 : 0);
    if (pipeline_->holds_samples && !pipeline_->draws_afresh) return run_with_obstacle();
    for (unsigned left = between(random_, 1, 3); left > 0; --left) {
      const unsigned old_streams = pipeline_->streams;
      const std::size_t old_shards = setup_.shards.size();
      resize();
      if (!has_finished_ && random_.chance(0.4)) change_settings();
      // Added shards get an even split of their own at the old size, before the rest is shared out.
      if (setup_.shards.size() > old_shards) droppable_ += pipeline_->dropping_passes * (old_streams - 1);
      if (!has_finished_) require_refusal(&Rank::resume);
      if (is_refused_for_added_shards()) return Verdict::refused;
      run_ranks(0);
    }
    if (pipeline_->endless) return complete_passes();
    compare_next_epoch();
    return Verdict::agrees;
  }

 private:
  /// A loader that goes on from epoch to epoch if its pipeline is endless.
  struct Rank {
    Loader<Batch> loader;
    std::optional<Epoch<Batch>> epoch{};

    void resume(const nlohmann::json& states) { loader.resume(states); }
    void continue_from(const nlohmann::json& states) { loader.continue_from(states); }
  };

  bool has_samples(std::size_t shard) const {
    return world_.sizes[shard] > 0 && !world_.absent.contains(shard);
  }
  void build() { pipeline_ = keyed_pipeline(seed_, files_.data.paths, world_, setup_); }

  Rank make_rank(unsigned rank) {
    LoaderOptions options =
        random_options(random_, rank, setup_.ranks, seed_, world_.refuses_samples || !world_.absent.empty());
    options.pad_batches = seed_ % 3 == 0;
    return {Loader(pipeline_->real, options)};
  }

  void resize() {
    const std::pair before(setup_.ranks, pipeline_->workers);
    while (before == std::pair(setup_.ranks, pipeline_->workers)) {
      setup_.ranks = between(random_, 1, most_ranks_);
      setup_.workers = between(random_, 1, 3);
      build();
    }
    history_ += cat("; ", setup_.ranks, " ranks of ", setup_.workers);
  }

  void change_settings() {
    if (random_.chance(0.5)) setup_.batch = between(random_, 1, 5);
    if (random_.chance(0.5)) setup_.weights[random_.below(2)] = between(random_, 1, 3);
    for (std::size_t shard = 0; shard < world_.sizes.size(); ++shard) {
      if (random_.chance(0.5) && has_samples(shard)) setup_.shards.insert(shard);
    }
    history_ += cat(" with batches of ", setup_.batch, ", weights ", join(setup_.weights), ", shards ",
                    join(setup_.shards));
    build();
  }

  void require_refusal(void (Rank::*load)(const nlohmann::json&)) {
    Rank rank = make_rank(between(random_, 0, setup_.ranks - 1));
    const std::string pipeline = rank.loader.identity()[2].second;
    CAPTURE(pipeline, history_);
    REQUIRE(error_of<UsageError>([&] { (rank.*load)(states_); }) == Mentions("cannot resume: "));
  }

  /// The manual names two limits of added shards. No sample names its pass, so the model cannot say when
  /// they end.
  bool is_refused_for_added_shards() {
    if (setup_.shards == first_shards_ || !(pipeline_->shuffles_globally || pipeline_->repeats_in_mixture))
      return false;
    const std::string error = error_of<UsageError>([&] { make_rank(0).continue_from(states_); });
    const auto says = [&](const char* words) { return error.find(words) != std::string::npos; };
    return (pipeline_->shuffles_globally && says("but global_shuffle(")) ||
           (pipeline_->repeats_in_mixture && says("another source's repeat"));
  }

  /// Up to `most` lines. Notes at which step each epoch ends, and compares that with the length.
  Keys take(Rank& rank, std::size_t most) {
    Loader<Batch>& loader = rank.loader;
    Keys lines;
    while (lines.size() < most && (pipeline_->endless || !loader.finished())) {
      if (loader.finished() || !rank.epoch)
        rank.epoch = loader.epoch(loader.current_epoch() + (loader.finished() ? 1 : 0));
      const std::uint64_t position = loader.position();
      lines.push_back(next_line(*rank.epoch));
      if (lines.back() == nothing_to_read) require_empty_stream();
      REQUIRE(loader.position() == position + (is_step(lines.back()) ? 1 : 0));
      if (is_step(lines.back())) continue;
      if (pipeline_->equal_steps)
        REQUIRE(ends_.try_emplace(loader.current_epoch(), position).first->second == position);
      if (pipeline_->exact_length && !pipeline_->declares_length) REQUIRE(loader.length() == position);
    }
    return lines;
  }

  /// Having nothing left of one pass is no error. So a fresh run must meet it too, and then the case says
  /// nothing.
  void require_empty_stream() {
    for (unsigned number = 0; number < setup_.ranks; ++number) {
      Rank rank = make_rank(number);
      for (std::uint64_t epoch = 0; epoch < 200; ++epoch) {
        rank.epoch = rank.loader.epoch(epoch);
        if (lines_of(*rank.epoch, 50).back() == nothing_to_read) throw Undetermined();
      }
    }
    FAIL("only the resized run has nothing to read");
  }

  /// All ranks go on for some steps and are saved. They then run further, to show what those states promise.
  void run_ranks(std::size_t least_steps) {
    const std::size_t steps = !pipeline_->endless && random_.chance(pipeline_->holds_samples ? 0.3 : 0.05)
                                  ? SIZE_MAX
                                  : least_steps + random_.below(random_.chance(0.6) ? 4 : 12);
    history_ += cat(" for ", steps, " steps");
    const std::string pipeline = make_rank(0).loader.identity()[2].second;
    CAPTURE(pipeline, history_, files_.sizes, files_.indexed, first_shards_, world_.absent,
            world_.refuses_samples);
    const nlohmann::json from = std::exchange(states_, {});
    const std::uint64_t position = std::exchange(position_, 0);
    const bool had_finished = std::exchange(has_finished_, true);
    ends_.clear();
    std::vector<Keys> rests;
    for (unsigned number = 0; number < setup_.ranks; ++number) {
      CAPTURE(number);
      Rank rank = make_rank(number);
      if (!from.is_null()) rank.continue_from(from);
      if (!from.is_null()) REQUIRE(rank.loader.finished() == had_finished);
      if (!from.is_null() && !had_finished) REQUIRE(rank.loader.position() == position);
      count_samples(take(rank, steps), delivered_);
      save(rank);
      rests.push_back(take(rank, pipeline_->endless ? 14 : SIZE_MAX));
    }
    if (!had_finished || from.is_null()) droppable_ += pipeline_->dropping_passes * (pipeline_->streams - 1);
    if (pipeline_->drops_last_batch) droppable_ += setup_.ranks * (setup_.batch - 1);
    if (!pipeline_->endless && !pipeline_->holds_samples) check_epoch(rests);
    if (random_.chance(0.4)) resume_ranks(rests, random_.below(6));
    // After the last step the pass is over, but only the end of the epoch says so for certain.
    if (pipeline_->holds_samples && !pipeline_->endless &&
        std::ranges::all_of(rests, [](const Keys& rest) { return rest.size() <= 1; }))
      resume_ranks(rests, 1);
  }

  void save(const Rank& rank) {
    states_.push_back(nlohmann::json::parse(rank.loader.state().dump()));
    position_ = std::max(position_, rank.loader.position());
    has_finished_ = has_finished_ && rank.loader.finished();
  }

  void resume_ranks(std::vector<Keys>& rests, std::size_t steps) {
    history_ += cat(", resumed for ", steps);
    CAPTURE(steps);
    const nlohmann::json from = std::exchange(states_, {});
    position_ = 0;
    has_finished_ = true;
    for (unsigned number = 0; number < setup_.ranks; ++number) {
      CAPTURE(number);
      Rank rank = make_rank(number);
      rank.resume(from);
      const Keys lines = take(rank, steps);
      count_samples(lines, delivered_);
      save(rank);
      REQUIRE(lines + take(rank, pipeline_->endless ? 14 - steps : SIZE_MAX) == rests[number]);
      rests[number].erase(rests[number].begin(), rests[number].begin() + std::ssize(lines));
    }
  }

  /// What has been delivered, and what the ranks would give if they went on, must make up the epoch.
  void check_epoch(const std::vector<Keys>& rests) const {
    Counts found = delivered_;
    for (const Keys& rest : rests) count_samples(rest, found);
    Keys missing;
    Keys surplus;
    for (const auto& [key, times] : pipeline_->samples) {
      // An added shard misses the passes of a repeat that were over by then in any stream.
      const std::size_t least = first_shards_.contains(std::stoul(key)) || times == 1 ? times : 0;
      for (std::size_t given = found[key]; given < least; ++given) missing.push_back(key);
      if (found[key] > times) surplus.push_back(key);
      found.erase(key);
    }
    for (const auto& [key, times] : found) surplus.push_back(key);
    CAPTURE(surplus);
    REQUIRE(surplus.empty());
    CAPTURE(missing);
    if (!pipeline_->stops_early) REQUIRE(missing.size() <= droppable_);
  }

  /// No sample names its pass. But once one rank reads alone, all samples of a source must have come equally
  /// often at the end of a pass. That would never happen after one had been lost or doubled.
  Verdict complete_passes() {
    if (pipeline_->resamples || pipeline_->dropping_passes > 0) return Verdict::agrees;
    setup_.ranks = 1;
    setup_.workers = 1;
    setup_.batch = 16;
    build();
    if (is_refused_for_added_shards()) return Verdict::refused;
    const std::string pipeline = make_rank(0).loader.identity()[2].second;
    CAPTURE(pipeline, history_, files_.sizes, files_.indexed, first_shards_, world_.absent,
            world_.refuses_samples);
    // Buckets overtake each other, and an added shard has missed some passes.
    const auto group_of = [&](const std::string& key) {
      const std::size_t shard = std::stoul(key);
      return cat(key.back(), " ", first_shards_.contains(shard) ? 0 : shard, " ",
                 pipeline_->has_buckets ? bucket_of(key) : 0);
    };
    std::map<std::string, std::multiset<std::size_t>> open_groups;
    for (const auto& [key, times] : pipeline_->samples) open_groups[group_of(key)].insert(delivered_[key]);
    Rank rank = make_rank(0);
    rank.continue_from(states_);
    ends_.clear();
    for (std::size_t rows = 0; rows < 200 * pipeline_->samples.size() && !open_groups.empty();
         rows += setup_.batch) {
      for (const std::string& stamped : samples_in(take(rank, 1))) {
        const std::string key = without_stamp(stamped);
        const auto group = open_groups.find(group_of(key));
        if (group == open_groups.end()) continue;
        std::multiset<std::size_t>& counts = group->second;
        counts.erase(counts.find(delivered_.at(key)));
        counts.insert(++delivered_[key]);
        if (*counts.begin() == *counts.rbegin()) open_groups.erase(group);
      }
    }
    if (!open_groups.empty() && pipeline_->streams_drift) throw Undetermined();
    if (!open_groups.empty()) FAIL("no pass is ever complete: " << nlohmann::json(open_groups).dump());
    REQUIRE(delivered_.size() == pipeline_->samples.size());
    return Verdict::agrees;
  }

  void compare_next_epoch() {
    const std::string pipeline = make_rank(0).loader.identity()[2].second;
    CAPTURE(pipeline, history_, files_.sizes, files_.indexed, world_.absent, world_.refuses_samples);
    const unsigned number = between(random_, 0, setup_.ranks - 1);
    Rank resized = make_rank(number);
    resized.continue_from(states_);
    const std::uint64_t next = resized.loader.current_epoch() + 1;
    Epoch<Batch> found = resized.loader.epoch(next);
    Epoch<Batch> fresh = make_rank(number).loader.epoch(next);
    REQUIRE(lines_of(found) == lines_of(fresh));
  }

  Verdict run_with_obstacle() {
    resize();
    const bool epochs_continue = pipeline_->endless || pipeline_->has_inner_epoch;
    if (has_finished_ && !epochs_continue) {
      compare_next_epoch();
      return Verdict::agrees;
    }
    require_refusal(&Rank::continue_from);
    return Verdict::fails_as_told;
  }

  std::uint64_t seed_;
  Random random_;
  ShardFiles& files_;
  World world_;
  Setup setup_;
  unsigned most_ranks_ = 3;
  std::set<std::size_t> first_shards_;
  std::optional<Keyed> pipeline_;
  std::string history_;
  nlohmann::json states_;
  std::uint64_t position_ = 0;  // The furthest of those states.
  bool has_finished_ = false;
  Counts delivered_;
  std::size_t droppable_ = 0;
  std::map<std::uint64_t, std::uint64_t> ends_;  // The steps of each epoch, since the last resize.
  Warnings quiet_;
};

}  // namespace

TEST_CASE("with other ranks or workers, each sample of a pass comes once, or the model foresees a refusal",
          "[model]") {
  run_cases("resizes", 0.8,
            [](std::uint64_t seed, ShardFiles& files) { return ResizedRun(seed, files).run(); });
}

}  // namespace model
