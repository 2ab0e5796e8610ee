#include "pipeline/keyed_pipelines.hpp"

namespace model {
namespace {

/// A user's stage that changes nothing.
struct HandOn {
  Upstream<Sample> input;

  std::optional<Sample> next() { return input.next(); }
  std::uint64_t seek(std::uint64_t position) { return input.seek(position); }
};

class KeyedPipeline {
 public:
  KeyedPipeline(std::uint64_t seed, const Keys& paths, const World& world, const Setup& setup)
      : random_(Random::key(seed, 6)), world_(world), setup_(setup) {
    for (const std::size_t shard : setup.shards) paths_.push_back(paths[shard]);
    says_.resamples = random_.chance(0.07);
    says_.endless = says_.resamples || random_.chance(0.3);
    has_streams_ = random_.chance(0.15);
    says_.streams = has_streams_ ? streams : setup.ranks * setup.workers;
    if (random_.chance(0.15)) obstacle_ = static_cast<Obstacle>(1 + random_.below(12));
    says_.holds_samples = obstacle_ != Obstacle::none;
    // Making a view takes the keys of all shards, which only an index has of one that is absent.
    if (Random own(Random::key(seed, 9)); own.chance(0.3) && (world.indexed || world.absent.empty()))
      most_times_ = says_.endless || own.chance(0.5) ? 1 : 3;
  }

  Keyed build() {
    const std::uint64_t shape = obstacle_ == Obstacle::epoch_in_mixture ? 0 : random_.below(8);
    Part all = shape == 0   ? mixture([&] { return source(true); })
               : shape == 1 ? merged(mixture([&] { return source(false); }))
                            : source(true);
    if (!all.endless) all = some_stages(all);
    if (obstacle_ == Obstacle::epoch_in_repeat) all = cut(all, 7, 2);
    all.real = with_obstacle(all.real);
    // Draws with replacement owe no sample, so a stage may drop what it holds of them.
    const bool mixes_epochs =
        shape < 2 && !all.endless && says_.has_inner_epoch && obstacle_ != Obstacle::epoch_in_repeat;
    says_.draws_afresh = says_.resamples && obstacle_ != Obstacle::cached && !mixes_epochs;
    if (says_.endless && !all.endless && random_.chance(0.5)) {
      all.real = all.real.repeat();
      all.endless = true;
    }
    // With a larger buffer, a pass would hardly ever be complete before the next one shows.
    if (all.endless && random_.chance(0.3)) all.real = all.real.shuffle(2);
    Pipeline<Batch> batches = batches_of(all);
    for (const std::string& key : all.keys) ++says_.samples[key];
    says_.dropping_passes = all.dropping_passes;
    says_.declares_length = !says_.endless && random_.chance(0.1);
    if (says_.declares_length) batches = batches.with_length(1000);
    // Without `uneven_steps`, the loader must itself find that the steps are equal.
    return {says_, says_.equal_steps ? batches : batches.uneven_steps()};
  }

 private:
  static constexpr unsigned streams = 6;  // Every world size in the tests divides it.

  enum class Obstacle {
    none,
    packed,
    flat_map,
    unbatched,
    unlisted,
    repeat_each,
    users_stage,
    cached,
    slice,
    late_split,
    epoch_in_workers,
    epoch_in_mixture,
    epoch_in_repeat
  };

  struct Part {
    Pipeline<Sample> real;
    Keys keys;
    bool endless = false;
    std::size_t dropping_passes = 0;
    bool repeats = false;
  };

  /// How often a sample comes in a pass. A view keeps each shard's first, so that no rank is left without
  /// data.
  std::size_t times_of(const std::string& key) const {
    return !most_times_ || key.ends_with("-0") ? 1 : hash_of(key, 5) % (*most_times_ + 1);
  }

  Shards shards() const {
    if (!most_times_) return paths_;
    Keys keys;
    std::vector<double> weights;
    for (const std::size_t shard : setup_.shards) {
      for (std::size_t i = 0; i < world_.sizes[shard]; ++i)
        weights.push_back(static_cast<double>(times_of(keys.emplace_back(cat(shard, "-", i)))));
    }
    return Shards(paths_).weighted(key_list(keys, weights), {});
  }

  void lose_equal_steps() { says_.equal_steps = says_.exact_length = false; }

  Part merged(Part part) {
    // The epoch of a single worker would be no obstacle.
    const unsigned workers = setup_.workers + (obstacle_ == Obstacle::epoch_in_workers ? 1 : 0);
    says_.streams_drift = says_.streams_drift || (has_streams_ && part.endless);
    part.real = has_streams_ ? part.real.streams(streams) : part.real.workers(workers);
    says_.workers += has_streams_ ? 0 : setup_.workers;
    return part;
  }

  Pipeline<Sample> default_dataset() {
    DatasetOptions options{.shuffle = random_.chance(0.7) ? 2 + random_.below(12) : 0};
    if (has_streams_) options.streams = streams;
    if (!has_streams_ && random_.chance(0.5)) options.workers = setup_.workers;
    says_.workers += options.workers.value_or(0);
    // One rank takes whole shards, whose counts may be unknown, and leaves no gap where it skips a sample.
    if (setup_.ranks == 1 && !has_streams_ &&
        (!world_.indexed || world_.refuses_samples || !world_.absent.empty()))
      says_.exact_length = false;
    return dataset(shards(), options);
  }

  /// A source's reader, and perhaps a fold that directly follows it.
  Part reader(bool is_dataset) {
    const std::uint64_t kind = random_.below(6);
    const auto remainder = random_.chance(0.6) ? Remainder::pad : static_cast<Remainder>(random_.below(3));
    const auto list = random_.chance(0.5) ? wds::shard_list(shards()).shuffle() : wds::shard_list(shards());
    const bool is_late = obstacle_ == Obstacle::late_split;
    const bool is_even = !is_dataset && !is_late && !says_.resamples && kind < 4;
    Part part{is_dataset        ? default_dataset()
              : is_late         ? list.read_samples().split_by_node().split_by_worker()
              : says_.resamples ? list.resample().read_samples()
              : kind == 0       ? wds::global_shuffle(shards(), {remainder})
              : is_even         ? list.split_evenly(remainder).read_samples()
                                : list.split_by_node().split_by_worker().read_samples(),
              {}};
    says_.resamples = says_.resamples && !is_late;
    says_.shuffles_globally = says_.shuffles_globally || (is_even && kind == 0);
    says_.pads =
        says_.pads || (is_dataset ? says_.streams > setup_.workers : is_even && remainder == Remainder::pad);
    says_.splits_samples = is_late;
    part.endless = says_.resamples;
    part.dropping_passes = is_even && remainder == Remainder::drop ? 1 : 0;
    says_.splits_shards = says_.splits_shards || (!is_dataset && !is_even && !says_.resamples);
    if (!is_dataset && (!is_even || remainder == Remainder::keep)) lose_equal_steps();
    for (const std::size_t shard : setup_.shards) {
      for (std::size_t i = 0; i < world_.sizes[shard] && !world_.absent.contains(shard); ++i)
        part.keys.insert(part.keys.end(), times_of(cat(shard, "-", i)), cat(shard, "-", i));
    }
    if (!random_.chance(0.25)) return part;
    // An index holds the hashes of the keys, so an even split can count the samples of a fold.
    if (!world_.indexed || (!is_dataset && kind == 0)) lose_equal_steps();
    // One rank needs no equal steps, so it filters the fold, and its length is only a guide.
    if (setup_.ranks == 1) says_.exact_length = false;
    return fold(part);
  }

  Part fold(Part part) {
    says_.has_fold = true;
    const bool held = random_.chance(0.5);
    const double share = held ? 0.7 : 0.3;
    part.real = held ? part.real.held_out(share) : part.real.not_held_out(share);
    std::erase_if(part.keys,
                  [&](const std::string& key) { return Random(hash_of(key)).chance(share) != held; });
    return part;
  }

  Part source(bool merges) {
    const bool is_dataset = merges && random_.chance(0.4) && !says_.resamples &&
                            obstacle_ != Obstacle::late_split && obstacle_ != Obstacle::epoch_in_workers;
    Part part = reader(is_dataset);
    const std::string tag = cat("@", sources_++);
    part.real = part.real.map([tag](Sample& sample) {
      sample.key += tag;
      sample.fields = {{"t", Array::of(std::vector<int>(tokens_of(sample.key), 1))}};
    });
    for (std::string& key : part.keys) key += tag;
    part = some_stages(part);
    if (obstacle_ == Obstacle::epoch_in_workers) part = cut(part, 12, 1);
    return merges && !is_dataset ? merged(part) : part;
  }

  Part cut(Part part, std::size_t items, std::size_t times) {
    part.real = part.real.with_epoch(items);
    if (times > 1) part.real = part.real.repeat(times);
    part.endless = false;
    says_.has_inner_epoch = true;
    lose_equal_steps();
    return part;
  }

  Part mixture(const std::function<Part()>& make_branch) {
    const auto order = static_cast<Order>(random_.below(says_.resamples ? 3 : 4));
    const auto rule = order == Order::one_after_another       ? WhenExhausted::drop
                      : says_.endless && random_.chance(0.7)  ? WhenExhausted::repeat
                      : !says_.endless && random_.chance(0.2) ? WhenExhausted::stop
                                                              : WhenExhausted::drop;
    std::vector<Pipeline<Sample>> branches;
    Keys keys;
    std::size_t dropping_passes = 0;
    bool endless = rule == WhenExhausted::repeat;
    for (std::size_t left = random_.chance(0.7) ? 2 : 3; left > 0; --left) {
      Part branch = make_branch();
      if (obstacle_ == Obstacle::epoch_in_mixture) branch = cut(branch, 9, 1);
      branches.push_back(branch.real);
      says_.repeats_in_mixture = says_.repeats_in_mixture || branch.repeats;
      keys = keys + branch.keys;
      dropping_passes += branch.dropping_passes;
      endless = endless || branch.endless;
    }
    says_.stops_early = rule == WhenExhausted::stop;
    if (says_.stops_early && order == Order::by_amount) lose_equal_steps();
    if (says_.stops_early && order == Order::at_random) says_.exact_length = false;
    const std::vector weights(setup_.weights.begin(), setup_.weights.begin() + std::ssize(branches));
    return {order == Order::at_random   ? wds::mix(branches, weights, rule)
            : order == Order::by_amount ? mix_by_amount(branches, weights, "t", rule)
            : order == Order::in_turn   ? round_robin(branches, rule)
                                        : concat(branches),
            keys, endless, dropping_passes};
  }

  Part one_stage(Part part) {
    const std::uint64_t kind = random_.below(12);
    const auto is_unlucky = [salt = random_.below(1000)](const std::string& key) {
      return hash_of(key, salt) % 5 == 0;
    };
    if (kind == 0) {
      lose_equal_steps();
      return fold(part);
    }
    if (kind == 1) {
      lose_equal_steps();
      part.real = part.real.select([=](const Sample& sample) { return !is_unlucky(sample.key); });
      std::erase_if(part.keys, is_unlucky);
    } else if (kind < 6) {
      part.real = part.real.map([=, refuses = world_.refuses_samples](Sample& sample) {
        if (refuses && !sample.padding && is_unlucky(sample.key)) throw DataError("bad luck");
      });
      if (world_.refuses_samples) std::erase_if(part.keys, is_unlucky);
    } else if (kind == 6 && !part.endless) {
      part.real = part.real.repeat(2);
      part.keys = part.keys + part.keys;
      part.dropping_passes *= 2;
      part.repeats = true;
    } else {
      part.real = part.real.shuffle(2 + random_.below(random_.chance(0.9) ? 12 : 200));
    }
    return part;
  }

  Part some_stages(Part part) {
    for (std::size_t left = random_.below(3); left > 0; --left) part = one_stage(part);
    return part;
  }

  Pipeline<Sample> with_obstacle(const Pipeline<Sample>& samples) {
    if (obstacle_ != Obstacle::none) lose_equal_steps();
    switch (obstacle_) {
      case Obstacle::packed:
        return packed_keys(samples);
      case Obstacle::flat_map:
        return samples.flat_map(
            [](const Sample& sample) { return std::vector(hash_of(sample.key) % 3 + 1, sample); });
      case Obstacle::unbatched:
        return samples.batched(3, Padding{{"t"}}).unbatched().fields({"t"});
      case Obstacle::unlisted:
        return samples.listed(3).unlisted();
      case Obstacle::repeat_each:
        return samples.repeat_each(2);
      case Obstacle::users_stage:
        return samples.stage("hand on",
                             [](Upstream<Sample> input, const Context&) { return HandOn{std::move(input)}; },
                             {.keeps_count = true});
      case Obstacle::cached:
        return (says_.endless ? samples.slice(0, 20) : samples).cached(Draws::keep);
      case Obstacle::slice:
        return samples.slice(1, std::nullopt, 2);
      default:
        return samples;
    }
  }

  /// Each row's key has a word for each of its tokens, which names the sample that it came from.
  static Pipeline<Sample> packed_keys(const Pipeline<Sample>& samples) {
    const auto documents = samples.map([](Sample& sample) {
      sample.fields = {{"t", Array::of(std::vector(2, static_cast<int>(hash_of(sample.key) % 100'000)))}};
    });
    return documents.packed("t", 3, {.fill = -1, .last = LastBatch::keep}).map([](Sample& row) {
      row.key = ",";
      for (const int token : row["t"].array().values<int>())
        row.key += token < 0 ? "" : cat(" token-", token);
    });
  }

  Pipeline<Batch> batches_of(const Part& all) {
    auto samples =
        all.real.map([](Sample& sample, Random& random) { sample.key += cat("/", random.below(100)); });
    const std::uint64_t kind = random_.below(10);
    const std::size_t steps = 1 + random_.below(12);
    const Padding padding{{"t"}};
    if (says_.endless && kind == 2) {
      says_.equal_steps = says_.exact_length = true;
      return samples.with_epoch(5 * steps).batched(setup_.batch, padding);
    }
    // A rank whose samples are all absent could never fill a row of an endless stream.
    if (kind == 5 && (!all.endless || world_.absent.empty())) {
      lose_equal_steps();
      samples = samples.fields({"t"}).packed_samples("t", 9, {.window = 6}).map([](Sample& row) {
        Keys keys;
        for (const Value& key : row["__keys__"].list()) keys.push_back(key.text());
        row.key = join(keys, " ");
      });
    }
    const bool by_tokens = kind == 0 && !all.endless;
    says_.has_buckets = kind == 1;
    says_.drops_last_batch = kind == 3 && !says_.endless;
    if (by_tokens || says_.has_buckets) lose_equal_steps();
    const auto bucket = [](const Sample& sample) { return bucket_of(without_stamp(sample.key)); };
    auto batches = by_tokens ? samples.batched_by_tokens("t", 12, {.window = 8})
                   : says_.has_buckets
                       ? samples.bucketed(bucket, setup_.batch, padding)
                       : samples.batched(setup_.batch, padding,
                                         says_.drops_last_batch ? LastBatch::drop : LastBatch::keep);
    says_.never_ends = all.endless && kind == 4 && !says_.holds_samples;
    if (!says_.endless || says_.never_ends) return batches;
    says_.equal_steps = says_.exact_length = true;
    return batches.with_epoch(steps);
  }

  Random random_;
  const World& world_;
  const Setup& setup_;
  Keys paths_;
  Promises says_;
  bool has_streams_ = false;
  std::optional<std::size_t> most_times_;  // Set if the shards are read through a view.
  Obstacle obstacle_ = Obstacle::none;
  unsigned sources_ = 0;
};

}  // namespace

Keyed keyed_pipeline(std::uint64_t seed, const Keys& paths, const World& world, const Setup& setup) {
  return KeyedPipeline(seed, paths, world, setup).build();
}

}  // namespace model
